"""Every legal space trains with every algorithm of its kind, and each action is in the space."""

import any_space
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Graph, MultiBinary, MultiDiscrete, Sequence, Text, Tuple
from harness import small_spec, train_in
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import canter
from canter.agent.evaluation import evaluate
from canter.agent.export.adapters import action_to_env, observation_to_policy
from canter.algos.policies import joint
from canter.algos.registry import ALGOS
from canter.algos.spaces.actions import action_adapter
from canter.algos.spaces.observations import ObservationAdapter
from canter.common.space_json import space_from_json, space_to_json
from canter.common.spaces import flat_kind, leaves_of
from canter.config.settings import Normalization

shapes = st.sampled_from([(), (1,), (3,), (2, 2)])
whole_types = st.sampled_from([np.int64, np.int32, np.int8])
real_bounds = st.sampled_from([(-1, 1), (0.1, 0.7), (-0.3, 1e-3), (2, 2), (-np.inf, np.inf), (5, np.inf), (-np.inf, 0)])
real_types = st.sampled_from([np.float32, np.float64, np.float16])


def box(bounds, shape, dtype):
    return Box(*(np.full(shape, bound, dtype) for bound in bounds), dtype=dtype)


def choices(shape, start, dtype):
    return MultiDiscrete(np.arange(2, 2 + np.prod(shape)).reshape(shape), dtype, start=np.full(shape, start))


def nested(leaves):
    keys = st.sampled_from(["a", "arm.angle", "type", "", 7, "items"])

    def around(parts):
        return st.lists(parts, min_size=1, max_size=3).map(Tuple) | st.dictionaries(keys, parts, min_size=1).map(Dict)

    return st.recursive(leaves, around, max_leaves=3)


boxes = st.one_of(
    st.builds(box, real_bounds, shapes, real_types),
    st.builds(box, st.sampled_from([(0, 20), (-3, -1), (4, 4)]), shapes, whole_types),
    st.builds(box, st.sampled_from([(0, 1)]), shapes, st.sampled_from([bool, np.uint8])),
    st.builds(box, st.sampled_from([(0, 10**5)]), shapes, st.just(np.int64)),
)
one_choice = st.builds(Discrete, st.integers(1, 4), start=st.integers(-2, 3))
many_choices = st.builds(choices, shapes.filter(len), st.integers(-2, 3), whole_types) | shapes.filter(len).map(
    MultiBinary
)
images = st.sampled_from([(7, 7, 3), (1, 20, 20)]).map(lambda shape: Box(0, 255, shape, np.uint8))
any_leaf = boxes | one_choice | many_choices
all_observations, all_actions = nested(any_leaf | images), nested(any_leaf)


def actions_for(algo):
    if algo.action_adapter:
        parameters = st.builds(box, st.sampled_from([(0.1, 0.7), (2, 2)]), shapes, real_types)
        return st.tuples(one_choice, parameters).map(Tuple)
    kinds = {Box: nested(boxes), Discrete: one_choice, MultiDiscrete: nested(one_choice | many_choices)}
    return (
        all_actions
        if joint.NAME in algo.extra_policies
        else st.one_of([kinds[kind] for kind in kinds if kind in algo.action_spaces])
    )


def spec_for(observations, actions, algo="ppo", hyperparams=None, **fields):
    any_space.SPACES.update(observation=observations, action=actions)
    few = {"learning_starts": 8, "batch_size": 4} if ALGOS[algo].off_policy else {}
    few |= {"policy_kwargs": {"net_arch": [4], "lstm_hidden_size": 4}} if ALGOS[algo].recurrent else {}
    defaults = {"env": "any_space:AnySpace-v0", "policy": None, "n_timesteps": 16, "eval_episodes": 1}
    defaults["env_kwargs"] = {"masked": ALGOS[algo].masked}
    return small_spec(few | (hyperparams or {}), algo=algo, **defaults | fields)


def train_and_play(folder, spec):
    outcome = train_in(folder, spec)
    agent = canter.load(outcome.run.path)
    env = agent.make_env()
    assert evaluate(agent, [env], 1, outcome.record.seeds.test).mean_return == outcome.record.test_score
    evaluate(agent, [env], 1, 0, deterministic=False)
    return outcome.record.spec


@pytest.mark.filterwarnings("ignore:Treating image space")
@pytest.mark.parametrize(
    ("algo", "engine"),
    [
        (name, engine)
        for name, algo in ALGOS.items()
        for engine in ["sb3", *["jax"] * bool(algo.engine)]
        if name not in ("skill_dqn", "a3c")  # whose workers would not see the drawn spaces
    ],
)
@settings(max_examples=4, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_drawn_spaces_train_and_play(algo, engine, tmp_path_factory, data):
    observations, actions = all_observations, actions_for(ALGOS[algo])
    if engine == "jax":  # which does not cover images
        observations = nested(any_leaf)
    spec = spec_for(data.draw(observations), data.draw(actions), algo, engine=engine)
    is_scaled = data.draw(st.booleans())
    train_and_play(
        tmp_path_factory.mktemp("logs"), spec.model_copy(update={"normalize": Normalization() if is_scaled else None})
    )


@given(
    all_actions | st.builds(box, st.just((2**62, 2**62 + 3)), shapes, st.just(np.int64)),
    st.sampled_from(["ppo", "sac"]),
)
def test_an_action_survives_the_way_to_the_policy_and_back_also_in_torch(space, algo):
    joint = {"algo": "ppo", "policy": "JointPolicy"}
    adapter = action_adapter(small_spec(**{"algo": algo} if flat_kind(space) else joint), space)
    space.seed(0)
    flat = adapter.to_policy(action := space.sample())
    again, traced = adapter.to_env(flat), action_to_env(adapter, torch.tensor(flat[None].astype(np.float32)))
    assert again in space
    for leaf, batch in zip(leaves_of(space), traced, strict=True):
        for value in (leaf.of(again), batch[0].numpy()):
            np.testing.assert_allclose(np.asarray(value, float), np.asarray(leaf.of(action), float), 1e-5, 1e-6)


@pytest.mark.filterwarnings("ignore:Treating image space")
@given(all_observations, st.sampled_from(["ppo", "crossq"]))
def test_an_observation_is_the_same_alone_in_a_batch_and_in_torch(space, algo):
    assert space_from_json(space_to_json(space)) == space
    adapter = ObservationAdapter(small_spec(algo=algo), space)
    space.seed(0)
    seen = adapter.to_policy(observation := space.sample())
    assert seen in adapter.space
    columns = {leaf.path: np.asarray(leaf.of(observation))[None] for leaf in leaves_of(space)}
    traced = observation_to_policy(adapter, {path: torch.tensor(column) for path, column in columns.items()})
    for leaf in leaves_of(adapter.space):
        for batch in (adapter.batch_to_policy(columns), traced):
            np.testing.assert_allclose(np.asarray(leaf.of(batch)[0], float), np.asarray(leaf.of(seen), float), 1e-6)


def test_a_choice_that_sb3_could_count_keeps_its_index():
    adapter = action_adapter(small_spec(algo="dqn"), Discrete(4, start=-1))
    assert [adapter.to_env(index) for index in range(4)] == [0, 1, 2, -1]
    assert adapter.masks_to_policy([True, False, False, True]).tolist() == [False, False, True, True]


SMALL_IMAGE, LARGE_IMAGE = Box(0, 255, (7, 7, 3), np.uint8), Box(0, 255, (3, 36, 36), np.uint8)


@pytest.mark.parametrize(
    ("observations", "actions", "algo", "fields", "policy"),
    [
        (SMALL_IMAGE, Discrete(2), "dqn", {}, "MlpPolicy"),
        (SMALL_IMAGE, Discrete(2), "ppo", {"policy": "CnnPolicy"}, "MlpPolicy"),
        (Dict(a=SMALL_IMAGE, b=LARGE_IMAGE), Discrete(2), "ppo", {}, "MultiInputPolicy"),
        (Dict(a=SMALL_IMAGE, b=Box(0, 1, (0,)), c=Dict()), Box(0, 5, (2,), int), "ppo", {}, "JointPolicy"),
        (Box(0, 1, ()), Box(0, 5, (2,), int), "ppo", {"policy": "MlpPolicy", "user_settings": {"policy"}}, "MlpPolicy"),
        (Box(0, 1, ()), Box(0, 5, (2,), int), "ppo", {"engine": "jax"}, "JointPolicy"),
        (Dict(a=MultiDiscrete([2, 3])), MultiBinary(2), "ppo_lstm", {}, "MultiInputLstmPolicy"),
        (MultiDiscrete([2, 3]), Box(0, 1, (2, 2)), "ppo_lstm", {}, "MlpLstmPolicy"),
        (Discrete(3, start=1), Box(0, 1), "sac", {"normalize": True}, "MlpPolicy"),
        (MultiDiscrete([2, 3]), Discrete(2), "dqn", {"frame_stack": 2}, "MlpPolicy"),
        (Box(0, 1, ()), Box(-np.inf, np.inf, (2,), int), "td3", {"frame_stack": 2}, "MlpPolicy"),
    ],
)
def test_the_policy_suits_the_spaces(observations, actions, algo, fields, policy, tmp_path):
    assert train_and_play(tmp_path, spec_for(observations, actions, algo, **fields)).policy == policy


def test_an_agent_with_sb3s_policy_for_whole_numbers_is_trained_on_with_it(tmp_path):
    spaces = Box(0, 1, (2,)), Box(0, 5, (2,), int)
    agent = train_in(tmp_path / "first", spec_for(*spaces, policy="MlpPolicy", user_settings={"policy"})).run
    spec = spec_for(*spaces, policy="MlpPolicy", trained_agent=str(agent.final_model))
    assert train_in(tmp_path / "second", spec).record.spec.policy == "MlpPolicy"


@pytest.mark.parametrize(
    ("observations", "actions", "fields", "message"),
    [
        (Graph(Box(0, 1), None), Discrete(2), {}, r"which hold Graph.* of a fixed shape\.$"),
        (Dict(words=Text(5)), Discrete(2), {}, "which hold Text.*FlattenObservation"),
        (Box(0, 1), Sequence(Discrete(2)), {}, "whose actions are Sequence.*These can: none"),
        (Dict(), Discrete(2), {}, "holds no number"),
        (SMALL_IMAGE, Discrete(2), {"policy": "CnnPolicy", "user_settings": {"policy"}}, "36 pixels.*Use MlpPolicy"),
        (
            Box(0, 1),
            Box(0, 1),
            {"policy": "BetaPolicy", "hyperparams": {"use_sde": True}, "user_settings": {"use_sde"}},
            "cannot have use_sde",
        ),
    ],
)
def test_what_cannot_train_is_refused(observations, actions, fields, message, tmp_path):
    with pytest.raises(canter.CanterError, match=message):
        train_in(tmp_path, spec_for(observations, actions, **fields))
