"""The dry run, the time left, what a run logs and keeps, and a report's provenance."""

import importlib.metadata
import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from harness import python, read_csv, record_of

import canter
from canter.benchmarking.commands import as_call
from canter.benchmarking.progress import Work, seconds_left
from canter.common.machine import processor_name

pytestmark = pytest.mark.usefixtures("inline", "no_charts")
SMALL = ["-n", 20, "--episodes", 2, "--eval-episodes", 1]
TD3 = ["benchmark", "--algos", "td3", "--envs", "toys:Aim-v0", "--seeds", 1, *SMALL, "--engine", "sb3"]


def suite(methods, **more):
    Path("suite.yml").write_text(json.dumps({"algos": methods, "envs": "toys:Aim-v0"} | more))
    return "benchmark", "suite.yml", *SMALL


def files():
    return {path: path.stat().st_mtime_ns for path in Path().rglob("*")}


def plan(cli, *words):
    before = files()
    status, out, _ = cli(*words, "--dry-run")
    assert (status, files()) == (0, before)
    return [re.split(r"\s{2,}", line.strip())[-1] for line in out.splitlines() if "Aim-v0" in line]


def test_a_dry_run_says_what_is_left_and_writes_nothing(cli):
    wild = {"algo": "a2c", "name": "wild", "hyperparams": {"learning_rate": 1e30}}
    words = *suite(["a2c", wild, {"policy": "random"}]), "--ledger", "kept/runs.jsonl", "--seeds", 1
    assert plan(cli, *words) == ["to train", "to train", "to score"]
    cli(*words)
    assert plan(cli, *words, "-o", "elsewhere") == ["done (ledger)", "diverged (ledger)", "done (ledger)"]
    words = *words[:-4], "--seeds", 1
    assert plan(cli, *words, "--seeds", 2) == ["done", "diverged", "done", "to train", "to train", "to score"]
    assert plan(cli, *words, "--episodes", 3) == ["to score", "diverged", "to score"]
    record = Path(read_csv("results/results.csv")[0]["run"], "run.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"status": "interrupted", "step": 15}))
    assert plan(cli, *words)[0] == "to resume (interrupted at step 15)"


def test_a_dry_run_follows_the_stages(cli):
    pupil = {"algo": "bc", "data_from": "random", "data_episodes": 2}
    words = *suite([{"policy": "random"}, pupil, {"algo": "a2c", "init_from": "bc"}]), "--seeds", 1
    assert plan(cli, *words) == ["to score", "to train", "to train"]
    cli(*words)
    assert plan(cli, *words) == ["done"] * 3
    shutil.rmtree("results/runs/bc")
    assert plan(cli, *words) == ["done", "to train", "to train"]


def test_the_time_left_goes_by_the_speed_of_the_most_similar_runs():
    done = [Work("slow", "A", 0, 0.1), Work("fast", "A", 0, 0.001), Work("fast", "B", 0, 0.003)]
    assert seconds_left([Work("slow", "A", 1000, None)], 1) is None
    assert seconds_left([*done, Work("slow", "A", 1000, None), Work("fast", "B", 1000, None)], 1) == pytest.approx(103)
    assert seconds_left([*done, Work("slow", "B", 1000, None), Work("new", "B", 1000, None)], 1) == pytest.approx(103)
    assert seconds_left([*done, *[Work("slow", "A", 1000, None)] * 4], 2) == pytest.approx(200)
    assert seconds_left([*done, Work("slow", "A", 1000, 0.2)], 8) == pytest.approx(200)


def test_each_finished_run_says_how_much_is_left(cli):
    out = cli(*suite(["a2c"]), "--seeds", 2)[1]
    assert re.search(r"seed 0: \S+  \(1/2 runs, about \d\d:\d\d left\)\n(.*\n)*.*seed 1: \S+  \(2/2 runs\)", out)
    assert "Runs: 3 (2 done)" in cli(*suite(["a2c"]), "--seeds", 3)[1]


def test_a_finished_run_drops_its_replay_buffer_unless_asked(cli):
    def buffers(folder):
        return sorted(path.name[:13] for path in Path(folder).rglob("*buffer*"))

    assert (cli(*TD3)[0], buffers("results")) == (0, [])
    run = read_csv("results/results.csv")[0]["run"]
    assert canter.resume(run, 30, verbose=0).step == 30

    cli(*TD3, "-o", "kept", "--save-replay-buffer")
    cli(*TD3, "-o", "kept", "--episodes", 1)  # scoring it again takes nothing away
    assert buffers("kept") == ["replay_buffer", "resume_buffer"]


def test_runs_write_tensorboard_logs_and_numbered_checkpoints(cli):
    words = suite([{"algo": "a2c", "grid": {"gamma": [0.5]}}], seeds=[3])
    assert cli(*words, "-tb", "board", "--save-freq", 10)[0] == 0
    assert [path.parent for path in Path().rglob("events.out*")] == [Path("board/Aim-v0/a2c (gamma=0.5)/seed_3")]
    assert sorted(path.name for path in Path().rglob("rl_model*")) == [f"rl_model_{n}_steps.zip" for n in (10, 20)]
    assert plan(cli, *words) == ["done"]
    assert "-tb does not work on Ray" in cli(*words, "-tb", "board", "--ray", "local")[2]


def test_each_run_is_tracked_in_its_methods_group(tmp_path, cli):
    pytest.importorskip("wandb")
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    words = *suite([{"algo": "a2c", "name": "mine"}], seeds=2), "--track", "-tags", "a-tag"
    python("-m", "canter", *map(str, words), cwd=tmp_path, **offline)
    logs = [path.read_bytes() for path in Path("results/runs").glob("*/*/wandb/offline-run-*/*.wandb")]
    assert [all(word in log for word in (b"mine on Aim-v0", b"a-tag", b"eval/mean_reward")) for log in logs] == [
        True
    ] * 2


def test_a_report_says_how_it_was_made_and_its_suite_repeats_it(cli):
    words = suite([{"algo": "a2c", "hyperparams": {"gamma": 0.5}}], seeds=[0, 1, 2, 7])
    assert cli(*words)[0] == 0
    text, rows = Path("results/results.md").read_text(), read_csv("results/results.csv")
    assert "| Aim-v0 | all | 0 to 2, 7 | deterministic | 20 | 2 | 1 |" in text
    assert f"| Processor | {processor_name()} | 4 |" in text
    assert f"| Engine | {record_of(rows[0]['run'])['engine']} on cpu, 1 thread | 4 |" in text
    assert f"| gymnasium | {importlib.metadata.version('gymnasium')} | 4 |" in text
    assert re.search(r"\| Aim-v0 \| a2c \| a2c \| .*gamma=0\.5", text)
    command, content = re.findall(r"```\w*\n(.*?)\n```", text, re.DOTALL)
    assert command == "canter benchmark suite.yml -n 20 --episodes 2 --eval-episodes 1"
    assert yaml.safe_load(content) == json.loads(Path("suite.yml").read_text())
    assert command in Path("results/report.html").read_text()


def test_a_call_is_written_down_without_secrets_or_reprs():
    class Mine:
        def __repr__(self):
            return "hunter2-in-a-repr"

    arguments = {"algos": [Mine, "ppo"], "seeds": range(2), "env_kwargs": {"password": "hunter2x", "at": (1, Mine())}}
    expected = "f(algos=[Mine, 'ppo'], seeds=[0, 1], env_kwargs={'password': '***', 'at': (1, <Mine>)})"
    assert as_call("f", arguments) == expected


def test_a_secret_in_a_suite_reaches_no_name_and_no_report(cli):
    envs = [{"env": "toys:Aim-v0", "env_kwargs": {"password": "hunter2-hunter2"}}]
    _, out, err = cli(*suite(["a2c"], envs=envs, seeds=1))  # the env refuses the argument
    written = "".join(path.read_text() for path in Path("results").glob("*.*"))
    assert ("Aim-v0 (password=***)" in out, "hunter2" in out + err + written) == (True, False)


def test_a_method_that_is_renamed_keeps_its_runs_and_a_twin_gets_its_own(cli):
    cli(*suite(["a2c"], seeds=1))
    (before,) = read_csv("results/results.csv")
    words = suite([{"algo": "a2c", "name": name} for name in ("A2C (ours)", "twin")], seeds=1)
    assert plan(cli, *words) == ["done", "to train"]
    assert (cli(*words)[0], cli("report", "results")[0]) == (0, 0)
    renamed, twin = read_csv("results/report/results.csv")
    assert (renamed, Path(twin["run"]).parent.name) == (before | {"method": "A2C (ours)"}, "twin")
