"""A method's grid, and the arguments of a suite's envs."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import ROOT, read_csv, record_of

import canter
from canter.benchmarking.cells import cells_of
from canter.benchmarking.plan import comparison_of
from canter.benchmarking.suite import read_suite

SMALL = ["-n", 10, "--episodes", 2, "--eval-episodes", 1, "--seeds", 1]
MOON = (
    "envs: [Pendulum-v1, {env: Pendulum-v1, name: moon, env_kwargs: {g: 1.6}}, {id: Pendulum-v1, env_kwargs: {g: 20}}]"
)


def cells(text, **given):
    Path("suite.yml").write_text(text)
    return cells_of(read_suite(Path("suite.yml"), {"seeds": 1} | given), "suite.yml", [], None)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(cli):
    pass


def test_a_grid_becomes_one_method_for_each_combination():
    found = cells("""
        algos:
          - algo: ppo
            hyperparams: {policy_kwargs: {ortho_init: false}}
            grid: {learning_rate: [1e-3, lin_3e-4], policy_kwargs.net_arch: [[8], [8, 8]]}
          - {name: long, algo: a2c, grid: {n_timesteps: [1e5], engine: [sb3]}}
          - {policy: random, grid: {epsilon: [0.5]}}
        envs: Pendulum-v1
    """)
    assert [cell.method.title for cell in found] == [
        "ppo (learning_rate=0.001, policy_kwargs.net_arch=[8])",
        "ppo (learning_rate=0.001, policy_kwargs.net_arch=[8, 8])",
        "ppo (learning_rate=lin_3e-4, policy_kwargs.net_arch=[8])",
        "ppo (learning_rate=lin_3e-4, policy_kwargs.net_arch=[8, 8])",
        "long (n_timesteps=100000, engine=sb3)",
        "random (epsilon=0.5)",
    ]
    assert [(cell.spec.hyperparams["learning_rate"], cell.spec.hyperparams["policy_kwargs"]) for cell in found[:4]] == [
        (rate, {"ortho_init": False, "net_arch": layers}) for rate in (0.001, "lin_3e-4") for layers in ([8], [8, 8])
    ]
    assert (found[4].spec.n_timesteps, found[4].spec.engine, found[5].method.epsilon) == (100_000, "sb3", 0.5)


def test_an_env_can_be_listed_with_other_arguments_and_is_then_known_by_its_name():
    text = f"""
        {MOON}
        algos: [ppo, {{algo: a2c, envs: moon}}]
        env_kwargs: {{g: 9}}
        n_timesteps: {{Pendulum-v1: 100, moon: 200}}
        references: {{Pendulum-v1: [-1200, -150], moon: [-900, -50]}}
    """
    found = cells(text)
    comparison = comparison_of(found, read_suite(Path("suite.yml"), {}))
    assert [(run.task, run.method, run.scored_with["g"], run.spec.n_timesteps) for run in comparison.results] == [
        ("Pendulum-v1", "ppo", 9, 100),
        ("moon", "ppo", 1.6, 200),
        ("moon", "a2c", 1.6, 200),
        ("Pendulum-v1 (g=20)", "ppo", 20, 100),
    ]
    assert list(comparison.references.values()) == [(-1200, -150), (-900, -50), (-1200, -150)]
    assert [(cell.task.title, cell.spec.n_timesteps) for cell in cells(text, envs=["moon"])] == [("moon", 200)] * 2
    both = cells(text, envs=["moon", "Pendulum-v1"], algos=["ppo"])
    assert [cell.task.title for cell in both] == ["moon", "Pendulum-v1", "Pendulum-v1 (g=20)"]


def test_methods_share_a_task_only_if_they_are_scored_with_the_same_arguments():
    found = cells("""
        algos:
          - {algo: ppo, grid: {env_kwargs.g: [5, 20]}, eval_env_kwargs: {g: 10}}
          - {algo: a2c, env_kwargs: {g: 10}}
          - {policy: random, env_kwargs: {g: 5}}
        envs: Pendulum-v1
    """)
    results = comparison_of(found, read_suite(Path("suite.yml"), {})).results
    assert [(run.method, run.spec.env_kwargs["g"], run.task) for run in results] == [
        ("ppo (g=5)", 5, "Pendulum-v1 (g=10)"),
        ("ppo (g=20)", 20, "Pendulum-v1 (g=10)"),
        ("a2c", 10, "Pendulum-v1 (g=10)"),
        ("random", 5, "Pendulum-v1 (g=5)"),
    ]


def test_a_sweep_trains_each_combination_and_a_report_finds_their_names_again(cli, inline, no_charts):
    Path("suite.yml").write_text(f"{MOON}\nalgos: [{{algo: a2c, grid: {{gamma: [0.5, 0.9]}}}}]")
    assert cli("benchmark", "suite.yml", *SMALL, "--envs", "moon", "Pendulum-v1 (g=20)")[0] == 0
    rows = read_csv("results/results.csv")
    specs = [record_of(row["run"])["spec"] for row in rows]
    assert [(row["task"], row["grid.gamma"], Path(row["run"]).parent.name) for row in rows] == [
        (task, gamma, f"a2c (gamma={gamma})") for task in ("moon", "Pendulum-v1 (g=20)") for gamma in ("0.5", "0.9")
    ]
    assert [(spec["env_kwargs"]["g"], spec["hyperparams"]["gamma"]) for spec in specs] == [
        (g, gamma) for g in (1.6, 20) for gamma in (0.5, 0.9)
    ]
    assert (cli("report", "results")[0], read_csv("results/report/results.csv")) == (0, rows)


def test_a_grid_from_python_takes_arrays_and_classes():
    grid = {"n_epochs": np.arange(1, 3), "policy_kwargs.activation_fn": (torch.nn.ELU,)}
    envs = [{"env": "Pendulum-v1", "name": "moon: far", "env_kwargs": {"g": 1.6}}]
    methods = [{"algo": "ppo", "grid": grid, "envs": "moon: far"}]
    plan = canter.benchmark(algos=methods, envs=envs, seeds=1, dry_run=True)
    name = "ppo (n_epochs={}, policy_kwargs.activation_fn=ELU)"
    assert plan.rows == [
        {"task": "moon: far", "method": name.format(n), "seed": 0, "status": "to train"} for n in (1, 2)
    ]


def test_a_configs_own_eval_freq_is_kept_and_a_presets_is_not():
    Path("mine.yml").write_text("CartPole-v1: {n_timesteps: 1000, policy: MlpPolicy, eval_freq: 50}")
    found = cells("{algos: [{algo: a2c, conf_file: mine.yml}], envs: CartPole-v1}")
    found += cells("{algos: [td3], envs: AidaBullet-v0, n_timesteps: 1000}")
    assert [cell.spec.eval_freq for cell in found] == [50, 100]


@pytest.mark.parametrize(
    ("method", "more", "message"),
    [
        ("grid: {n_epochs: 4}", [], "n_epochs should be a list of the values to try"),
        ("grid: {n_epochs: []}", [], "n_epochs should be a list"),
        ("grid: {n_epochs: [1, 1]}", [], "ppo (n_epochs=1) is given twice"),
        ("grid: {n_epoch: [1, 2]}", [], "Did you mean 'n_epochs'"),
        ("grid: {seed: [1, 2]}", [], "under the suite's seeds"),
        ("grid: {epsilon: [0.1]}", [], "epsilon is only for a method with a policy"),
        ("grid: {engine: [torch]}", [], "engine: input should be"),
        ("grid: {gamma: [0.9]}, hyperparams: {gamma: 0.5}", [], "gamma is set both in the grid and beside it"),
        ("grid: {policy_kwargs: [{}], policy_kwargs.net_arch: [[4]]}", [], "would overwrite each other"),
        ("grid: {gamma: [0.9, 0.8]}", ["-params", "gamma:0.5"], "-params would override gamma"),
        ("grid: {noise_std: [0.1]}", ["-params", "noise:ou_0.3"], "-params would override noise_std"),
        ("grid: {n_timesteps: [10, 20]}", ["-n", 5], "would override n_timesteps"),
        ("env_kwargs: {g: 3}", [], "ppo would override env_kwargs.g, which 'moon' sets"),
        ("name: a", ["--env-kwargs", "g:3"], "--env-kwargs would override env_kwargs.g"),
        (
            f"grid: {json.dumps({name: list(range(99)) for name in 'abcdefgh'})}",
            [],
            "combinations, and a command takes",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_name_that_would_not_be_true_is_refused(method, more, message, cli):
    Path("suite.yml").write_text(f"{MOON}\nalgos: [{{algo: ppo, {method}}}]")
    status, _, err = cli("benchmark", "suite.yml", *more)
    assert (status, Path("results").exists()) == (2, False)
    assert message in err


@pytest.mark.parametrize(
    ("envs", "message"),
    [
        ("[Pendulum-v1, {env: Pendulum-v1, name: again}]", "Pendulum-v1 and again are the same env"),
        ("[Pendulum-v1, {env: CartPole-v1, name: Pendulum-v1}]", "Pendulum-v1 is given twice"),
        ("[{name: moon}]", "env: field required"),
        ("[{env: Pendulum-v1, kwargs: {g: 1}}]", "kwargs"),
    ],
)
def test_a_mistake_in_an_env_is_named(envs, message):
    with pytest.raises(canter.CanterError, match=message):
        cells(f"{{algos: [ppo], envs: {envs}}}")


def test_the_guides_suite_is_the_example_and_has_its_60_runs(cli):
    example = ROOT / "examples/suite.yml"
    assert example.read_text().partition("\n")[2] in (ROOT / "docs/paper.md").read_text()
    assert "Done: 0/60 runs" in cli("benchmark", example, "--dry-run")[1]
