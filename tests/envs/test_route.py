import numpy as np

from canter.envs.aida.route import Route, sample_waypoints


def test_drawn_routes_have_legs_of_a_metre_and_a_half_and_start_in_any_direction():
    routes = np.array([sample_waypoints(np.random.default_rng(seed)) for seed in range(200)])
    legs = np.linalg.norm(np.diff(routes, axis=1, prepend=0), axis=2)
    assert 1.3 <= legs.min() < 1.5 < legs.max() <= 1.7
    starts_by_octant, _ = np.histogram(np.arctan2(routes[:, 0, 1], routes[:, 0, 0]), 8, (-np.pi, np.pi))
    assert starts_by_octant.min() > 10


def test_standing_on_a_short_route_scores_one_lap_only():
    route = Route([(0, 0), (0.1, 0)])
    for _ in range(10):
        route.visit((0, 0))
    assert route.reached == 2
    route.visit((1, 0))
    route.visit((0, 0))
    assert route.reached == 3
