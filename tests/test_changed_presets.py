"""A stored study or benchmark goes on with the preset that it began with."""

import json
import shutil
from pathlib import Path

import optuna
import pytest
from harness import read_csv, record_of

from canter.benchmarking.scoring import digest
from canter.config import earlier_presets, presets
from canter.config.request import Request
from canter.config.yaml_file import read_yaml
from canter.tuning.storage import Storage

pytestmark = pytest.mark.usefixtures("inline")
RUN = ["--eval-episodes", 1, "-n", 20]
BENCHMARK = ["benchmark", "--algos", "a2c", "--envs", "toys:Aim-v0", "--episodes", 1, *RUN]
STUDY = ["tune", "--algo", "a2c", "--env", "toys:Aim-v0", "--space", "space.yml", "--n-trials", 1, "--seed", 0, *RUN]
STUDY += ["--n-finalists", 0, "--n-evaluations", 1, "--no-optim-plots"]
KEPT = "keeps the preset that it began with"


@pytest.fixture
def set_preset(tmp_path, monkeypatch):
    """Gives a2c one preset, and optionally another in the releases that recorded none."""
    folder = tmp_path / "presets"
    folder.mkdir()
    (tmp_path / "space.yml").write_text("ent_coef: [0.0, 0.1]")
    monkeypatch.setattr("canter.benchmarking.report.write_figures", lambda *_: [])
    monkeypatch.setattr(presets, "PRESETS", folder)
    monkeypatch.setattr(presets, "read_yaml", read_yaml)  # other tests share a cache
    monkeypatch.setattr(earlier_presets, "PRESETS", folder)
    monkeypatch.setattr(earlier_presets, "UNRECORDED", folder / "unrecorded.yml")

    def write(gamma, unrecorded=0.1, key="default", **more):
        entries = {"default": {"n_timesteps": 9, "gamma": unrecorded}, key: {"n_timesteps": 9, "gamma": gamma, **more}}
        (folder / "a2c.yml").write_text(json.dumps(entries))
        earlier = {"a2c": {"default": {"n_timesteps": 9, "gamma": unrecorded}}} if key == "default" else {}
        (folder / "unrecorded.yml").write_text(json.dumps(earlier))

    return write


def gammas(folder="results"):
    """For each seed, its run's discount, or None if the ledger supplied it."""
    runs = [row["run"] for row in read_csv(f"{folder}/results.csv")]
    return [record_of(Path(run))["spec"]["hyperparams"]["gamma"] if run else None for run in runs]


def studies():
    """For each study, its trials' discounts."""
    found = []
    for path in sorted(Path("logs").glob("a2c/*/study.db")):
        study = optuna.load_study(study_name=None, storage=Storage(str(path)).backend)
        found.append([trial.user_attrs["spec"]["hyperparams"]["gamma"] for trial in study.trials])
    return found


def test_a_benchmark_trains_further_seeds_with_its_own_preset(cli, set_preset):
    set_preset(0.5)
    assert KEPT not in cli(*BENCHMARK, "--seeds", 1)[2]
    set_preset(0.6, normalize=True)
    cli(*BENCHMARK, "--seeds", 1, "-params", "n_steps:4")  # another method, which is new
    assert gammas() == [0.6]
    status, _, errors = cli(*BENCHMARK, "--seeds", 2)
    assert (status, gammas(), len(list(Path("results/runs/a2c").iterdir()))) == (0, [0.5, 0.5], 3)
    assert f"a2c on Aim-v0 {KEPT} in results. For today's preset, choose another -o." in errors
    assert KEPT not in cli(*BENCHMARK, "--seeds", 1, "-o", "new")[2]
    assert gammas("new") == [0.6]


def test_a_ledger_alone_keeps_the_preset(cli, set_preset):
    set_preset(0.5)
    cli(*BENCHMARK, "--seeds", 1, "--ledger", "runs.jsonl")
    shutil.rmtree("results")
    set_preset(0.6)
    assert "choose another --ledger" in cli(*BENCHMARK, "--seeds", 2, "--ledger", "runs.jsonl")[2]
    assert gammas() == [None, 0.5]


@pytest.mark.parametrize("key", ["default", "Aim-v0"])
@pytest.mark.parametrize("stored", ["ledger", "manifest", "runs"])
def test_a_benchmark_that_recorded_no_preset_keeps_that_of_its_release(stored, key, cli, set_preset):
    set_preset(0.5)
    cli(*BENCHMARK, "--seeds", 1, "--ledger", "runs.jsonl")
    for name, field, version in (("runs.jsonl", "preset", 3), ("results/benchmark.json", "presets", 2)):
        content = json.loads(Path(name).read_text()) | {"format_version": version}
        del content[field]
        Path(name).write_text(json.dumps(content))
    if stored == "ledger":
        shutil.rmtree("results")
    elif stored == "runs":
        Path("results/benchmark.json").unlink()
    set_preset(0.6, unrecorded=0.5, key=key)
    for seeds in (2, 3):  # the first command writes the current formats
        assert KEPT in cli(*BENCHMARK, "--seeds", seeds, *(["--ledger", "runs.jsonl"] if stored == "ledger" else []))[2]
    assert gammas() == [None if stored == "ledger" else 0.5, 0.5, 0.5]


@pytest.mark.parametrize("command", [BENCHMARK, STUDY])
def test_a_flag_or_a_config_that_is_left_out_is_no_change_of_preset(command, cli, set_preset):
    set_preset(0.6, unrecorded=0.5)
    Path("my.yml").write_text("default: {n_timesteps: 9, gamma: 0.5}")
    seeds = ["--seeds", 1] if command is BENCHMARK else []
    for words in (["-params", "gamma:0.4"], ["-conf", "my.yml"], []):
        assert KEPT not in cli(*command, *seeds, *words)[2]
    assert gammas() == [0.6] if seeds else studies() == [[0.4], [0.5], [0.6]]


@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("name", [[], ["--study-name", "a"]])
def test_a_study_goes_on_with_its_own_preset(name, is_recorded, cli, set_preset):
    set_preset(0.5)
    cli(*STUDY, *name)
    if not is_recorded:
        (path,) = Path("logs").glob("a2c/*/study.db")
        study = optuna.load_study(study_name=None, storage=Storage(str(path)).backend)
        earlier = {key: value for key, value in study.user_attrs["canter"].items() if key != "entry"}
        study.set_user_attr("canter", earlier | {"format_version": 4})
    set_preset(0.6, unrecorded=0.1 if is_recorded else 0.5, normalize=True)
    status, _, errors = cli(*STUDY, *name)
    assert (status, KEPT in errors, studies()) == (0, True, [[0.5, 0.5]])
    cli(*STUDY, "--study-name", "b")
    assert studies() == [[0.5, 0.5], [0.6]]


def test_a_secret_in_a_preset_is_not_recorded(set_preset):
    set_preset(0.5, env_kwargs={"password": "hunter2"})
    request = Request("a2c", "toys:Aim-v0")
    assert "password" in str(request.preset)
    assert "hunter2" not in str(request.preset)


def test_every_entry_of_the_releases_that_recorded_none_is_still_there():
    """If this fails, copy the entry that you changed to hyperparams/earlier/unrecorded.yml."""
    released = json.loads((Path(__file__).parent / "fixtures" / "unrecorded-presets.json").read_text())
    earlier = read_yaml(earlier_presets.UNRECORDED)
    for algo, digests in released.items():
        entries = read_yaml(presets.PRESETS / f"{algo}.yml") | earlier.get(algo, {})
        assert {key: digest(entries[key])[:6] for key in digests} == digests, algo
