"""A password reaches the env, and nothing else."""

import os
import zipfile
from pathlib import Path

import pytest
from harness import python, record_of

import canter
from canter import CanterError
from canter.config.credentials import without_secret_settings
from canter.config.spec import RunSpec
from canter.config.typed_values import from_data, to_data

SECRET = "hunter2 +x"
TRAIN = ["train", "--env", "echoes:Echo-v0", "-n", 4, "--eval-episodes", 1, "-params", "n_steps:4", "batch_size:4"]
RUN = "logs/ppo/Echo-v0_1"


@pytest.fixture(autouse=True)
def as_in_a_new_process(monkeypatch):
    monkeypatch.setattr("canter.common.errors._known_secrets", set())


def leaks(*texts):
    found = [text for text in texts if "hunter2" in text]
    for path in (path for path in Path().rglob("*") if path.is_file() and path.name != "my.yml"):
        contents = [path.read_bytes()]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                contents += map(archive.read, archive.namelist())
        if any(b"hunter2" in content for content in contents):
            found.append(str(path))
    return found


SECRETS = [
    *({name: SECRET} for name in ("password", "DB_PASSWD", "api_key", "apiKey", "hf_token", "client_secret")),
    *({name: SECRET} for name in ("wandb_key", "password_db", "pw")),
    {"api_keys": [SECRET]},
    {"secrets": {"db": SECRET}},
    {"headers": {"Cookie": SECRET}},
    {"body": f'{{"password": "{SECRET}"}}'},
    {"login": {"user": "me", "password": SECRET}},
    {"headers": {"X-Api-Key": SECRET}},
    {"headers": [("Authorization", SECRET)]},
    {"hosts": {1: {"token": SECRET}}},
    {"auth": ("me", SECRET)},
    {"url": "postgresql://me:hunter2@x@host/db"},
    {"urls": ("https://hunter2@host/repo", "wss://host/?a=1&access_token=hunter2")},
    {"url": "postgresql://host/db?sslpassword=hunter2"},
    {"dsn": "host=h password=hunter2"},
]


@pytest.mark.parametrize("arguments", [*SECRETS, {"argv": ["--password", SECRET]}], ids=str)
def test_a_secret_is_in_no_dump_of_a_spec_and_still_arrives(arguments):
    spec = RunSpec.of_env("Echo-v0", env_kwargs=to_data(arguments))
    assert "hunter2" not in f"{spec.model_dump()} {spec.model_dump_json()} {spec!r} {spec.as_preset()}"
    assert from_data(spec.env_kwargs, spec.secrets) == arguments
    assert RunSpec.model_validate(spec.model_dump()).env_kwargs == spec.env_kwargs


@pytest.mark.parametrize("arguments", [*SECRETS, {"argv": ["--password", SECRET]}], ids=str)
def test_a_secret_is_in_no_word_of_a_command(arguments):
    ((name, value),) = arguments.items()
    for word in (f"{name}:{value}", f"{name}={value!r}", f"--env-kwargs={name}:{value}", f"env_kwargs:{arguments}"):
        assert "hunter2" not in without_secret_settings(word)


@pytest.mark.parametrize("value", [123456, "123456", {"user": "me", "key": "k"}, ("me", "k"), Path("login.json")])
def test_a_secret_from_its_variable_has_the_type_that_it_had(value, monkeypatch):
    stored = RunSpec.of_env("Echo-v0", env_kwargs=to_data({"credentials": value})).env_kwargs
    monkeypatch.setenv("CANTER_SECRET_CREDENTIALS", str(value))
    assert from_data(stored) == {"credentials": value}
    if not isinstance(value, str | Path):
        monkeypatch.setenv("CANTER_SECRET_CREDENTIALS", "a word")
        with pytest.raises(CanterError, match=f"was a {type(value).__name__}, so CANTER_SECRET_CREDENTIALS"):
            from_data(stored)


def test_what_only_sounds_like_one_stays():
    arguments = {"max_tokens": 5000, "pad_token": "<pad>", "secret": 7, "secret_word": "apple", "use_token": True}
    arguments |= {"keys": ["token", "position"], "url": "http://host:80/a?b=c", "mail": "me@host", "bypass": "all"}
    arguments |= {"goal_token": "G", "password_file": "login.txt", "door_key": "red", "cookies": [1, 2]}
    assert RunSpec.of_env("Echo-v0", env_kwargs=arguments).env_kwargs == arguments


def test_it_reaches_every_env_and_later_commands_ask_for_it(heard, cli, monkeypatch):
    def assert_heard(password):
        assert {arguments["password"] for *_, arguments in heard()} == {password}

    more = ["--vec-env", "subproc", "--record", "data", "-tb", "tb", "--track", "--verbose", 2]
    more += ["-params", f"env_wrapper:{{echoes.Wrapper: {{password: '{SECRET}'}}}}"]
    command = "-m", "canter", *TRAIN, "--env-kwargs", f"password:{SECRET}", *more
    result = python(*command, WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    assert_heard(SECRET)
    assert leaks(result.stdout, result.stderr) == []

    for words in (["eval"], ["enjoy", "--no-render"], ["train", "--resume", RUN, "-n", 8], ["train", "-i", RUN]):
        status, _, err = cli(*words)
        assert (status, "CANTER_SECRET_PASSWORD" in err, "--env-kwargs password:" in err) == (2, True, True)
    assert "CANTER_SECRET_ENV_WRAPPER_0_PASSWORD" in cli("eval", "--env-kwargs", "password:0123")[2]
    monkeypatch.setenv("CANTER_SECRET_ENV_WRAPPER_0_PASSWORD", "0123")
    assert cli("eval", "--env-kwargs", "password:0123")[0] == 0
    canter.load(RUN).make_env(password="0123")
    assert_heard("0123")


def test_a_resume_takes_the_secret_again_and_nothing_else(heard, cli, monkeypatch):
    texts = cli(*TRAIN, "--env-kwargs", "url:ftp://me:hunter2@host", "speed:1")[1:]
    for changed in ("url:ftp://me:hunter2@other", "speed:2"):
        status, *output = cli("train", "--resume", RUN, "-n", 8, "--env-kwargs", changed)
        assert (status, "keeps its env_kwargs" in output[1]) == (2, True)
    heard()
    status, *output = cli("train", "--resume", RUN, "-n", 8, "--env-kwargs", "url:ftp://me:hunter22@host")
    assert canter.resume(RUN, 12, env_kwargs={"url": "ftp://me:hunter22@host"}).step == 12
    monkeypatch.setenv("CANTER_SECRET_URL", "ftp://me:hunter22@host")
    assert canter.resume(RUN, 16).step == 16
    assert (status, {arguments["url"] for *_, arguments in heard()}) == (0, {"ftp://me:hunter22@host"})
    assert leaks(*texts, *output) == []


@pytest.mark.parametrize("flags", [["complains:true"], ["complains:true", "--vec-env", "subproc"], ["a:[", "b:1"]])
def test_an_error_does_not_tell_it(flags, heard, cli):
    result = python("-m", "canter", *TRAIN, "--env-kwargs", f"token:{SECRET}", *flags, check=False)
    assert (result.returncode > 0, "cannot" in result.stderr) == (True, True)
    assert leaks(result.stdout, result.stderr) == []


def test_a_config_reads_the_environment_and_a_stored_run_does_not(heard, cli, monkeypatch):
    for name, value in {"LAB_TOKEN": SECRET, "SPEED": "2", "PIN": "007"}.items():
        monkeypatch.setenv(name, value)
    arguments = ["login: me ${LAB_TOKEN}", "speed: ${SPEED}", "password: ${PIN}", "text: $${SPEED}"]
    arguments.append("code: ${PIN}")
    Path("my.yml").write_text("Other-v0:\n  a: ${UNSET}\ndefault:\n  env_kwargs:\n    " + "\n    ".join(arguments))
    status, *output = cli(*TRAIN, "-conf", "my.yml")
    expected = {"login": f"me {SECRET}", "speed": 2, "password": "007", "text": "${SPEED}", "code": "007"}
    assert (status, heard()[0][2], leaks(*output)) == (0, expected, [])
    assert cli("eval")[0] == 2
    assert cli("train", "--resume", RUN, "-n", 8, "--env-kwargs", f"login:me {SECRET}", "password:007")[0] == 0
    assert (heard()[0][2], leaks(), record_of(RUN)["spec"]["env_kwargs"]["text"]) == (expected, [], "${SPEED}")
    del os.environ["SPEED"]
    assert "speed: the environment variable SPEED is not set" in cli(*TRAIN, "-conf", "my.yml")[2]


def test_a_secret_that_sb3_would_pickle_is_refused(cli):
    with pytest.raises(CanterError, match=r"features_extractor_kwargs\.token looks like a secret"):
        canter.train("ppo", "CartPole-v1", 4, policy_kwargs={"features_extractor_kwargs": {"token": SECRET}})
