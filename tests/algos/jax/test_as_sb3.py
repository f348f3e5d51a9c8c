"""What a user's own code sees of a model on the engine."""

import numpy as np
import pytest
import toys
from crossq_parity import draw_as_the_engine, unsaturate
from parity import ENGINES, InStep, assert_same_training, build, class_of, learn
from stable_baselines3.common.logger import Logger

from canter.algos.registry import ALGOS

COVERED = [name for name, algo in ALGOS.items() if algo.engine and name != "skill_dqn"]
LOCALS = {
    "td3": ("actions", "buffer_actions", "new_obs", "rewards", "dones", "num_collected_steps"),
    "ppo": (
        "actions",
        "clipped_actions",
        "new_obs",
        "rewards",
        "dones",
        "n_steps",
        "values",
        "log_probs",
        "obs_tensor",
    ),
}


@pytest.mark.parametrize("algo", COVERED)
def test_either_engine_goes_on_alike_from_the_engines_zip(algo, tmp_path):
    learn("jax", algo, steps=48).save(tmp_path / "model.zip")

    def go_on(engine):
        model = class_of(engine, algo).load(tmp_path / "model.zip", build("sb3", algo).env, device="cpu")
        model.set_logger(Logger(None, []))
        if algo in ("crossq", "xqc"):
            unsaturate(model)
            if engine == "sb3":
                draw_as_the_engine(model)
        return model.learn(48, InStep(), log_interval=None)

    ours, stock = map(go_on, ENGINES)
    assert_same_training(ours, stock)
    assert vars(stock).keys() <= vars(learn("sb3", algo, steps=32)).keys()


@pytest.mark.parametrize("algo", LOCALS)
def test_a_callback_sees_what_it_would_on_stock_sb3(algo):
    def watch(engine):
        seen, kept = [], []

        def look(callback):
            kept.append(list(callback.model.policy.parameters())[2]) if not kept else None
            shown = (np.ravel(callback.locals[name]) for name in LOCALS[algo])
            seen.append(np.hstack([kept[0].detach().numpy().ravel()[:16], *shown]))

        learn(engine, algo, toys.Call(look), learning_rate=1e-3)
        return np.array(seen)

    stock = watch("sb3")
    assert np.ptp(stock[:, :16], axis=0).max() > 0.005
    np.testing.assert_allclose(watch("jax"), stock, atol=1e-4)


@pytest.mark.parametrize("algo", ["td3", "sac", "dqn", "ppo"])
def test_a_callbacks_changes_to_weights_and_rates_take_effect(algo):
    class Meddle(InStep):
        def _on_rollout_end(self):
            if self.model.num_timesteps in (48, 72):
                list(self.model.policy.parameters())[-2].data.mul_(0.5)
                self.model.tau = self.model.vf_coef = 0.2

    assert_same_training(*(learn(engine, algo, Meddle()) for engine in ENGINES))


@pytest.mark.parametrize("algo", ["td3", "ppo"])
def test_predict_uses_the_latest_weights(algo):
    def predictions(engine):
        seen = []
        learn(engine, algo, toys.Call(lambda call: seen.append(call.model.predict(np.ones(2), deterministic=True)[0])))
        return np.array(seen)

    np.testing.assert_allclose(*map(predictions, ENGINES), atol=1e-4)
