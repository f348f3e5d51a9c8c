import os
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from harness import load, record_in, small_spec, train_in, training, wait_until

import canter
from canter.datasets.lines import batches_in
from canter.datasets.memory import MemoryBudget
from canter.datasets.parts import parts_in
from canter.runs.curves import read_episodes

SPEC = small_spec()
AIM = ["--env", "toys:Aim-v0"]


def test_a_recording_replays_in_the_env(cli):
    status, out, _ = cli("record", *AIM, "--policy", "random", "--episodes", 8, "--seed", 5, "-o", "data")
    data, env = load(SPEC, "data"), gym.make("toys:Aim-v0")
    assert (status, f"Wrote 8 episodes, with {len(data.rewards)} steps" in out) == (0, True)
    assert set(data.terminated) == {False, True}
    for seed, (observations, actions, rewards, terminated) in enumerate(data.episodes(), 5):
        first, steps = env.reset(seed=seed)[0], [env.step(action) for action in actions[0]]
        np.testing.assert_array_equal(observations[0], [first, *(step[0] for step in steps)])
        assert rewards.tolist() == [step[1] for step in steps]
        assert steps[-1][2 if terminated else 3]


def test_a_run_is_recorded_in_raw_observations_and_the_envs_units(cli, finished_run):
    assert cli("record", finished_run.path, "--episodes", 2, "--seed", 0, "-o", "data")[0] == 0
    agent = canter.load(finished_run.path)
    for episode in load(SPEC, "data").episodes():
        agent.reset()
        assert episode.observations[0][:, 0].min() >= 50
        np.testing.assert_allclose([agent.act(each) for each in episode.observations[0][:-1]], episode.actions[0])


def test_epsilon_is_the_share_of_random_actions(cli):
    words = ["--env", "toys:Pick-v0", "--policy", "toys:pick_wrongly", "--epsilon", 0.3]
    cli("record", *words, "--episodes", 200, "-o", "data")
    assert load(small_spec(env="toys:Pick-v0"), "data").rewards.mean() == pytest.approx(0.1, abs=0.02)
    assert "Mean of 3: return 0.0 +/- 0.0" in cli("eval", *words[:4], "--episodes", 3)[1]


def test_recording_again_adds_and_other_spaces_are_refused(cli):
    for _ in range(2):
        cli("record", *AIM, "--policy", "random", "--episodes", 3, "-o", "data")
    assert len(set(load(SPEC, "data").observations[0][:, 1])) == len(load(SPEC, "data").rewards) + 6
    status, _, err = cli("record", "--env", "CartPole-v1", "--policy", "random", "-o", "data")
    assert (status, "cannot add to the data that is there" in err, len(list(Path("data").iterdir()))) == (2, True, 2)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("gredy", "Did you mean 'greedy'"),
        ("mine.py:act", "should be module:function"),
        ("absent:act", "cannot import 'absent'"),
        ("toys:aim_wel", "Did you mean 'aim_well'"),
        ("toys:aim_well", "which is not in Discrete(10)"),
    ],
)
def test_a_bad_policy_is_named(cli, policy, message):
    status, _, err = cli("record", "--env", "SensorTasking-v0", "--policy", policy, "-o", "data")
    assert (status, message in err) == (2, True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_recording_keeps_its_whole_episodes(number, tmp_path):
    words = [*AIM, "--policy", "toys:aim_well", "--episodes", 10**6, "-o", "data"]
    with training(tmp_path, *words, command="record") as process:
        wait_until(lambda: sum(file.stat().st_size for file in tmp_path.glob("data/*")) > 20_000, process)
        os.kill(process.pid, number)
        assert process.wait(60) == -number
    lengths = load(SPEC, tmp_path / "data").lengths
    assert (len(lengths) > 5, set(lengths)) == (True, {10})


def test_ctrl_c_leaves_out_the_episode_under_way(cli, monkeypatch):
    steps = iter(range(25))
    monkeypatch.setattr("toys.aim_well", lambda _: [0] if next(steps) < 24 else signal.default_int_handler(2, None))
    status, out, _ = cli("record", *AIM, "--policy", "toys:aim_well", "-o", "data")
    assert (status, "Wrote 2 episodes" in out, load(SPEC, "data").lengths.tolist()) == (130, True, [10, 10])


def test_a_line_that_is_cut_anywhere_leaves_the_earlier_ones(tmp_path):
    spec = small_spec(env_kwargs={"fps": float("inf"), "breaks_after": "\u00e9", "max_episode_steps": 2})
    (file,) = record_in(tmp_path, spec, "toys:aim_well", episodes=2).iterdir()
    text = file.read_bytes()
    for end in range(text.index(b"\n"), len(text) - 1):
        file.write_bytes(text[:end])
        assert len(list(batches_in(*parts_in(file), MemoryBudget(), lambda _: None))) == 1, text[:end]


def test_half_a_last_line_is_left_out_with_a_note(tmp_path):
    (file,), notes = record_in(tmp_path, SPEC).iterdir(), []
    file.write_bytes(file.read_bytes()[:-50])
    assert (len(load(SPEC, tmp_path, notes=notes).lengths), "line 6 is half an episode" in notes[0]) == (5, True)
    file.write_bytes(file.read_bytes().replace(b"\n", b" "))
    with pytest.raises(canter.CanterError, match="line 1 is not valid JSON: trailing characters"):
        load(SPEC, tmp_path)


@pytest.mark.parametrize(
    "fields",
    [{"algo": "td3"}, {"algo": "ppo", "engine": "jax", "vec_env": "split", "env_processes": 2}],
    ids=["td3", "workers"],
)
def test_training_records_the_episodes_that_its_monitor_saw(fields, tmp_path):
    run = train_in(tmp_path, small_spec(n_envs=2, normalize=True, **fields), record=tmp_path / "data").run
    data = load(SPEC, tmp_path / "data")
    returns = [episode.rewards.sum() for episode in data.episodes()]
    assert sorted(returns) == pytest.approx(sorted(read_episodes(run).values), abs=1e-5)
    assert (data.observations[0][:, 0].min() >= 50, data.actions[0].max() > 1) == (True, True)


@pytest.mark.filterwarnings("ignore:.*is set to None", "ignore:.*environment.* not provided")
class TestMinari:
    @pytest.fixture(autouse=True)
    def minari(self, tmp_path, monkeypatch):
        monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
        return pytest.importorskip("minari")

    @pytest.mark.parametrize(
        "fields",
        [{}, {"env": "toys:AimInImage-v0"}, {"env": "nests:Nest-v0", "env_kwargs": {"observations": "nested"}}],
        ids=["plain", "images", "nested"],
    )
    def test_it_holds_what_the_json_lines_hold(self, fields, minari, tmp_path):
        spec = small_spec(**fields)
        lines, stored = (load(spec, record_in(name, spec)) for name in (tmp_path / "data", "minari:toys/mine-v0"))
        np.testing.assert_equal(vars(stored), vars(lines))
        theirs = minari.load_dataset("toys/mine-v0")
        assert (theirs.total_episodes, theirs.total_steps) == (6, len(lines.rewards))
        assert [each.terminations[-1] for each in theirs] == lines.terminated.tolist()

    def test_minaris_own_dataset_converts_and_trains(self, minari, cli):
        env, lengths = minari.DataCollector(gym.make("CartPole-v1")), []
        for seed in range(3):
            env.reset(seed=seed)
            lengths.append(next(count for count in range(1, 99) if env.step(1)[2]))
        env.create_dataset("theirs-v0", description="Pushes right.")
        assert cli("dataset", "minari:theirs-v0", "--env", "CartPole-v1", "-o", "data")[0] == 0
        assert load(small_spec(env="CartPole-v1"), "data").lengths.tolist() == lengths
        run = canter.train("bc", "CartPole-v1", 30, dataset="minari:theirs-v0", eval_episodes=1)
        assert canter.load(run.path).act(env.reset(seed=0)[0]) == 1
        assert "minari download absent-v0" in cli("dataset", "minari:absent-v0", "--env", "CartPole-v1")[2]
