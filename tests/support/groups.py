"""Runs a function in each process of a group of learners, and has envs and callbacks for runs with several."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import parity
import pytest
import torch
import toys
from stable_baselines3.common.callbacks import BaseCallback

from canter.algos import alterations
from canter.algos.registry import ALGOS
from canter.algos.weights import borrowing_torch
from canter.common.processes.children import WorkerProcess, close_workers
from canter.learners.group import Group, meeting_point
from canter.learners.model import join

ROWS = 24


def in_a_group(size, function, *arguments):
    """Return `function(group, rank, *arguments)` of each rank."""
    with meeting_point("127.0.0.1") as address:
        workers = [WorkerProcess("a peer", _serve, address, rank, size, function, arguments) for rank in range(size)]
        try:
            return [worker.recv() for worker in workers]
        finally:
            close_workers(workers)


def _serve(pipe, address, rank, size, function, arguments):
    group = Group(address, "127.0.0.1", rank, size, lambda: None)
    pipe.send(function(group, rank, *arguments))
    pipe.poll(None)
    group.close()


def learn_from_a_share(group, rank, engine, cases):
    return [updated(engine, algo, settings, group, rank) for algo, settings in cases]


def updated(engine, algo, settings, group=None, rank=0):
    """The state after some updates on fixed rows. Each learner of a group has its share of them as its batch."""
    count = ROWS // (group.size if group else 1)
    sizes = {"batch_size": count, "n_steps": count} if not ALGOS[algo].off_policy else {"batch_size": count}
    model = parity.build(engine, algo, **{k: v for k, v in sizes.items() if k in ALGOS[algo].parameters}, **settings)
    if group:
        join(model, group)
    with pytest.MonkeyPatch.context() as patch:
        _remove_chance(patch)
        model._setup_learn(100)
        _fill(model, range(rank * count, (rank + 1) * count))
        model.train(*([4, count] if ALGOS[algo].off_policy else []))
    assert engine == "sb3" or model.engine.fallback_reason is None
    with borrowing_torch(model):
        state = model.get_parameters()
        arrays = {name: each.numpy().copy() for name, each in state.pop("policy").items()}
        for name, optimizer in state.items():  # Adam's moments show the gradient's scale, which its steps do not
            arrays |= {
                f"{name} {index} {key}": np.asarray(value).copy()
                for index, moments in optimizer["state"].items()
                for key, value in moments.items()
            }
    return arrays


def _remove_chance(patch):
    """Every batch is the whole buffer, and all noise is the same number."""
    patch.setattr(alterations, "LIBRARIES", alterations.LIBRARIES | {__name__})
    patch.setattr(np.random, "randint", lambda _, high, size: np.arange(np.prod(size)).reshape(size) % high)
    patch.setattr(torch, "randn", lambda shape: torch.full(shape, 0.3))
    patch.setattr(torch.distributions.normal, "_standard_normal", lambda shape, **_: torch.full(shape, 0.3))
    patch.setattr(torch.Tensor, "normal_", lambda tensor, mean, std: tensor.fill_(mean + 0.3 * std))


def _fill(model, rows):
    data = np.random.default_rng(0).normal(size=(ROWS, 8)).astype(np.float32)
    data[ROWS // 2 :, 5] += 3  # so that the shares differ in their mean reward and advantage
    for row in data[rows, None]:
        observation, action, reward = row[:, :2], np.tanh(row[:, 4:5]), row[:, 5]
        if hasattr(model, "replay_buffer"):
            model.replay_buffer.add(observation, row[:, 2:4], action, reward, row[:, 6] > 1, [{}])
        else:
            value, log_prob = torch.tensor(row[:, 6]), torch.tensor(-1 + 0.1 * row[:, 7])
            model.rollout_buffer.add(observation, action, reward, np.zeros(1), value, log_prob)
    if buffer := getattr(model, "rollout_buffer", None):
        buffer.advantages, buffer.returns = buffer.rewards.copy(), buffer.rewards + buffer.values


class Shifted(toys.Aim):
    """In any process but `home`, it does `fault` at its step `at`. Each process notes what its env showed."""

    def __init__(self, home=0, fault=None, at=45, notes=None, render_mode=None):
        super().__init__(render_mode, offset=0.0 if os.getpid() == home else 7.0)
        self.fault, self.at = os.getpid() != home and fault, at
        self.note = notes and Path(notes, f"{os.getpid()}-{id(self)}")

    def observe(self):
        observation = super().observe()
        if self.note:
            with self.note.open("a") as file:
                print(*observation, file=file)
        return observation

    def step(self, action):
        if self.steps == self.at:
            match self.fault:
                case "die":
                    os.kill(os.getpid(), signal.SIGKILL)
                case "raise":
                    raise RuntimeError("the gearbox jammed")
                case "hang":
                    os.kill(os.getppid(), signal.SIGTERM)
                    time.sleep(600)
        return super().step(np.minimum(action, 2))  # every episode is 10 steps


gym.register("Shifted-v0", Shifted, max_episode_steps=10, disable_env_checker=True)


class Witness(BaseCallback):
    """Saves each learner's weights, statistics and counters when it ends."""

    on_every_learner = True

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)

    def _on_step(self):
        return True

    def _on_training_end(self):
        model, normalizer = self.model, self.model.get_vec_normalize_env()
        state = {"weights": model.policy.state_dict(), "steps": model.num_timesteps, "updates": model._n_updates}
        statistics = normalizer and normalizer.obs_rms
        statistics = statistics["observation"] if isinstance(statistics, dict) else statistics
        state["mean"] = statistics and torch.tensor(statistics.mean)
        torch.save(state, self.folder / f"{os.getpid()}.pt")
