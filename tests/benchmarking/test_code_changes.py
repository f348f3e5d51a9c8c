"""Results of other code are not reused unasked."""

import contextlib
import json
import shutil
from pathlib import Path

import faults
import mine
import pytest
from harness import read_csv, record_of

import canter
from canter.config.own_code import own_code
from canter.config.spec import RunSpec
from canter.training.pools.jobs import with_code_check
from canter.training.pools.local_pool import LocalPool

SMALL = ["--envs", mine.ENV, "--seeds", 1, "-n", 10, "--episodes", 1, "--eval-episodes", 1, "--eval-freq", -1]


@pytest.fixture(autouse=True)
def project(cli, monkeypatch):
    monkeypatch.setattr("canter.benchmarking.report.write_figures", lambda *_: [])  # the slow part
    mine.write_all()
    yield
    mine.forget()


@pytest.fixture
def benchmark(cli, inline):
    def run(*words):
        status, _, err = cli("benchmark", "--algos", "a2c", *SMALL, *words)
        assert status == 0, err
        return read_csv("results/results.csv"), err

    return run


def as_format_2(folder="results"):
    """As if a Canter that kept no digests had written it."""
    Path(folder, "benchmark.json").unlink()
    for path in Path(folder).glob("*/*/*"):
        if (record := path / "run.json").exists():
            fields = {name: value for name, value in record_of(path).items() if name != "code"}
            record.write_text(json.dumps(fields | {"format_version": 2}))
        path.rename(path.with_name(path.name.rpartition("_")[0]))


def test_an_edit_makes_new_runs_and_baselines_and_undoing_it_finds_the_old_ones(benchmark):
    (first,), _ = benchmark()
    mine.edit("my_notes")
    assert benchmark() == ([first], "")
    mine.edit("my_pay", "PAY = 2\n")
    (second,), err = benchmark()
    assert (first["mean_return"], second["mean_return"], second["run"] != first["run"]) == ("5.0", "10.0", True)
    assert "has changed since earlier results in results, so they are not used: my_pay." in err
    assert "| Mine-v0 | random |  |  | 10.0 |" in Path("results/results.md").read_text()
    mine.write_all()
    assert benchmark()[0] == [first]


def test_an_edited_wrapper_spares_the_other_methods(cli, inline):
    methods = ["a2c", {"algo": "a2c", "name": "wrapped", "hyperparams": {"env_wrapper": "my_wrapper.Same"}}]
    Path("suite.yml").write_text(json.dumps({"algos": methods}))
    for _ in range(2):
        assert cli("benchmark", "suite.yml", *SMALL)[0] == 0
        mine.edit("my_wrapper")
    assert [len(list(Path("results/runs", name).iterdir())) for name in ("a2c", "wrapped")] == [1, 2]


def test_an_accepted_change_keeps_the_runs_until_the_next_one(benchmark):
    first = benchmark()[0]
    mine.edit("my_env")
    assert benchmark("--accept-code-changes") == benchmark() == (first, "")
    mine.edit("my_env")
    assert benchmark()[0][0]["run"] != first[0]["run"]


def test_a_ledger_line_names_its_canter_and_counts_only_for_its_code(benchmark):
    def recalled(*words):
        shutil.rmtree("results", ignore_errors=True)
        rows, _ = benchmark("--ledger", "runs.jsonl", "--policies", "my_policy:act", *words)
        return not rows[0]["run"], len(Path("runs.jsonl").read_text().splitlines())

    assert [recalled(), recalled()] == [(False, 2), (True, 2)]
    line = json.loads(Path("runs.jsonl").read_text().splitlines()[1])
    assert (line["canter"], list(line["code"])) == (canter.__version__, ["my_env", "my_pay"])
    mine.edit("my_policy")
    assert recalled() == (True, 3)
    mine.edit("my_pay")
    assert recalled() == (False, 5)
    mine.edit("my_pay")
    assert [recalled("--accept-code-changes"), recalled()] == [(True, 7), (True, 7)]


def test_a_ledger_line_without_a_digest_counts_for_the_users_env_once_it_is_accepted(benchmark):
    benchmark("--ledger", "runs.jsonl", "-o", "results")
    line = {name: value for name, value in json.loads(Path("runs.jsonl").read_text()).items() if name != "code"}
    for name in ("a", "b"):
        Path(name).write_text(json.dumps(line | {"format_version": 1}))
    rows, err = benchmark("--ledger", "a")
    assert (bool(rows[0]["run"]), "may have changed since earlier results in a" in err) == (True, True)
    shutil.rmtree("results")
    assert not benchmark("--ledger", "b", "--accept-code-changes")[0][0]["run"]


@pytest.mark.parametrize(("is_edited", "words", "count"), [(0, [], 1), (1, [], 2), (1, ["--accept-code-changes"], 1)])
def test_a_run_without_a_digest_is_found_while_the_code_is_older_than_it(is_edited, words, count, benchmark):
    benchmark()
    as_format_2()
    if is_edited:
        mine.edit("my_pay")
    err = benchmark(*words)[1]
    assert (len(list(Path("results/runs/a2c").iterdir())), "may have changed" in err) == (count, count == 2)


def test_an_edited_teacher_records_new_data(cli, inline):
    methods = [{"name": "teacher", "policy": "my_policy:act"}, {"algo": "bc", "data_from": "teacher"}]
    Path("suite.yml").write_text(json.dumps({"algos": [methods[0], methods[1] | {"data_episodes": 3}]}))

    def counts():
        assert cli("benchmark", "suite.yml", *SMALL)[0] == 0
        return [len(list(Path("results").glob(f"{kind}/*/*"))) for kind in ("data", "runs")]

    assert counts() == counts() == [1, 1]
    as_format_2()
    assert counts() == [1, 1]
    mine.edit("my_policy", "def act(observation):\n    return [0.5]\n")
    assert counts() == [2, 2]


def test_a_report_keeps_other_code_apart_and_scores_with_todays(cli, inline):
    def train_and_report(seed):
        canter.train("a2c", mine.ENV, 10, seed=seed, verbose=0, eval_episodes=1)
        assert cli("report", "logs", "--episodes", 1)[0] == 0
        return {row["method"]: row["mean_return"] for row in read_csv("logs/results.csv")}

    assert train_and_report(0) == {"a2c": "5.0"}
    mine.edit("my_pay", "PAY = 2\n")
    assert list(train_and_report(1).values()) == ["10.0", "10.0"]
    assert "pay has changed since some runs were trained" in Path("logs/results.md").read_text()


def test_a_resume_says_and_records_that_the_code_changed(cli):
    run = canter.train("a2c", mine.ENV, 10, verbose=0, eval_episodes=1).path
    assert "code" not in cli("train", "--resume", run, "-n", 50)[1].replace(str(run), "")
    mine.edit("my_pay")
    assert "Your code has changed since this run last trained: my_pay." in cli("train", "--resume", run, "-n", 100)[1]
    record = record_of(run)
    assert "code" not in record["resumes"][0]
    assert record["resumes"][1]["code"]["my_pay"] != record["code"]["my_pay"]


def test_a_worker_goes_on_with_its_code_and_a_new_one_refuses_the_edited(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    job = with_code_check(faults.tell_pid, own_code([RunSpec.of_env(mine.ENV)]).digests, None)
    with contextlib.closing(LocalPool(1)) as pool, contextlib.closing(LocalPool(1)) as later:
        pid = pool.call(job)
        mine.edit("my_pay")
        assert pool.call(job) == pid
        with pytest.raises(canter.RunError, match="my_pay changed while this command ran"):
            later.call(job)
