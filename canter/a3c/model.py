"""The A3C model in the run's own process. The workers learn, and it takes their weights, logs and is saved."""

import math
import time
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule

from canter.a3c.policy import A3CPolicy
from canter.a3c.shared import ADJUSTABLE, Shared, WeightSync
from canter.a3c.worker import Hyperparams, Orders, Report
from canter.algos.watch import Watch
from canter.common.errors import CanterError

SECONDS_BETWEEN_SYNCS = 0.05
# The workers may run only so far ahead, so that a slow callback still sees the weights of about its own step.
MAX_STEPS_AHEAD, MIN_SYNCS = 1000, 20
UPDATES_BETWEEN_LOGS = 100


class Workers(Protocol):
    """The processes that hold a `Worker` for each of the model's envs."""

    def start(self, orders: Orders, shared: Shared) -> None: ...

    def reports(self) -> list[Report]: ...


def _refuse_changes(watch: Watch) -> None:
    if change := watch.change_to_learning():
        raise CanterError(
            f"a3c's workers learn in processes of their own, which {change} cannot reach. A callback may write or "
            "freeze weights, read gradients, and change numbers such as ent_coef. For more, use ppo_lstm or a2c."
        )


class A3C(BaseAlgorithm):
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        f"{prefix}LstmPolicy": A3CPolicy for prefix in ("Mlp", "Cnn", "MultiInput")
    }
    policy: A3CPolicy

    def __init__(
        self,
        policy: str | type[A3CPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 1e-4,
        n_steps: int = 20,
        gamma: float = 0.99,
        gae_lambda: float = 1.0,
        ent_coef: float = 1e-4,
        vf_coef: float = 0.25,
        max_grad_norm: float = 40.0,
        shared_optimizer: bool = True,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "cpu",
        _init_setup_model: bool = True,
    ) -> None:
        super().__init__(
            policy,
            env,
            learning_rate,
            policy_kwargs,
            stats_window_size,
            tensorboard_log,
            verbose,
            device,
            support_multi_env=True,
            seed=seed,
            supported_action_spaces=(spaces.Box, spaces.Discrete),
        )
        self.n_steps, self.gamma, self.gae_lambda, self.ent_coef = n_steps, gamma, gae_lambda, ent_coef
        self.vf_coef, self.max_grad_norm, self.shared_optimizer = vf_coef, max_grad_norm, shared_optimizer
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        if not issubclass(self.policy_class, A3CPolicy):
            raise ValueError("its policy must be a subclass of canter.a3c.policy.A3CPolicy")
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        policy = self.policy_class(self.observation_space, self.action_space, self.lr_schedule, **self.policy_kwargs)
        self.policy = policy.to(self.device)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str = "A3C",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        workers: Workers | None = None,
    ) -> Self:
        if workers is None:
            raise CanterError("A3C needs its worker processes. Train it with canter.train('a3c', ...).")
        watch = Watch(self, [self.policy.optimizer], also_fixed=["shared_optimizer"], accepts_the_start=True)
        total, callbacks = self._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)
        callbacks.on_training_start(locals(), globals())
        _refuse_changes(watch)
        first, shared = self.num_timesteps, Shared.of(self.policy.optimizer, self.n_envs)
        hyperparams = Hyperparams(*(getattr(self, name) for name in Hyperparams._fields))
        orders = Orders(self.policy, hyperparams, self.lr_schedule, first, total)
        sync = WeightSync(self.policy.optimizer, shared)
        workers.start(orders, shared)

        def tell_the_workers() -> None:
            _refuse_changes(watch)
            sync.push()
            rate = math.nan if self.lr_schedule is orders.schedule else self.lr_schedule(1 - self.num_timesteps / total)
            numbers = rate, *(getattr(self, name) for name in ADJUSTABLE[1:])
            shared.adjusted.copy_(torch.tensor(numbers, dtype=torch.float64))

        lead = max(min(MAX_STEPS_AHEAD * self.n_envs, total // MIN_SYNCS), self.n_envs)
        try:
            while self.num_timesteps < total:
                callbacks.on_rollout_start()
                tell_the_workers()
                shared.budget.fill_(min(self.num_timesteps + lead, total) - first)
                time.sleep(SECONDS_BETWEEN_SYNCS)
                if not self._count_up_to(first + int(shared.steps.sum()), callbacks):
                    break
                reports = workers.reports()
                callbacks.on_rollout_end()
                tell_the_workers()
                sync.pull()
                self._log_reports(reports, log_interval)
        finally:
            shared.budget.zero_()
        callbacks.on_training_end()
        return self

    def _count_up_to(self, step: int, callbacks: BaseCallback) -> bool:
        """Callbacks count their calls, so they get one for each `n_envs` steps, as in any other algorithm."""
        while self.num_timesteps + self.n_envs <= step or self.num_timesteps < step >= self._total_timesteps:
            self.num_timesteps = min(self.num_timesteps + self.n_envs, step)
            if not callbacks.on_step():
                return False
        return True

    def _log_reports(self, reports: list[Report], log_interval: int) -> None:
        logs_so_far = log_interval and self._n_updates // (log_interval * UPDATES_BETWEEN_LOGS)
        for last_infos, updates, losses in reports:
            self._update_info_buffer(last_infos, np.ones(len(last_infos), bool))
            self._n_updates += updates
            for name, loss in losses.items():
                self.logger.record_mean(f"train/{name}", loss)
        self._update_current_progress_remaining(min(self.num_timesteps, self._total_timesteps), self._total_timesteps)
        self._update_learning_rate(self.policy.optimizer)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        if log_interval and self._n_updates // (log_interval * UPDATES_BETWEEN_LOGS) > logs_so_far:
            self.dump_logs()

    def dump_logs(self) -> None:
        OnPolicyAlgorithm.dump_logs(self)  # type: ignore[arg-type]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []
