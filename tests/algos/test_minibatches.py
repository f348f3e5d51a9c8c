import pytest
from harness import small_spec

from canter.algos.build.model import build_model
from canter.common.errors import SettingError
from canter.vec_env.training_envs import make_training_envs


def masked_ppo(engine):
    fields = {"algo": "ppo_mask", "env": "SensorTasking-v0", "engine": engine, "vec_env": "dummy", "device": "cpu"}
    spec = small_spec({"n_steps": 9, "batch_size": 8, "n_epochs": 1}, **fields)
    return build_model(spec, make_training_envs(spec, 1), has_callbacks=False)


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
def test_a_lone_advantage_is_refused_only_where_it_would_make_the_weights_nan():
    with pytest.raises(SettingError, match="minibatch of one step"):
        masked_ppo("sb3")
    assert all(each.isfinite().all() for each in masked_ppo("jax").learn(9).policy.parameters())
