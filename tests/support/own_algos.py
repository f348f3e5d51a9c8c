"""Algorithm classes as users write them."""

import json
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.logger import configure
from stable_baselines3.common.running_mean_std import RunningMeanStd

not_an_algorithm = 5


class MySAC(SAC):
    def __init__(self, *args, bonus=0.0, shape=(1, 2), **kwargs):
        self.bonus, self.shape, self.bursts = bonus, shape, 0
        super().__init__(*args, **kwargs)

    def train(self, gradient_steps, batch_size=64):
        self.bursts += 1
        super().train(gradient_steps, batch_size)


class Curious(PPO):
    """It keeps every kind of state that needs no pickle, declared to SB3 or not."""

    def __init__(self, *args, width=1, **kwargs):
        self.width = width
        super().__init__(*args, **kwargs)

    def _setup_model(self):
        super()._setup_model()
        self.predictor, self.declared = torch.nn.Linear(2, self.width), torch.nn.Linear(self.width, 1)
        self.log_scale = torch.zeros(1, requires_grad=True)
        self.extra_optimizer = torch.optim.Adam([*self.predictor.parameters(), *self.declared.parameters()], 0.1)
        self.scale_optimizer = torch.optim.SGD([self.log_scale], 0.1)
        self.errors, self.recent, self.visits = RunningMeanStd(), deque(maxlen=2), defaultdict(int)

    def _get_torch_save_params(self):
        state_dicts, variables = super()._get_torch_save_params()
        return [*state_dicts, "declared"], variables

    def train(self):
        loss = (self.declared(self.predictor(torch.ones(2))) + self.log_scale - 3).square().sum()
        for optimizer in (self.extra_optimizer, self.scale_optimizer):
            optimizer.zero_grad()
        loss.backward()
        for optimizer in (self.extra_optimizer, self.scale_optimizer):
            optimizer.step()
        self.errors.update(np.array([loss.item()]))
        self.recent.append(np.float32(loss.item()))
        self.visits[len(self.recent), "key"] += 1
        self.ent_coef += 0.01
        super().train()


class Lazy(PPO):
    """Training makes its optimiser, so only a pickle can hold that."""

    late = None

    def train(self):
        self.late = self.late or torch.optim.SGD(self.policy.parameters(), 0.1)
        super().train()


class Biased(SAC):
    """Its actions depend on an attribute that training changes."""

    offset = 0.0

    def train(self, *args, **kwargs):
        self.offset = 0.25
        super().train(*args, **kwargs)

    def predict(self, observation, deterministic=False, **kwargs):
        actions, state = super().predict(observation, deterministic=deterministic)
        return np.full_like(actions, self.offset), state


class SideFile(SAC):
    """It saves and loads in its own way."""

    def __init__(self, *args, renamed=1, **kwargs):
        self.kept_as, self.loads = renamed, 0
        super().__init__(*args, **kwargs)

    def save(self, path):
        super().save(path)
        Path(f"{path}.json").write_text(json.dumps(self.loads))

    @classmethod
    def load(cls, path, **kwargs):
        model = super().load(path, **kwargs)
        model.loads = json.loads(Path(f"{path}.json").read_text()) + 1
        return model


class Narrow(DQN):
    def __init__(self, policy, env, needed, learning_rate=1e-3):
        super().__init__(policy, env, learning_rate, buffer_size=100, learning_starts=10)


class FixedGamma(SAC):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, gamma=0.5, **kwargs)


class Unsavable(SAC):
    def _setup_model(self):
        super()._setup_model()
        self.stream = (step for step in range(3))


class QTable(BaseAlgorithm):
    """Tabular Q-learning, with neither a policy nor torch."""

    def __init__(self, env, rate=0.5, seed=None):
        super().__init__(None, env, rate, seed=seed)
        self.rate = rate
        self._setup_model()

    def _setup_model(self):
        self.set_random_seed(self.seed)
        self.table = np.zeros((self.observation_space.n, self.action_space.n))

    def _get_torch_save_params(self):
        return [], []

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return self.table[observation].argmax(-1), state

    def learn(self, total_timesteps, callback=None, reset_num_timesteps=True):
        total_timesteps, callback = self._setup_learn(total_timesteps, callback, reset_num_timesteps)
        callback.on_training_start(locals(), globals())
        while self.num_timesteps < total_timesteps:
            action = self.action_space.sample()
            after, reward, done, infos = self.env.step([action])
            self.num_timesteps += 1
            self._update_info_buffer(infos, done)
            target = reward[0] + (0 if done[0] else 0.9 * self.table[after[0]].max())
            self.table[self._last_obs[0], action] += self.rate * (target - self.table[self._last_obs[0], action])
            self._last_obs = after
            if not callback.on_step():
                break
        callback.on_training_end()
        return self


class PicklesItsPolicy(SAC):
    """As SBX's classes do."""

    def _setup_model(self):
        loaded = vars(self).get("policy")
        super()._setup_model()
        self.policy = loaded or self.policy
        self._create_aliases()

    def _get_torch_save_params(self):
        return [], []

    def _excluded_save_params(self):
        return [name for name in super()._excluded_save_params() if name != "policy"]


class Constrained(PPO):
    """Its constructor makes tensors, arrays and an optimiser from its settings, and one array at random."""

    def __init__(self, *args, limit=1.0, rate=0.01, **kwargs):
        super().__init__(*args, **kwargs)
        self.as_tensor, self.as_array, self.projection = torch.tensor(limit), np.array([limit]), np.random.rand(3)
        self.multiplier = torch.tensor(limit, requires_grad=True)
        self.dual = torch.optim.Adam([self.multiplier], rate)

    def train(self):
        self.multiplier.backward()
        self.dual.step()
        super().train()


class OwnLog(PPO):
    def __init__(self, *args, folder, **kwargs):
        super().__init__(*args, **kwargs)
        self.set_logger(configure(str(folder), ["csv"]))

    def learn(self, total_timesteps, callback=None, **kwargs):
        return super().learn(total_timesteps, **kwargs)


class Tree:
    def __init__(self):
        self.sums = np.zeros(100)


class Remembering(ReplayBuffer):
    item = float

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.added, self.tree = [], Tree()

    def add(self, *args):
        self.added.append(self.item())
        self.tree.sums[self.pos] = 1
        super().add(*args)


class RememberingObjects(Remembering):
    item = Tree
