"""A push holds no secret and no local path, in any byte that reaches the server."""

import base64
import io
import json
import pickle
import shutil
import sys
from pathlib import Path

import cloudpickle
import pytest
import stable_baselines3 as sb3
from harness import ROOT, replace_member, small_spec, train_in
from hub_files import actions_of, found_in, unzipped
from hub_server import TOKEN
from markdown_it import MarkdownIt

import canter
from canter.common.errors import CanterError
from canter.hub.leaks import A_NAME, A_PATH, A_SECRET, Leaks
from canter.hub.pickles import named_texts_in, without_source_folders
from canter.runs.checkpoint import read_checkpoint
from canter.runs.pretrained import PRETRAINED
from canter.runs.search import open_checkpoint
from canter.vae.loading import read_encoder

QUICK = ["--episodes", 1, "-n", 2, "--verbose", 0]
USER, HOST = "marigold", "lab-box-7"


@pytest.fixture(autouse=True)
def identity(monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: USER)
    monkeypatch.setattr("socket.gethostname", lambda: f"{HOST}.example.org")


@pytest.fixture(scope="module")
def plain_run(tmp_path_factory):
    return train_in(tmp_path_factory.mktemp("logs"), small_spec(algo="ppo", n_timesteps=32, eval_episodes=0)).run


def sent_to(hub):
    return [body for _, _, body in hub.requests]


def set_fields(model, **objects):
    """Put pickles into a zip's `data`, as SB3 does."""
    data = json.loads(unzipped(model.read_bytes())["data"])
    for name, value in objects.items():
        data[name] = {":serialized:": base64.b64encode(cloudpickle.dumps(value)).decode(), "printout": repr(value)}
    replace_member(model, "data", json.dumps(data))


def function_from(file, **names):
    exec(compile(f"def rate(left): return left * 0.5 if {' and '.join(names) or 1} else 0", file, "exec"), names)
    names["__file__"] = file
    return names["rate"]


def test_no_uploaded_byte_holds_a_secret_or_a_local_path(cli, hub, tmp_path, plain_run, monkeypatch):
    env_kwargs = {"map_file": "/mnt/maps/maze.xml", "password": "open-sesame-1", "title": f"{USER} on {HOST}"}
    env_kwargs |= {"server": "tcp://carol:pass-5678@sim-host/x", "shift": 2.0}
    spec = small_spec(algo="ppo", env="hub_files:Remote-v0", env_kwargs=env_kwargs, n_timesteps=64)
    spec = spec.model_copy(update={"trained_agent": str(plain_run.path)})
    run = train_in(tmp_path / "logs", spec, tensorboard_log=tmp_path / "boards", command=f"/opt/{USER}/canter").run
    set_fields(run.best_model, learning_rate=function_from(f"/nfs/{USER}/project/train.py"), out=Path("/nfs/results"))
    replace_member(run.best_model, "system_info.txt", f"- OS: Linux {HOST}\n- Python: 3.11\n")
    (run.path / "progress.csv").write_text("train/loss,video,api_token\n0.5,/nfs/videos/1.mp4,13572468\n")
    run.monitor(0).write_text('#{"t_start": 5.0, "by": "carol"}\nr,l,t,scene\n-1.5,10,0.1,/nfs/scenes/a\n')
    (run.path / "salaries.csv").write_text("amount\n97531\n")
    private = [tmp_path, plain_run.path, "/nfs", "/mnt/maps", USER, HOST, "carol", "sim-host", "13572468", "97531"]
    assert found_in([path.read_bytes() for path in run.path.rglob("*") if path.is_file()], *private) == list(
        map(str, private)
    )

    monkeypatch.setenv("CANTER_SECRET_SERVER", env_kwargs["server"])
    status, out, err = cli("push", run.path, "me/agent", "--env-kwargs", "password:open-sesame-1", *QUICK)
    assert status == 0, err
    assert found_in(sent_to(hub), *private, "open-sesame-1", "pass-5678", TOKEN, sys.prefix, ROOT) == []
    assert found_in(sent_to(hub), "train.py", "train/loss", "shift: 2.0") == ["train.py", "train/loss", "shift: 2.0"]
    assert "Left out env_kwargs.map_file, which holds a local path" in out

    files = hub.repos["me/agent"].files
    assert sb3.PPO.load(io.BytesIO(files["ppo-Remote-v0.zip"])).lr_schedule(0.5) == 0.25
    assert unzipped(files["train_eval_metrics.zip"])["progress.csv"] == b"train/loss,video\n0.5,\n"
    agent = canter.load("hf:me/agent")
    assert actions_of(agent) == actions_of(canter.load(run.path))
    with pytest.raises(CanterError, match="CANTER_SECRET_MAP_FILE"):
        agent.make_env()
    for name in ("MAP_FILE", "PASSWORD", "TITLE", "SERVER"):
        assert f"CANTER_SECRET_{name}".encode() in files["README.md"]
        monkeypatch.setenv(f"CANTER_SECRET_{name}", "theirs")
    assert agent.make_env().unwrapped.offset == 52


def test_an_agent_that_rl_zoo_trained_is_cleaned_too(cli, hub, zoo_files):
    zoo_files["env_kwargs.yml"] = b"g: 5.0"
    zoo_files["config.yml"] = b"{normalize: true, gamma: 0.9, callback: [a.Save: {to: /home/someone/x}], out: /a/b}"
    private = ["someone", "pass-1234", str(ROOT), "/a/b"]
    assert found_in(zoo_files.values(), *private) == private
    assert cli("push", "hf:sb3/ppo-Pendulum-v1", "me/copy", *QUICK)[0] == 0
    assert found_in(sent_to(hub), *private, hub.home, sys.prefix) == []
    assert b"gamma: 0.9" in hub.repos["me/copy"].files["config.yml"]
    assert actions_of(agent := canter.load("hf:me/copy")) == actions_of(canter.load("hf:sb3/ppo-Pendulum-v1"))
    assert agent.make_env().unwrapped.g == 5


def test_a_schedule_that_holds_a_secret_is_left_out(cli, hub, plain_run, tmp_path):
    model = Path(shutil.copy(plain_run.final_model, tmp_path))
    set_fields(model, learning_rate=function_from("train.py", DB_PASSWORD="correct horse"))
    assert "Left out learning_rate, which holds a secret" in cli("push", model, "me/agent", *QUICK)[1]
    assert found_in(sent_to(hub), "correct horse") == []
    sb3.PPO.load(io.BytesIO(hub.repos["me/agent"].files["ppo-Aim-v0.zip"]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda model: set_fields(model, policy_kwargs={"weights": Path("/nfs/a.pt")}), "path in its policy_kwargs"),
        (lambda model: set_fields(model, policy_class=function_from("a.py", key=TOKEN)), "secret in its policy_class"),
        (lambda model: replace_member(model, "extra.bin", b"\0\1key-of-the-lab-9\0"), "secret in its file extra.bin"),
    ],
)
def test_what_the_agent_may_need_is_refused_and_not_removed(cli, hub, plain_run, tmp_path, monkeypatch, spoil, message):
    monkeypatch.setenv("WANDB_API_KEY", "key-of-the-lab-9")
    spoil(model := Path(shutil.copy(plain_run.final_model, tmp_path)))
    status, _, err = cli("push", model, "me/agent", *QUICK)
    assert (status, err.count("\n"), hub.repos) == (2, 1, {})
    assert message in err


@pytest.mark.parametrize(
    ("algo", "settings", "trust"),
    [("hub_files:Logging", {"folder": "/nfs/logs"}, []), ("own_algos:SideFile", {}, ["--trust"])],
)
def test_a_users_own_algorithm_is_cleaned_and_acts_the_same(cli, hub, tmp_path, algo, settings, trust):
    options = {"learning_starts": 10, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}, "eval_episodes": 0}
    run = canter.train(algo, "toys:Aim-v0", 20, **options, **settings)
    status, _, err = cli("push", run, "-orga", "me", *trust, *QUICK)
    assert status == 0, err
    assert found_in(sent_to(hub), "/nfs", "key-2468", ROOT, tmp_path) == []
    repo = f"me/{algo.replace(':', '.')}-Aim-v0"
    assert (b"--trust" in hub.repos[repo].files["README.md"]) == bool(trust)
    pulled = cli("pull", "--algo", algo, "--env", "Aim-v0", "-orga", "me", "--verbose", 0)[1].strip()
    assert actions_of(canter.load(pulled, trust=True)) == actions_of(canter.load(run, trust=True))


def test_an_agent_that_acts_by_a_local_path_is_refused(cli, hub):
    options = {"learning_starts": 10, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}, "eval_episodes": 0}
    run = canter.train("hub_files:Calibrated", "toys:Aim-v0", 8, folder="/nfs/calibration", **options)
    assert "it acts differently" in cli("push", run, "me/agent", *QUICK)[2]
    assert hub.repos == {}


def test_an_encoder_and_skills_travel_without_their_paths(cli, hub):
    for name in ("driver", "pick-place"):
        assert cli("push", PRETRAINED / f"{name}.zip", f"me/{name}", "--episodes", 0, "--no-render")[0] == 0
    driver, picker = (read_checkpoint(PRETRAINED / f"{name}.zip").spec for name in ("driver", "pick-place"))
    paths = [driver.vae_path, *(skill.run for skill in picker.skills.definition.skills.values() if skill.run)]
    assert (len(paths), found_in(sent_to(hub), *paths)) == (4, [])
    assert read_encoder(Path("hf:me/driver")).content == driver.encoder.content
    assert open_checkpoint(Path("hf:me/pick-place")).spec.skills.content == picker.skills.content


def test_a_runs_text_stays_text_in_the_card(cli, hub, tmp_path):
    title = "```\n---\n# Heading <script>x</script> [link](https://example.org)\n````"
    spec = small_spec(env="hub_files:Remote-v0", env_kwargs={"title": title}, n_timesteps=8, eval_episodes=0)
    assert cli("push", train_in(tmp_path, spec).run.path, "me/agent", *QUICK)[0] == 0
    page = MarkdownIt().render(hub.repos["me/agent"].files["README.md"].decode().split("\n---\n", 1)[1])
    assert "&lt;script&gt;" in page
    assert (page.count("<script"), page.count("<h1"), page.count("<a ")) == (0, 1, 1)


@pytest.mark.parametrize(
    ("value", "leak"),
    [
        ("/data", A_PATH),
        ("/My Files/map.xml", A_PATH),
        ("--scene=/srv/scenes/a", A_PATH),
        ("~/maps", A_PATH),
        ("C:\\Users\\someone", A_PATH),
        ("file:///srv/a", A_PATH),
        ({"$path": "/srv"}, A_PATH),
        ({"/srv/a": 1}, A_PATH),
        ([{"api_key": "x1"}], A_SECRET),
        ("https://example.org/?token=abc123", A_SECRET),
        ("ghp_" + "a1" * 18, A_SECRET),
        (f"../{USER}/maps", A_NAME),
        (f"{HOST}:5555", A_NAME),
        (f"{USER}.wrappers.Shaped", None),
        ("marigolds", None),
        ("maps/maze.xml", None),
        ("ALE/Pong-v5", None),
        ("https://example.org/a/b", None),
        ("1/2/3 m/s", None),
        ("task-" + "a" * 40, None),
    ],
)
def test_what_counts_as_a_leak(tmp_path, value, leak):
    assert Leaks(tmp_path).in_setting("env_kwargs.value", value) == leak


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickle_means_the_same_without_its_source_folders(protocol):
    shared = "open sesame"
    value = [shared, bytes(100_000), function_from("/nfs/me/train.py"), {"token": shared}, ("password", "a name")]
    content = without_source_folders(cloudpickle.dumps(value, protocol))
    loaded = pickle.loads(content)
    assert pickle.loads(without_source_folders(pickle.dumps("f at /nfs/a.py:5", protocol))) == "f at a.py:5"
    assert b"/nfs" not in content
    assert (loaded[2](1), loaded[2].__globals__["__file__"]) == (0.5, "train.py")
    assert loaded[:2] + loaded[3:] == value[:2] + value[3:]
    assert ("token", shared) in named_texts_in(content)
    assert ("password", "a name") not in named_texts_in(content)
