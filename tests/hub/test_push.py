"""`canter push`: the round trip, who can see the repository, and what RL Zoo and SB3 make of it."""

import io
import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import yaml
from harness import plain_python, python, small_spec, train_in, zoo_package
from hub_files import actions_of, unzipped
from huggingface_hub import ModelCard

import canter
from canter.runs.monitor_file import read_monitor

QUICK = ["--no-render", "--episodes", 1, "--verbose", 0]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Normalised, and with a best model whose statistics are not the final ones."""
    fields = {"env": "Pendulum-v1", "env_kwargs": {"g": 5.0}, "normalize": True, "eval_episodes": 1, "save_freq": 100}
    spec = small_spec(algo="ppo", n_timesteps=400, env_wrapper="gymnasium.wrappers.TimeAwareObservation", **fields)
    return train_in(tmp_path_factory.mktemp("logs"), spec).run.path


def test_a_pushed_agent_pulls_back_and_acts_the_same(cli, hub, run):
    status, out, _ = cli("push", run, "me/agent", "-n", 3, "--episodes", 2, "-m", "First try", "--load-checkpoint", 100)
    repo = hub.repos["me/agent"]
    assert (status, repo.private, repo.messages[-1]) == (0, True, "First try")
    of_the_zoo = {"args.yml", "config.yml", "env_kwargs.yml", "vec_normalize.pkl", "train_eval_metrics.zip"}
    names = {"ppo-Pendulum-v1.zip", "README.md", "results.json", "replay.mp4", *of_the_zoo}
    assert repo.files.keys() == {".gitattributes", *names}
    assert all(f" {name}\n" in out.partition("Pushed to")[0] for name in names)
    assert repo.files["ppo-Pendulum-v1.zip"] in hub.lfs.values()
    assert repo.files["replay.mp4"][4:8] == b"ftyp"

    actions = actions_of(canter.load(run, 100))
    assert actions != actions_of(canter.load(run, "final"))
    pulled = Path(cli("pull", "me/agent", "--verbose", 0)[1].strip())
    assert actions_of(canter.load(pulled)) == actions_of(canter.load("hf:me/agent")) == actions
    assert read_monitor(pulled / "0.monitor.csv") == read_monitor(run / "0.monitor.csv") != []
    np.testing.assert_equal(dict(np.load(pulled / "evaluations.npz")), dict(np.load(run / "evaluations.npz")))

    model = sb3.PPO.load(io.BytesIO(repo.files["ppo-Pendulum-v1.zip"]))
    observations = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
    normalised = pickle.loads(repo.files["vec_normalize.pkl"]).normalize_obs(observations)
    np.testing.assert_allclose(model.predict(normalised, deterministic=True)[0], actions, atol=1e-6)
    model.set_env(canter.load(pulled).make_env())
    model.learn(32, reset_num_timesteps=False)

    results, card = json.loads(repo.files["results.json"]), ModelCard(repo.files["README.md"].decode())
    assert f"return {results['mean_reward']:,.1f} +/-" in cli("eval", pulled, "--seed", 0, "--episodes", 2)[1]
    assert (results["is_deterministic"], results["n_eval_episodes"]) == (True, 2)
    (score,) = card.data.eval_results
    assert (card.data.library_name, card.data.model_name, card.data.tags[0]) == (
        "stable-baselines3",
        "PPO",
        "Pendulum-v1",
    )
    assert (score.task_type, score.dataset_type, score.metric_type) == (
        "reinforcement-learning",
        "Pendulum-v1",
        "mean_reward",
    )
    assert score.metric_value == f"{results['mean_reward']:.2f} +/- {results['std_reward']:.2f}"


def test_rl_zoo_downloads_and_plays_it_the_same(cli, hub, run):
    zoo_package()
    cli("push", "--algo", "ppo", "--env", "Pendulum-v1", "-f", run.parents[1], "-orga", "me", "--public", *QUICK)
    files = hub.repos["me/ppo-Pendulum-v1"].files
    pull, enjoy = (line.split()[1:] for line in files["README.md"].decode().splitlines() if "rl_zoo3." in line)
    python(*pull, TRUST_REMOTE_CODE="True")
    out = plain_python(*enjoy, "--no-render", "-n", 200, "--seed", 0).stdout
    assert f"Episode Reward: {json.loads(files['results.json'])['mean_reward']:.2f}" in out


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"normalize": True, "frame_stack": 2}, "after stacking"),
        # Only the user's own normalize applies to images. A preset's leaves them alone.
        ({"env": "toys:AimInImage-v0", "normalize": True, "user_settings": {"normalize"}}, "transposing"),
        ({"env": "hub_files:Remote-v0", "env_kwargs": {"password": "open-sesame-1"}}, "withheld"),
        ({"env": "hub_files:Unbounded-v0"}, "converts its env's observations or actions"),
        ({"env": "toys:Aim"}, "no Gymnasium id"),
        ({"algo": "bc"}, "does not have its algorithm"),
        ({"normalize": {"norm_obs": False}, "frame_stack": 2}, None),
    ],
)
def test_rl_zoo_is_stopped_if_it_would_play_the_agent_wrongly(cli, hub, tmp_path, fields, reason):
    trained = train_in(tmp_path, small_spec(n_timesteps=32, eval_episodes=0, **fields)).run.path
    assert cli("push", trained, "me/agent", "--no-render", "--episodes", 0)[0] == 0
    files = hub.repos["me/agent"].files
    assert actions_of(canter.load("hf:me/agent")) == actions_of(canter.load(trained))
    assert (b"rl_zoo3.enjoy" in files["README.md"]) == (reason is None)
    if reason:
        assert reason in files["README.md"].decode()
        with pytest.raises(yaml.YAMLError, match="RL_Zoo_cannot_play_this_agent"):
            yaml.unsafe_load(files["args.yml"])  # as its enjoy does
    else:
        assert yaml.unsafe_load(files["args.yml"])["env_kwargs"] == {}
        assert pickle.loads(files["vec_normalize.pkl"]).observation_space.shape == (2,)  # below the stack


def test_a_repository_is_public_only_with_the_flag(cli, hub, run):
    cli("push", run, "hf:me/agent", *QUICK)
    repo = hub.repos["me/agent"]
    hub.failing = {"/commit/": 400}
    assert (cli("push", run, "me/agent", "--public", *QUICK)[0], repo.private) == (1, True)
    hub.failing = {}
    assert "becomes public" in cli("push", run, "me/agent", "--public", *QUICK)[1]
    assert not repo.private
    commits = len(repo.commits)
    assert "exists and is public" in cli("push", run, "me/agent", *QUICK)[2]
    assert len(repo.commits) == commits
    hub.add("me/drafts", {"paper.pdf": b"draft"}, private=True)
    assert "'paper.pdf'" in cli("push", run, "me/drafts", "--public", *QUICK)[2]
    assert (hub.repos["me/drafts"].private, len(hub.repos["me/drafts"].commits)) == (True, 1)


def test_only_the_files_of_the_earlier_agent_are_deleted(cli, hub, zoo_files, tmp_path):
    zoo_files |= {"LICENSE": b"MIT", "data-v1.zip": b"data"}
    trained = train_in(tmp_path, small_spec(n_timesteps=32, eval_episodes=0)).run.path
    out = cli("push", trained, "sb3/ppo-Pendulum-v1", "--public", *QUICK)[1]
    gone = zoo_files.keys() - hub.repos["sb3/ppo-Pendulum-v1"].files.keys()
    assert gone == {"ppo-Pendulum-v1.zip", "ppo-Pendulum-v1/policy.pth", "vec_normalize.pkl", "replay.mp4"}
    assert all(f"to delete  {name}" in out for name in gone)
    assert actions_of(canter.load("hf:sb3/ppo-Pendulum-v1")) == actions_of(canter.load(trained))


def test_a_dry_run_needs_no_token_and_contacts_nothing(cli, hub, run, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    assert "needs a Hugging Face token" in cli("push", run, "me/agent")[2]
    assert cli("push", run / "best_model.zip", "me/agent", "--dry-run", "-o", "staged", *QUICK)[0] == 0
    assert hub.requests == []
    assert actions_of(canter.load("staged")) == actions_of(canter.load(run))
    assert "0.monitor.csv" in unzipped(Path("staged/train_eval_metrics.zip").read_bytes())
    assert "staged exists" in cli("push", run, "me/agent", "--dry-run", "-o", "staged")[2]


def test_the_agent_keeps_the_env_kwargs_that_it_was_scored_with(cli, hub, run):
    cli("push", run, "me/agent", "--env-kwargs", "g:12.0", *QUICK)
    mean = json.loads(hub.repos["me/agent"].files["results.json"])["mean_reward"]
    assert f"return {mean:,.1f} +/-" in cli("eval", run, "--env-kwargs", "g:12.0", "--seed", 0)[1]
    assert canter.load("hf:me/agent").make_env().unwrapped.g == 12


def test_an_agent_whose_env_cannot_be_made_again_is_pushed_without_a_score(cli, hub, monkeypatch):
    options = {"n_steps": 8, "batch_size": 8, "n_envs": 1, "eval_episodes": 0}
    trained = canter.train("ppo", lambda: gym.make("Pendulum-v1"), 8, **options)
    monkeypatch.setattr("canter.config.objects._held", {})
    assert "no score and no video" in cli("push", trained, "me/agent")[2]
    assert b"model-index" not in hub.repos["me/agent"].files["README.md"]
    assert actions_of(canter.load("hf:me/agent")) == actions_of(canter.load(trained))


def test_an_env_that_cannot_render_gives_a_card_without_a_video(cli, hub, tmp_path):
    trained = train_in(tmp_path, small_spec(algo="dqn", env="hub_files:Blind-v0", n_timesteps=8)).run.path
    assert "The card has no video" in cli("push", trained, "me/agent")[2]
    assert "replay.mp4" not in hub.repos["me/agent"].files
    assert b"replay.mp4" not in hub.repos["me/agent"].files["README.md"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "name the repository"),
        (["agent"], 2, "not the name of a Hub repository"),
        (["me/agent@dev"], 2, "main branch"),
        (["me/agent", "-orga", "me"], 2, "not both"),
        (["others/agent"], 2, "rights to create"),
        (["me/agent", "-m", "From /home/someone/logs"], 2, "a local path in the commit message"),
        (["me/down"], 1, "503"),
    ],
)
def test_a_mistake_gets_one_line_and_makes_no_repository(cli, hub, run, words, status, message):
    hub.failing = {"me/down": 503}
    found, _, err = cli("push", run, *words, *QUICK)
    assert (found, err.count("\n"), hub.repos) == (status, 1, {})
    assert message in err
