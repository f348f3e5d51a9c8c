"""One model that learns on two nodes."""

import psutil
import pytest
from harness import python, record_of, training, wait_until
from test_cluster import assert_on_loopback, notes  # noqa: F401

from canter.runs.checkpoint import read_checkpoint

pytestmark = pytest.mark.cluster
RUN = ["--algo", "sac", "--env", "Mine-v0", "--gym-packages", "mine", "--eval-episodes", 1, "--learners", 2]
RUN += ["--engine", "jax", "-params", "learning_starts:10", "batch_size:16", "policy_kwargs:dict(net_arch=[16])"]


def test_two_nodes_learn_one_model(cluster, second_node, notes, tmp_path):  # noqa: F811
    words = ["-m", "canter", "train", *RUN, "--ray", cluster.address, "-n", 80]
    assert "room for 2" in python(*words, "--learners", 3, cwd=tmp_path, check=False).stderr
    assert "Learners: 2 on Ray" in python(*words, cwd=tmp_path).stdout
    run = tmp_path / "logs/sac/Mine-v0_1"
    assert {path.name.split()[1] for path in notes.glob("node *")} == {"driver", str(second_node)}
    assert [len((run / f"{number}.monitor.csv").read_text().splitlines()) for number in range(2)] == [2 + 4] * 2
    state = read_checkpoint(run / "resume.zip").notes["resume"]
    assert state["counters"]["_n_updates"] == 30
    assert (run / state["other_buffers"]["1"]).exists()


def test_a_lost_node_leaves_a_run_that_resumes(cluster, second_node, notes, tmp_path):  # noqa: F811
    with training(tmp_path, *RUN, "--ray", cluster.address, "-n", 80, "--env-kwargs", "stalls:true") as process:
        wait_until((notes / "stalled").exists, process)
        assert_on_loopback([psutil.Process(process.pid), *cluster.processes(second_node)])
        cluster.kill_node(second_node)
        out = process.communicate(timeout=120)[0]
    assert process.returncode == 1, out
    assert "The resume checkpoint is at step 50" in out
    python("-m", "canter", "train", "--resume", "--gym-packages", "mine", "--learners", 1, cwd=tmp_path)
    assert record_of(tmp_path / "logs/sac/Mine-v0_1")["step"] == 80
