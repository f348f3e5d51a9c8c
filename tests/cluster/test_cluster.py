import contextlib
import ipaddress
import urllib.parse

import psutil
import pytest
from harness import is_alive, python, read_csv, record_of, training, wait_until

from canter.runs.checkpoint import read_checkpoint
from canter.tuning.study import find_study

pytestmark = pytest.mark.cluster

# It notes where it runs. On any node but the head, it stalls at its 25th step until it is killed.
OWN_ENV = """
import os, pathlib, time, gymnasium as gym
from gymnasium.envs.classic_control import PendulumEnv

class Mine(PendulumEnv):
    def __init__(self, stalls=False):
        super().__init__(g=float(pathlib.Path(__file__).with_name("gravity.txt").read_text()))
        self.node, self.steps, self.stalls = os.environ.get("NODE", "driver"), 0, stalls

    def reset(self, *, seed=None, options=None):
        pathlib.Path({notes!r}, f"node {{self.node}} seed {{seed}}").write_text(__file__)
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        if self.stalls and self.steps == 25 and self.node not in ("0", "driver"):
            pathlib.Path({notes!r}, "stalled").touch()
            time.sleep(600)
        return super().step(action)

gym.register("Mine-v0", Mine, max_episode_steps=10)
"""
SMALL = ["--gym-packages", "mine", "-n", 40, "--eval-episodes", 1]
STUDY = ["--algo", "a2c", "--env", "Mine-v0", *SMALL, "--n-finalists", 1, "--n-final-seeds", 1, "--no-optim-plots"]
TWO_LEARNERS = ["--algo", "sac", "--env", "Mine-v0", "--gym-packages", "mine", "--eval-episodes", 1, "--learners", 2]
TWO_LEARNERS += [
    "--engine",
    "jax",
    "-params",
    "learning_starts:10",
    "batch_size:16",
    "policy_kwargs:dict(net_arch=[16])",
]


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/__init__.py").write_text(OWN_ENV.format(notes=str(tmp_path / "notes")))
    (tmp_path / "mine/gravity.txt").write_text("5")
    return tmp_path / "notes"


def run_and_lose_a_node(command, words, cluster, node, notes):
    flags = ["--ray", cluster.address, "--env-kwargs", "stalls:true"]
    # Ray puts the driver's current folder on its workers' path, and here they could reach it.
    (hidden := notes.with_name("hidden")).mkdir()
    package = notes.with_name("mine").rename(hidden / "mine")
    with training(notes.parent, *words, *flags, command=command, PYTHONPATH=str(hidden)) as process:
        wait_until((notes / "stalled").exists, process)
        assert_on_loopback([psutil.Process(process.pid), *cluster.processes(0), *cluster.processes(node)])
        cluster.kill_node(node)
        out = process.communicate(timeout=240)[0]
    assert process.returncode == 0, out
    package.rename(notes.with_name("mine"))
    assert "2 at a time" in out
    assert "Trying again, since a Ray task was lost" in out
    sources = {path.read_text() for path in notes.glob("node [0-9]*")}
    assert sources
    assert not any(source.startswith(str(notes.parent)) for source in sources)  # the module travelled
    return out


def assert_on_loopback(processes):
    addresses = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            assert "dashboard.py" not in " ".join(process.cmdline())
            addresses |= {end.ip for each in process.net_connections() for end in (each.laddr, each.raddr) if end}
    assert addresses
    assert [ip for ip in addresses if not ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback] == []


def test_a_study_on_postgres_survives_a_node_and_keeps_its_password(cluster, second_node, postgres, notes, tmp_path):
    words = [*STUDY, "--max-total-trials", 4, "--storage", postgres, "--optimization-log-path", "kept"]
    out = run_and_lose_a_node("tune", words, cluster, second_node, notes)
    trials = find_study(tmp_path, postgres, "a2c-Mine-v0-1", None, None).optuna.trials
    assert [trial.state.name for trial in trials] == ["COMPLETE"] * 4
    assert [record_of(tmp_path / f"kept/trial_{number}")["test_score"] for number in range(4)] == [
        each.value for each in trials
    ]

    out += python(
        "-m", "canter", "train", "--trial-id", 3, "--storage", postgres, "--study-name", "a2c-Mine-v0-1", cwd=tmp_path
    ).stdout
    assert record_of(tmp_path / "logs/a2c/Mine-v0_1")["test_score"] == trials[3].value
    password = urllib.parse.urlsplit(postgres).password
    files = [path for folder in (tmp_path, cluster.folder) for path in folder.rglob("*") if path.is_file()]
    assert [path for path in files if password.encode() in path.read_bytes()] == []
    assert password not in out


def test_commands_that_start_at_once_share_a_new_postgres_study(postgres, notes, tmp_path):
    words = [*STUDY, "--max-total-trials", 6, "--storage", postgres, "--study-name", "shared", "--seed", 0]
    with contextlib.ExitStack() as cleanup:
        processes = [cleanup.enter_context(training(tmp_path, *words, "-f", each, command="tune")) for each in "ab"]
        outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    trials = find_study(tmp_path, postgres, "shared", None, None).optuna.trials
    assert len({str(trial.user_attrs["values"]) for trial in trials}) == len(trials) == 6


def test_a_benchmark_survives_a_node_and_its_runs_come_home(cluster, second_node, notes, tmp_path):
    words = ["--algos", "a2c", "sac", "--envs", "Mine-v0", "--seeds", 2, "--episodes", 2, "--eval-freq", -1, *SMALL]
    run_and_lose_a_node("benchmark", words, cluster, second_node, notes)
    rows = read_csv(tmp_path / "results/results.csv")
    assert [row["status"] for row in rows] == ["finished"] * 4
    assert sum(len(record_of(tmp_path / row["run"])["resumes"]) for row in rows) == 1
    assert "Mean of 1" in python("-m", "canter", "eval", rows[-1]["run"], cwd=tmp_path).stdout


def test_envs_on_the_cluster_learn_what_local_ones_do(cluster, second_node, notes, tmp_path):
    words = ["-m", "canter", "train", "--algo", "a2c", "--env", "Mine-v0", *SMALL, "--seed", 0, "-params", "n_envs:2"]
    python(*words, "--vec-env", "ray", "--ray", cluster.address, cwd=tmp_path)
    record = record_of(tmp_path / "logs/a2c/Mine-v0_1")
    seeded = [path.name.split()[1::2] for path in notes.glob("node [0-9]* seed [0-9]*")]
    assert {node for node, _ in seeded} == {"0", str(second_node)}
    assert {int(seed) - record["seeds"]["train"] for _, seed in seeded} == {0, 1}
    assert len((tmp_path / "logs/a2c/Mine-v0_1/1.monitor.csv").read_text().splitlines()) == 4
    python(*words, cwd=tmp_path)
    assert record_of(tmp_path / "logs/a2c/Mine-v0_2")["test_score"] == record["test_score"]


def test_a_private_cluster_runs_a_python_config_and_stops_on_a_signal(notes, tmp_path):
    config = "import mine; hyperparams = {'Mine-v0': dict(n_timesteps=10**9, eval_freq=-1)}"
    (tmp_path / "my_config.py").write_text(config)
    words = ["--algos", "a2c", "--envs", "Mine-v0", "--seeds", 1, "-conf", "my_config.py", "--ray", "local"]
    with training(tmp_path, *words, command="benchmark") as process:
        wait_until(lambda: list(notes.glob("* seed None")), process)
        family = psutil.Process(process.pid).children(recursive=True)
        assert_on_loopback([psutil.Process(process.pid), *family])
        process.terminate()
        assert process.wait(60) == 143, process.stdout.read()
        wait_until(lambda: not any(map(is_alive, family)))
    (run,) = tmp_path.glob("results/runs/a2c/*")
    assert (record_of(run)["status"], record_of(run)["resume_step"] > 0) == ("interrupted", True)


def test_two_nodes_learn_one_model(cluster, second_node, notes, tmp_path):
    words = ["-m", "canter", "train", *TWO_LEARNERS, "--ray", cluster.address, "-n", 80]
    assert "room for 2" in python(*words, "--learners", 3, cwd=tmp_path, check=False).stderr
    assert "Learners: 2 on Ray" in python(*words, cwd=tmp_path).stdout
    run = tmp_path / "logs/sac/Mine-v0_1"
    assert {path.name.split()[1] for path in notes.glob("node *")} == {"driver", str(second_node)}
    assert [len((run / f"{number}.monitor.csv").read_text().splitlines()) for number in range(2)] == [2 + 4] * 2
    state = read_checkpoint(run / "resume.zip").notes["resume"]
    assert state["counters"]["_n_updates"] == 30
    assert (run / state["other_buffers"]["1"]).exists()


def test_a_lost_node_leaves_a_run_that_resumes(cluster, second_node, notes, tmp_path):
    with training(
        tmp_path, *TWO_LEARNERS, "--ray", cluster.address, "-n", 80, "--env-kwargs", "stalls:true"
    ) as process:
        wait_until((notes / "stalled").exists, process)
        assert_on_loopback([psutil.Process(process.pid), *cluster.processes(second_node)])
        cluster.kill_node(second_node)
        out = process.communicate(timeout=120)[0]
    assert process.returncode == 1, out
    assert "The resume checkpoint is at step 50" in out
    python("-m", "canter", "train", "--resume", "--gym-packages", "mine", "--learners", 1, cwd=tmp_path)
    assert record_of(tmp_path / "logs/sac/Mine-v0_1")["step"] == 80
