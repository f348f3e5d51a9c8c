"""`canter pull`, and `hf:ORG/NAME` in place of a run."""

import base64
import json
import pickle
import shutil
from pathlib import Path

import filelock
import numpy as np
import pytest
from harness import Payload, python, record_of
from hub_files import actions_of, unzipped, zipped
from huggingface_hub import constants, hf_hub_download

import canter
from canter.runs.search import open_checkpoint
from canter.skills.skill_set import pack_skills

REPO = "sb3/ppo-Pendulum-v1"
AGENT = f"hf:{REPO}"
RUN = Path("logs/ppo/Pendulum-v1_1")
SMALL = ["-n", 8, "-params", "n_steps:8", "n_envs:1", "eval_episodes:0"]


def files_under(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def refusal(cli, *words, status=2):
    found, _, err = cli(*words)
    assert (found, err.count("\n")) == (status, 1), err
    return err


def test_a_pull_has_the_zoos_layout_fetches_only_what_it_needs_and_acts_the_same(cli, hub, zoo_files, zoo_agent):
    assert cli("pull", "--algo", "ppo", "--env", "Pendulum-v1", "-f", "logs", "-orga", "sb3")[0] == 0
    settings = {f"Pendulum-v1/{name}" for name in ("args.yml", "config.yml", "env_kwargs.yml", "vecnormalize.pkl")}
    assert set(files_under(RUN)) == {"Pendulum-v1.zip", "0.monitor.csv", "hub.json", *settings}
    assert hub.downloads() == zoo_files.keys() - {"ppo-Pendulum-v1/policy.pth", "replay.mp4", "README.md"}
    shutil.rmtree(hub.home)
    np.testing.assert_allclose(actions_of(canter.load(RUN)), zoo_agent[1], atol=1e-6)


def test_what_the_zoos_push_changed_for_its_video_is_not_inherited(zoo_files):
    spec = open_checkpoint(Path(AGENT)).spec
    assert (spec.env_kwargs, spec.normalize.norm_reward) == ({}, True)


def test_a_pulled_agent_is_the_newest_run(cli, zoo_files):
    cli("train", "--algo", "ppo", "--env", "Pendulum-v1", *SMALL, "batch_size:8")
    assert cli("pull", AGENT, "--verbose", 0)[1] == "logs/ppo/Pendulum-v1_2\n"
    assert "Pendulum-v1_2" in cli("eval", "--algo", "ppo", "--env", "Pendulum-v1", "--episodes", 1)[1]


def test_a_pull_replaces_nothing_even_with_force(cli, zoo_files):
    cli("pull", AGENT)
    (RUN / "notes.txt").write_text("mine")
    before = files_under(RUN)
    assert "--force" in refusal(cli, "pull", AGENT, "--exp-id", 1)
    assert "holds other runs" in refusal(cli, "pull", AGENT, "--exp-id", -1, "--force")
    with filelock.FileLock(RUN / ".lock"):
        assert "being trained" in refusal(cli, "pull", AGENT, "--exp-id", 1, "--force")
    (RUN / ".lock").unlink(missing_ok=True)
    assert files_under(RUN) == before
    assert f"now in {RUN}.old\n" in cli("pull", AGENT, "--exp-id", 1, "--force")[1]
    assert f"now in {RUN}.old1\n" in cli("pull", AGENT, "--exp-id", 1, "--force")[1]
    assert files_under(f"{RUN}.old") == before
    assert not (RUN / "notes.txt").exists()
    assert cli("pull", AGENT, "--exp-id", -1, "-f", "flat")[0] == 0
    assert Path("flat/ppo/Pendulum-v1.zip").is_file()


def test_statistics_are_needed_only_by_an_agent_that_was_normalised(cli, hub, zoo_files):
    hub.add("me/lacking", {name: data for name, data in zoo_files.items() if name != "vec_normalize.pkl"})
    for command in ("pull", "eval"):
        assert "vec_normalize.pkl is missing" in refusal(cli, command, "hf:me/lacking")
    hub.add("me/plain", {name: zoo_files[name] for name in ("args.yml", "ppo-Pendulum-v1.zip")} | {"config.yml": b"{}"})
    hub.add("me/stale", zoo_files | {"config.yml": b"{}"})
    assert actions_of(canter.load("hf:me/plain")) == actions_of(canter.load("hf:me/stale"))
    assert "vec_normalize.pkl" not in hub.downloads()


def test_an_agent_that_was_renamed_for_a_new_env_version_is_found(cli, zoo_files):
    zoo_files["args.yml"] = zoo_files["args.yml"].replace(b"Pendulum-v1", b"Pendulum-v0")
    assert cli("pull", "--algo", "PPO", "--env", "Pendulum-v1")[0] == 0
    assert open_checkpoint(RUN).spec.env == "Pendulum-v1"


def test_no_pickle_runs_and_only_curves_are_unpacked(cli, hub, zoo_files, tmp_path):
    payload = pickle.dumps(Payload(marker := tmp_path / "ran"))
    model = unzipped(zoo_files["ppo-Pendulum-v1.zip"])
    field = {":serialized:": base64.b64encode(payload).decode()}
    model["data"] = json.dumps(json.loads(model["data"]) | {"policy_class": field, "lr_schedule": field})
    strays = ["../out.csv", f"{tmp_path}/out.csv", "Pendulum-v1.zip", "Pendulum-v1/config.yml", "run.json", "mine.py"]
    zoo_files["train_eval_metrics.zip"] = zipped(dict.fromkeys([*strays, "progress.csv"], "stray"))
    zoo_files["ppo-Pendulum-v1.zip"] = zipped(model)
    assert cli("pull", AGENT)[0] == cli("eval", RUN, "--episodes", 1)[0] == 0
    written = files_under(tmp_path) | files_under(hub.home)
    assert {Path(name).name for name, content in written.items() if content == b"stray"} == {"progress.csv"}
    hub.add(REPO, zoo_files | {"vec_normalize.pkl": payload})
    assert "vecnormalize.pkl is damaged" in refusal(cli, "eval", AGENT)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"args.yml": b"{algo: ../ppo, env: Pendulum-v1}"}, "names no valid algo and env"),
        ({"args.yml": b"{algo: sac, env: Pendulum-v1}"}, "has no sac-Pendulum-v1.zip"),
        ({"args.yml": None}, "has no args.yml"),
        ({"config.yml": b"[1"}, f"{AGENT}/config.yml, line 1"),
        ({"ppo-Pendulum-v1.zip": b"text"}, f"{AGENT}/ppo-Pendulum-v1.zip is damaged"),
        ({"train_eval_metrics.zip": zipped({"0.monitor.csv": bytes(10**6)})}, "would unpack to 1,000,000 bytes"),
    ],
)
def test_a_bad_repository_gets_one_line_and_leaves_nothing(cli, hub, zoo_files, monkeypatch, changes, message):
    monkeypatch.setattr("canter.common.reading.ALWAYS_UNPACKED", 10**5)
    hub.add(REPO, {name: data for name, data in (zoo_files | changes).items() if data})
    assert message in refusal(cli, "pull", AGENT)
    assert files_under(".") == files_under(hub.home / "assets") == {}


def test_a_download_that_fails_half_way_leaves_the_earlier_commit_in_use(cli, hub, zoo_files, monkeypatch):
    actions = actions_of(canter.load(AGENT))
    hub.add(REPO, zoo_files | {"config.yml": b"{}"})
    hub.failing = {"train_eval_metrics.zip": 410}
    assert "410" in refusal(cli, "pull", AGENT, status=1)
    assert files_under(".") == {}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert actions_of(canter.load(AGENT)) == actions


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["hf:sb3/nothing"], "there is no repository sb3/nothing"),
        ([f"{AGENT}@v9"], "has no branch, tag or commit 'v9'"),
        (["hf:sb3"], "not the name of a Hub repository"),
        (["hf:sb3/../x"], "not the name of a Hub repository"),
        ([f"{AGENT}@.."], "not the name of a Hub repository"),
        ([AGENT, "--algo", "sac"], "holds ppo on Pendulum-v1"),
        ([AGENT, "-orga", "me"], "not both"),
        (["--algo", "ppo"], "name a repository"),
    ],
)
def test_a_wrong_name_gets_one_line(cli, zoo_files, words, message):
    assert message in refusal(cli, "pull", *words)


def test_a_private_repository_needs_a_token(cli, hub, zoo_files, monkeypatch):
    hub.repos[REPO].private = True
    assert cli("pull", AGENT)[0] == 0
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    assert "refused your token" in refusal(cli, "pull", AGENT)
    monkeypatch.delenv("HF_TOKEN")
    assert "or it is private. Log in" in refusal(cli, "pull", AGENT)


def test_a_name_follows_new_commits_and_a_revision_does_not(hub, zoo_files):
    first, actions = hub.repos[REPO].refs["main"], actions_of(canter.load(AGENT))
    hub.repos[REPO].refs["refs/pr/1"] = first
    hub.add(REPO, zoo_files | {"config.yml": b"{}"})
    assert actions_of(canter.load(AGENT)) != actions
    assert actions_of(canter.load(Path(f"{AGENT}@refs/pr/1"))) == actions
    hub.requests.clear()
    assert actions_of(canter.load(f"{AGENT}@{first}")) == actions
    assert hub.requests == []


def test_a_cached_agent_opens_while_the_hub_is_down(cli, hub, zoo_files):
    score = cli("eval", AGENT, "--episodes", 1)[1]
    hub.failing = {"/": 503}
    assert "503" in refusal(cli, "eval", "hf:sb3/other", status=1)
    status, out, err = cli("eval", AGENT, "--episodes", 1)
    assert (status, out, err.count("this is the cached copy")) == (0, score, 1)
    hub.stop()
    assert cli("pull", AGENT)[0] == 0
    assert f"cannot reach the Hub at {hub.url}" in refusal(cli, "pull", "hf:sb3/other", status=1)


def test_commands_take_the_name_and_write_nothing_into_the_cache(cli, hub, zoo_files, inline):
    canter.load(AGENT)
    cached = files_under(hub.home)
    for words in [
        ["enjoy", "--gif", AGENT, "-n", 2],
        ["enjoy", "--policy", AGENT, "-n", 2],
        ["plot", AGENT],
        ["runs", AGENT],
        ["report", AGENT, "--episodes", 1],
        ["record", AGENT, "--episodes", 1, "-o", "data"],
        ["train", "-i", AGENT, *SMALL, "batch_size:8"],
        ["train", "--algo", "a2c", "--init-from", AGENT, *SMALL],
    ]:
        status, _, err = cli(*words)
        assert status == 0, (words, err)
    assert "-i" in refusal(cli, "train", "--resume", AGENT)
    assert "trained without an encoder" in refusal(cli, "train", "--env", "Pendulum-v1", "-vae", AGENT)
    assert files_under(hub.home) == cached
    assert {"videos/Pendulum-v1.gif", "report.html"} <= files_under(f"logs/hub/{REPO}").keys()
    assert hub.repos[REPO].refs["main"] in record_of(RUN)["spec"]["trained_agent"]


def test_a_skill_may_be_an_agent_on_the_hub(zoo_files, tmp_path):
    (tmp_path / "set.yml").write_text(f"skills:\n  swing:\n    run: {AGENT}\n")
    assert pack_skills(tmp_path / "set.yml", []).agents["swing"]["spec"]["env"] == "Pendulum-v1"


def test_a_snapshot_in_the_clients_own_cache_opens_and_stays_unchanged(cli, hub, zoo_files):
    for name in zoo_files:
        snapshot = Path(hf_hub_download(REPO, name)).parent
    assert (snapshot / "args.yml").is_symlink()
    cached = files_under(hub.home)
    assert cli("enjoy", snapshot, "--gif", "-n", 2)[0] == 0
    assert files_under(hub.home) == cached
    hub.add(REPO, zoo_files | {"config.yml": b"env_wrapper: shipped.Wrapper", "shipped.py": b"raise SystemExit"})
    for name in hub.repos[REPO].files:
        snapshot = Path(hf_hub_download(REPO, name)).parent
    assert "code in its own folder" in refusal(cli, "eval", snapshot)


def test_opening_a_local_run_does_not_import_the_client(finished_run):
    code = f"import sys, canter, canter.cli; canter.load({str(finished_run.path)!r}); print(sorted(sys.modules))"
    assert "huggingface_hub" not in python("-c", code).stdout
