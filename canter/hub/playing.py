"""Plays an agent before it is pushed: for its score and its video, and to check that the copy acts the same."""

import copy
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.agent.agent import agent_from_checkpoint
from canter.agent.evaluation import Evaluation, isolated_seed
from canter.agent.players import Episodes, PlayOptions, evaluate_checkpoint
from canter.agent.rollout import play
from canter.agent.video import recording_video
from canter.algos.registry import find_algo
from canter.algos.spaces.actions import ChoiceActions, action_adapter
from canter.common.spaces import leaves_of
from canter.common.threads import torch_threads
from canter.runs.checkpoint import Checkpoint

OBSERVATIONS_TO_COMPARE = 20


@dataclass(frozen=True)
class Playing:
    """How the agent plays for its card.

    :param episodes: The episodes to score it on. With 0 it has no score.
    :param video_steps: The env steps of its video. With 0 it has no video.
    :param seed: Episode i is seeded with `seed + i`.
    :param options: Its kind of actions, its device and its threads.
    """

    episodes: int
    video_steps: int
    seed: int
    options: PlayOptions


def score(checkpoint: Checkpoint, playing: Playing) -> Evaluation:
    return evaluate_checkpoint(
        checkpoint, playing.options, Episodes(episodes=playing.episodes, seed=playing.seed)
    ).result


def record(checkpoint: Checkpoint, playing: Playing, path: Path) -> None:
    agent, steps = playing.options.player(checkpoint), playing.video_steps
    with (
        agent.make_env(render_mode="rgb_array") as env,
        recording_video(env, path, steps) as camera,
        torch_threads(playing.options.num_threads),
        isolated_seed(playing.seed),
    ):
        game = play(agent, env, itertools.count(playing.seed), playing.options.is_deterministic(checkpoint.spec))
        for step in itertools.islice(game, steps):
            camera.after_step(step.skill or "")


def sample_actions(checkpoint: Checkpoint) -> list[np.ndarray]:
    """Return an agent's actions for some random observations, which are always the same. It needs no env."""
    agent = agent_from_checkpoint(checkpoint)
    if checkpoint.spec.chooses_skills:  # a skill's functions may need a real observation
        return [weight.numpy() for weight in checkpoint.weights.values()]
    space: spaces.Space[Any] = copy.deepcopy(agent.observation_space)
    space.seed(0)
    masks = None
    if find_algo(checkpoint.spec.algo).masked:
        choices = action_adapter(checkpoint.spec, agent.action_space)
        assert isinstance(choices, ChoiceActions)
        masks = np.ones(len(choices.mask_order), bool)
    with isolated_seed(0), np.errstate(all="ignore"):
        actions = [agent.act(_moderate(space.sample()), True, masks) for _ in range(OBSERVATIONS_TO_COMPARE)]
    return [np.asarray(leaf.of(action), float) for action in actions for leaf in leaves_of(agent.action_space)]


def _moderate(observation: Any) -> Any:
    """A sample from bounds such as 1e38 would overflow the network."""
    if isinstance(observation, dict):
        return {key: _moderate(part) for key, part in observation.items()}
    if isinstance(observation, tuple):
        return tuple(map(_moderate, observation))
    is_real = isinstance(observation, np.ndarray) and observation.dtype.kind == "f"
    return observation.clip(-1e4, 1e4) if is_real else observation
