import html.parser
import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import read_csv, record_of, small_spec, train_in, training, wait_until

import canter
from canter.agent.evaluation import evaluate
from canter.benchmarking.cells import cells_of
from canter.benchmarking.suite import SUITES, read_suite

SMALL = ["-n", 20, "--episodes", 3, "--eval-episodes", 1, "--eval-freq", 10]


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.sources = set(), [], []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def test_it_trains_every_cell_scores_it_afresh_and_skips_it_next_time(cli, inline):
    words = ["benchmark", "--algos", "a2c", "ars", "--envs", "toys:Aim-v0", "faults:Paid-v0", "--seeds", 2, *SMALL]
    assert cli(*words)[0] == 0
    rows = read_csv("results/results.csv")
    assert list(rows[0])[:7] == ["algo", "env", "seed", "mean_return", "steps", "seconds", "status"]
    assert len({(row["algo"], row["env"], row["seed"]) for row in rows if row["status"] == "finished"}) == 8
    for column, model in {"mean_return": "Aim-v0", "final_return": "Aim-v0", "best_return": "best_model"}.items():
        agent, seeds = canter.load(f"{rows[0]['run']}/{model}.zip"), record_of(rows[0]["run"])["seeds"]
        assert float(rows[0][column]) == evaluate(agent, [agent.make_env()], 3, seeds["test"]).mean_return
    assert rows[0]["final_return"] != rows[0]["best_return"]
    assert "| Paid-v0 | a2c | 2 | 0 | -20.0 [-20.0, -20.0] |" in Path("results/results.md").read_text()
    assert "| Paid-v0 | do nothing |  |  | -20.0 |" in Path("results/results.md").read_text()
    sources = Page("results/report.html").sources
    assert (len(sources), {source[:5] for source in sources}) == (6, {"data:"})
    assert {path.suffix for path in Path("results/figures").glob("curves.*")} == {".pdf", ".svg", ".png"}
    assert "\\toprule" in Path("results/results.tex").read_text()

    written = {path: path.stat().st_mtime_ns for path in Path("results/runs").rglob("*.*")}
    assert cli(*words)[0] == 0
    assert (read_csv("results/results.csv"), written) == (rows, {path: path.stat().st_mtime_ns for path in written})
    cli(*words, "-n", 30, "--algos", "a2c", "--seeds", 1)
    assert [row["steps"] for row in read_csv("results/results.csv")] == ["30", "30"]


def test_a_failed_cell_spares_the_others_and_counts_against_its_method(cli, inline, tmp_path):
    (armed := tmp_path / "armed").touch()
    evil = '=HYPERLINK("x") <script>alert(1)</script> | $\\frac$ [a](b) ../up'
    faulty = {"env_kwargs": {"fault": "raise", "at": 15, "only_if": str(armed)}}
    faulty["training_only_kwargs"] = list(faulty["env_kwargs"])
    methods = ["a2c", {"algo": "a2c", "name": evil, "hyperparams": faulty}]
    methods.append({"algo": "a2c", "name": "wild", "hyperparams": {"learning_rate": 1e30}})
    (tmp_path / "suite.yml").write_text(json.dumps({"algos": methods, "envs": "faults:Faulty-v0", "seeds": [3, 7]}))
    status, _, err = cli("benchmark", "suite.yml", *SMALL)
    rows = read_csv("results/results.csv")
    assert (status, [row["status"] for row in rows]) == (1, ["finished", "failed", "diverged"] * 2)
    assert "the gearbox jammed" in err
    floor = min(float(row["counted_return"]) for row in rows)
    assert {(row["mean_return"], float(row["counted_return"])) for row in rows if row["error"]} == {("", floor)}
    markdown = Path("results/results.md").read_text()
    assert "| Faulty-v0 | wild | 2 | 2 |" in markdown

    page = Page("results/report.html")
    assert (rows[1]["method"], evil in page.texts, "script" in page.tags) == (f"'{evil}", True, False)
    assert "&lt;script&gt;alert(1)&lt;/script&gt; \\| \\$\\\\frac\\$ [a]\\(b)" in markdown
    assert len(list(Path("results/runs").iterdir())) == 3

    armed.unlink()
    cli("benchmark", "suite.yml", *SMALL)
    assert [row["status"] for row in read_csv("results/results.csv")] == ["finished", "finished", "diverged"] * 2


def test_an_interrupted_benchmark_resumes_its_runs(tmp_path, cli):
    (armed := tmp_path / "armed").touch()
    (notes := tmp_path / "notes").mkdir()
    words = ["--algos", "a2c", "--envs", "faults:Faulty-v0", "--seeds", 2, "--n-jobs", 2, *SMALL, "-n", 40]
    words += ["--eval-freq", -1, "--env-kwargs", "fault:hang", f"only_if:{armed}", f"notes:{notes}"]
    with training(tmp_path, *words, command="benchmark") as process:
        wait_until(lambda: [path.read_text() for path in notes.iterdir()].count("hanging") == 2, process)
        assert "another command is writing" in cli("benchmark", *words)[2]
        os.kill(process.pid, signal.SIGTERM)
        assert process.wait(60) == 143
    armed.unlink()
    assert cli("benchmark", *words, "--n-jobs", 1)[0] == 0
    assert [record_of(row["run"])["resumes"][0]["step"] for row in read_csv("results/results.csv")] == [29, 29]


def test_a_run_can_step_its_envs_in_worker_processes_and_learns_the_same(cli):
    words = ["benchmark", "--algos", "a2c", "--envs", "toys:Aim-v0", "--seeds", 1, "--n-jobs", 1, *SMALL]
    for kind in ("dummy", "split"):
        assert cli(*words, "-params", "n_envs:2", "--vec-env", kind, "-o", kind)[0] == 0
    (dummy,), (split,) = (read_csv(f"{kind}/results.csv") for kind in ("dummy", "split"))
    assert record_of(split["run"])["spec"]["vec_env"] == "split"
    assert split["final_return"] == dummy["final_return"]


def test_a_method_can_keep_to_some_envs_and_the_flag_narrows_them(tmp_path):
    methods = ["ppo", {"algo": "dqn", "envs": "CartPole-v1"}, {"algo": "sac", "envs": ["Pendulum-v1"]}]
    content = {"algos": methods, "envs": ["CartPole-v1", "Pendulum-v1"], "targets": {"CartPole-v1": 475}, "seeds": 1}
    (path := tmp_path / "suite.yml").write_text(json.dumps(content))

    def pairs(**given):
        return [(cell.spec.algo, cell.spec.env[0]) for cell in cells_of(read_suite(path, given), "", [], None)]

    assert pairs() == [("ppo", "C"), ("dqn", "C"), ("ppo", "P"), ("sac", "P")]
    assert pairs(envs=["Pendulum-v1"]) == [("ppo", "P"), ("sac", "P")]
    path.write_text(json.dumps(content | {"algos": methods[1:]}))
    with pytest.raises(canter.CanterError, match="no method for Acrobot-v1"):
        pairs(envs=["Acrobot-v1"])


def test_the_flag_picks_methods_with_the_suites_settings_for_them():
    methods = [{"algo": "PPO", "hyperparams": {"gamma": 0.5}, "envs": "CartPole-v1"}, "dqn"]
    methods += [{"name": "far", "algo": "ppo", "hyperparams": {"gamma": 0.75}}]
    content = {"algos": methods, "envs": ["CartPole-v1", "Acrobot-v1"], "seeds": 1}

    def runs(**given):
        cells = cells_of(read_suite(content, given), "", [], None)
        return [(cell.spec.algo, cell.spec.env[0], cell.spec.hyperparams.get("gamma")) for cell in cells]

    assert runs(algos=["ppo"]) == [("ppo", "C", 0.5)]
    assert runs(algos=["far"]) == [("ppo", "C", 0.75), ("ppo", "A", 0.75)]
    assert runs(algos=["ppo", "a2c"], envs=["Acrobot-v1"]) == [("ppo", "A", 0.5), ("a2c", "A", None)]


def test_a_report_pools_only_true_repeats(cli, inline, tmp_path):
    def add(seed, gamma=0.9, **fields):
        return train_in(
            tmp_path / "logs", small_spec({"gamma": gamma}, algo="a2c", seed=seed, n_timesteps=32, **fields)
        ).run

    shutil.copytree(add(0).path, tmp_path / "logs/copy")
    add(1, num_threads=2, save_freq=10), add(0, gamma=0.5), add(2, env_kwargs={"offset": 0})
    add(3).final_model.write_bytes(b"cut")
    add(4).best_model.write_bytes(b"cut")
    before = sorted((tmp_path / "logs").rglob("*"))
    assert cli("report", "logs", "-o", "out", "--episodes", 2)[0] == 1
    assert [(row["task"], row["method"], row["seed"], row["status"]) for row in read_csv("out/results.csv")] == [
        ("Aim-v0 (offset=0)", "a2c", "2", "finished"),
        ("Aim-v0 (offset=default)", "a2c (gamma=0.5)", "0", "finished"),
        ("Aim-v0 (offset=default)", "a2c (gamma=0.9)", "0", "finished"),
        ("Aim-v0 (offset=default)", "a2c (gamma=0.9)", "1", "finished"),
        ("Aim-v0 (offset=default)", "a2c (gamma=0.9)", "3", "failed"),
        ("Aim-v0 (offset=default)", "a2c (gamma=0.9)", "4", "finished"),
    ]
    assert read_csv("out/results.csv")[-1]["best_return"] == ""
    assert "The best model of" in Path("out/results.md").read_text()
    assert "repeats the seed of" in Path("out/results.md").read_text()
    assert sorted((tmp_path / "logs").rglob("*")) == before


@pytest.mark.parametrize("name", [path.stem for path in SUITES.glob("*.yml")])
def test_a_shipped_suite_names_runs_that_exist(name):
    suite = read_suite(Path(name), {"seeds": 2})
    assert len(cells_of(suite, name, [], None)) == 2 * sum(len(suite.envs_of(each)) for each in suite.algos) > 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "suite.yml: it holds no suite"),
        ("{algos: [ppo], env: [CartPole-v1]}", "Did you mean 'envs'"),
        ("{algos: [ppo, PPO], envs: [CartPole-v1]}", "ppo is given twice. Give each variant a name"),
        ("{algos: [ppo], envs: [CartPole-v1], seeds: 0}", "seeds: input should be greater than 0"),
        ("{algos: [pop], envs: [CartPole-v1]}", "no algorithm 'pop'"),
        ("{algos: [ppo], envs: [CartPole-v1], n_timesteps: {Cart: 5}}", "Cart is not among the envs"),
        ("{algos: [ppo], envs: [CartPole-v1], hyperparams: {layer_norm: true}}", "ppo has no layer_norm"),
        ("{algos: [ppo], envs: [CartPole-v1], targets: {Cart: 5}}", "targets: Cart is not among the envs"),
        ("{algos: [{algo: ppo, envs: Cart}], envs: [CartPole-v1]}", "ppo: Cart is not among the envs"),
        ("{algos: [{algo: ppo, envs: A}, {algo: a2c, init_from: ppo}], envs: [A, B]}", "ppo, which is not run on B"),
        ("{algos: [ppo], envs: [CartPole-v1], hyperparams: {gama: 1}}", "suite.yml: ppo has no setting 'gama'"),
    ],
)
def test_a_mistake_in_a_suite_is_named_before_anything_runs(text, message, cli, tmp_path):
    (tmp_path / "suite.yml").write_text(text)
    status, _, err = cli("benchmark", "suite.yml")
    assert (status, (tmp_path / "results").exists()) == (2, False)
    assert message in err
