"""A study that RL Zoo kept in PostgreSQL."""

from pathlib import Path

import optuna
import pytest
import yaml

pytestmark = pytest.mark.cluster
PARAMETERS = {"one_minus_gamma": 0.25, "one_minus_gae_lambda": 0.5, "net_arch": "tiny", "activation_fn": "relu"}


def test_a_trial_trains_and_the_study_cannot_be_continued(postgres, cli):
    url = postgres.replace("postgresql://", "postgresql+psycopg://")
    study = optuna.create_study(storage=url, study_name="of the zoo", direction="maximize")
    choices = {name: optuna.distributions.CategoricalDistribution([value]) for name, value in PARAMETERS.items()}
    study.add_trial(optuna.trial.create_trial(params=PARAMETERS, distributions=choices, value=1.0))
    flags = ["--storage", postgres, "--study-name", "of the zoo", "--algo", "a2c", "--env", "CartPole-v1", "-n", 1]
    try:
        assert cli("train", *flags, "--trial-id", 0, "--eval-episodes", 0)[0] == 0
        assert yaml.safe_load(next(Path("logs").glob("*/*/*/config.yml")).read_text())["gamma"] == 0.75
        assert "was not made by Canter" in cli("tune", *flags, "--n-trials", 1)[2]
        assert (len(study.trials), study.user_attrs) == (1, {})
    finally:
        optuna.delete_study(storage=url, study_name="of the zoo")  # other tests share the server
