"""An env's arguments in benchmarks and studies: types arrive, secrets arrive nowhere else, and cut scores show."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import toys
from harness import read_csv, record_of

from canter.config.own_code import Code
from canter.tuning.study import find_study

pytestmark = pytest.mark.usefixtures("inline")
PASSWORD = "hunter2-swordfish"
SEEN = []


class Picky(toys.Aim):
    def __init__(self, password=None, cell=None, kind=None, table=None, text=None, count=1, fails_while=None):
        super().__init__(offset=0.0)
        self.password, self.fails_while = password, fails_while
        SEEN.append((password, repr(cell), kind, repr(table), text, repr(count)))

    def step(self, action):
        if self.fails_while and Path(self.fails_while).exists():
            raise ConnectionError(f"the server refused {self.password}")
        return super().step(action)


class Endless(gym.Env):
    """With `ends`, it ends at -30. Without, a cut after 20 steps makes it look better."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, ends=False):
        self.ends = ends

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), -6.0 if self.ends else -1.0, self.ends and self.steps == 5, False, {}


gym.register("Picky-v0", Picky, max_episode_steps=5, disable_env_checker=True)
gym.register("Unending-v0", Endless)
BENCHMARK = ["--seeds", 1, "-n", 10, "--episodes", 2, "--eval-episodes", 1, "--eval-freq", -1]
STUDY = ["tune", "--algo", "a2c", "--space", "space.yml", "-n", 10, "--eval-episodes", 1, "--n-evaluations", 1]
STUDY += ["--n-finalists", 1, "--n-final-seeds", 1, "--no-optim-plots", "--seed", 0]
TYPED = ["cell:(2, 0)", "table:np.array([1, 2])", "text:'${HOME}'", "count:1e5"]


@pytest.fixture(autouse=True)
def start(cli, monkeypatch):
    monkeypatch.setattr("canter.benchmarking.report.write_figures", lambda *_: [])
    SEEN.clear()


def files_with_the_password():
    return [path for path in Path().rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]


def test_a_suites_arguments_reach_every_stage_and_its_secret_nothing_else(cli, monkeypatch):
    monkeypatch.setenv("LOGIN", PASSWORD)
    Path("suite.yml").write_text(
        "algos: [a2c, {algo: bc, data_from: a2c, data_episodes: 3}, {policy: random}]\n"
        "envs: Picky-v0\n"
        "env_kwargs: {password: '${LOGIN}', cell: !!python/tuple [2, 0], kind: !!python/name:toys.Aim , "
        "count: 2.0, fails_while: armed}\n"
    )
    Path("armed").touch()
    status, out, err = cli("benchmark", "suite.yml", *BENCHMARK)
    assert (status, "the server refused ***" in err, PASSWORD in out + err) == (1, True, False)
    assert files_with_the_password() == []
    Path("armed").unlink()
    assert cli("benchmark", "suite.yml", *BENCHMARK)[0] == 0
    assert len(record_of(read_csv("results/results.csv")[0]["run"])["resumes"]) == 1
    assert (set(SEEN), files_with_the_password()) == ({(PASSWORD, "(2, 0)", toys.Aim, "None", None, "2.0")}, [])


def test_results_from_when_a_secret_was_part_of_the_key_are_found(cli, monkeypatch):
    words = ["benchmark", "--algos", "a2c", "--envs", "Picky-v0", *BENCHMARK, "--env-kwargs", f"password:{PASSWORD}"]
    monkeypatch.setattr("canter.benchmarking.cells.own_code", lambda *_: Code({}, {}))  # as for an installed env
    with monkeypatch.context() as earlier:
        earlier.setattr("canter.config.spec.hide_secrets", lambda data, *_: data)
        assert cli(*words, "--ledger", "runs.jsonl")[0] == 0
    monkeypatch.setattr("stable_baselines3.A2C.learn", lambda *_, **__: pytest.fail("it trained"))
    assert cli(*words)[0] == cli(*words, "--ledger", "runs.jsonl", "-o", "elsewhere")[0] == 0


def test_a_studys_arguments_survive_its_space_its_winner_and_trial_id(cli):
    Path("space.yml").write_text(
        "env_kwargs.kind: {choices: [!!python/name:toys.Aim ], also_scored: true}\n"
        "env_kwargs.cell: {choices: [!!python/tuple [3, 1]], also_scored: true}"
    )
    secret = "--env-kwargs", f"password:{PASSWORD}"
    status, out, err = cli(*STUDY, "--env", "Picky-v0", "--n-trials", 2, *secret, *TYPED)
    assert (status, PASSWORD in out + err, files_with_the_password()) == (0, False, [])
    rest = "array([1, 2])", "${HOME}", "100000"
    preset, sampled = (PASSWORD, "(2, 0)", None, *rest), (PASSWORD, "(3, 1)", toys.Aim, *rest)
    assert {preset, sampled} <= set(SEEN)
    folder = Path("logs/a2c/study_a2c-Picky-v0-1")
    assert [row["env_kwargs.cell"] for row in read_csv(folder / "trials.csv")] == ["(2, 0)", "(3, 1)"]

    assert "is a secret" in cli("train", "--trial-id", 1)[2]
    winner = [preset, sampled][find_study(Path("logs"), None, None, None, None).optuna.user_attrs["winner"]]
    best = ["--algo", "a2c", "--env", "Picky-v0", "-conf", folder / "best.yml"]
    for words, expected in ((["--trial-id", 1], sampled), (best, winner)):
        SEEN.clear()
        assert (cli("train", *words, *secret)[0], set(SEEN)) == (0, {expected})
    assert files_with_the_password() == []


def test_a_failed_trial_and_a_space_keep_no_secret(cli):
    Path("space.yml").write_text("gamma: [0.5]")
    Path("armed").touch()
    words = *STUDY, "--env", "Picky-v0", "--n-trials", 1, "--env-kwargs", f"password:{PASSWORD}", "fails_while:armed"
    status, out, err = cli(*words)
    assert (status, "refused ***" in err, PASSWORD in out + err, files_with_the_password()) == (1, True, False, [])
    Path("space.yml").write_text("env_kwargs.text: ['https://me:abcdef@example.org']")
    assert "none may hold a secret" in cli(*words)[2]


def test_a_cut_score_is_marked_and_does_not_win_a_study_by_being_cut(cli, monkeypatch):
    monkeypatch.setattr("canter.vec_env.time_limits.MIN_EVALUATION_STEPS", 20)
    monkeypatch.setattr("canter.benchmarking.jobs.LONGEST_BASELINE_EPISODE", 7)
    assert cli("benchmark", "--algos", "a2c", "--envs", "Unending-v0", *BENCHMARK, "--ledger", "runs.jsonl")[0] == 0
    markdown = Path("results/results.md").read_text()
    assert ("| a2c | 1 | 0 | -20.0 (cut) |" in markdown, "| random |  |  | -7.000 (cut) |" in markdown) == (True, True)
    assert json.loads(Path("runs.jsonl").read_text())["final"]["is_cut"]

    Path("space.yml").write_text("env_kwargs.ends: {choices: [true], also_scored: true}")
    out = cli(*STUDY, "--env", "Unending-v0", "--n-trials", 2)[1]
    assert "Trial 0 (the preset): -20 (cut) in the study, -20 (cut) on fresh seeds" in out
    assert "Trial 1: -30 in the study" in out
    assert "The winner is trial 1." in out


def test_a_benchmark_without_evaluations_scores_the_final_model(cli):
    assert cli("benchmark", "--algos", "a2c", "--envs", "toys:Aim-v0", *BENCHMARK, "--eval-episodes", 0)[0] == 0
    (row,) = read_csv("results/results.csv")
    assert (bool(row["mean_return"]), Path(row["run"], "best_model.zip").exists()) == (True, False)
