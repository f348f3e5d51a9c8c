import numpy as np

from canter.skills.planner import Option, plan


class Graph:
    """A state is a node's number. Edges are (to, chance), and each node has as many as the tree is wide."""

    def __init__(self, edges, scores, goals=()):
        self.edges, self.scores, self.goals, self.batches = edges, scores, goals, []

    def draw(self, state, count):
        return [Option(skill, state) for skill in range(count)]

    def predict(self, states, options):
        self.batches.append(len(states))
        taken = [
            self.edges.get(state[0], [(state[0], 0)] * 3)[each.skill]
            for state, each in zip(states, options, strict=True)
        ]
        return np.array([[to] for to, _ in taken]), np.array([chance for _, chance in taken])

    def score(self, states):
        return np.array([self.scores.get(state, 0) for state in states[:, 0]]), np.isin(states[:, 0], self.goals)


def tree():
    return {node: [(10 * node + child, 1) for child in (1, 2, 3)] for node in (0, 1, 2, 3, *range(11, 34))}


def first_skill(graph, depth=3):
    option = plan(graph, np.array([0]), depth, width=3, least_success=0.5)
    return option and option.skill


def test_it_follows_the_best_leaf_and_not_the_last_with_one_call_a_level():
    graph = Graph(tree(), {1: 5, 2: -5, 231: 9, 333: 8})
    assert (first_skill(graph), graph.batches) == (1, [3, 9, 27])
    assert first_skill(graph, depth=1) == 0


def test_an_unlikely_step_is_pruned_with_all_below_it():
    graph = Graph(tree() | {2: [(21, 1), (22, 1), (23, 0.49)]}, {231: 9, 333: 8})
    assert (first_skill(graph), graph.batches) == (2, [3, 9, 24])


def test_the_search_ends_at_the_first_level_that_reaches_the_goal():
    graph = Graph(tree(), {111: 9, 21: 1, 31: 2, 12: 3}, goals=[111, 21, 31])
    assert (first_skill(graph), graph.batches) == (2, [3, 9])


def test_a_dead_end_still_counts_and_nothing_likely_gives_no_plan():
    assert first_skill(Graph({0: [(1, 1), (2, 1), (3, 0)]}, {2: 1, 3: 9})) == 1
    assert first_skill(Graph({}, {})) is None
