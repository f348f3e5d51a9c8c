import importlib
import os
import socket
from collections import OrderedDict

import huggingface_hub
import numpy as np
import pytest
import yaml
from hub_files import zipped
from hub_server import TOKEN, Hub
from huggingface_hub import constants
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path_factory):
    """A local Hub that the real client uses, with a new HF_HOME. No other address can be reached or looked up."""
    server, look_up, others = Hub(), socket.getaddrinfo, []

    def only_the_server(host, port, *rest, **options):
        if (host, port) != server.server_address:
            others.append(host)
            raise OSError(f"tests may not reach {host}")
        return look_up(host, port, *rest, **options)

    with monkeypatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("HF_", "HUGGING")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        server.home = tmp_path_factory.mktemp("hf_home")
        switches = dict.fromkeys(["HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY"], "1")  # xet has its own sockets
        for name, value in {"HF_ENDPOINT": server.url, "HF_HOME": server.home, "HF_TOKEN": TOKEN, **switches}.items():
            patch.setenv(name, str(value))
        patch.setattr(socket, "getaddrinfo", only_the_server)
        importlib.reload(constants)  # the client reads its variables on import
        huggingface_hub.close_session()
        yield server
    server.stop()
    huggingface_hub.close_session()
    importlib.reload(constants)
    assert others == []


@pytest.fixture(scope="session")
def zoo_agent(tmp_path_factory):
    """A repository as RL Zoo pushes it, made with plain SB3, and what its agent does for some observations."""
    folder = tmp_path_factory.mktemp("zoo")
    envs = VecNormalize(make_vec_env("Pendulum-v1", seed=0), norm_reward=False)
    settings = {"n_steps": 32, "batch_size": 32, "n_epochs": 1, "policy_kwargs": {"net_arch": [8]}, "seed": 0}
    model = PPO("MlpPolicy", envs, learning_rate=lambda left: left * 1e-3, **settings).learn(32)
    model.tensorboard_log = "/home/someone/boards"
    model.save(folder / "model.zip")
    envs.save(folder / "statistics.pkl")
    args = {"algo": "ppo", "env": "Pendulum-v1", "env_kwargs": None, "log_folder": "/home/someone/logs", "seed": 0}
    args["storage"] = "postgresql://someone:pass-1234@db/studies"
    monitor = '#{"t_start": 1600000000.0, "env_id": "Pendulum-v1"}\nr,l,t\n-900.5,200,0.1\n-800.5,200,0.2\n'
    files = {
        "ppo-Pendulum-v1.zip": (folder / "model.zip").read_bytes(),
        "ppo-Pendulum-v1/policy.pth": b"unpacked",
        "vec_normalize.pkl": (folder / "statistics.pkl").read_bytes(),
        "args.yml": yaml.dump(OrderedDict(args)).encode(),
        "config.yml": yaml.dump(OrderedDict(n_timesteps=32.0, normalize=True, policy="MlpPolicy")).encode(),
        "env_kwargs.yml": b"render_mode: rgb_array\n",
        "train_eval_metrics.zip": zipped({"0.monitor.csv": monitor}),
        "replay.mp4": b"video",
        "README.md": b"card",
    }
    observations = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    return files, model.predict(envs.normalize_obs(observations), deterministic=True)[0]


@pytest.fixture
def zoo_files(zoo_agent, hub):
    """The files of hf:sb3/ppo-Pendulum-v1. A test may change them before it pulls."""
    hub.add("sb3/ppo-Pendulum-v1", files := dict(zoo_agent[0]))
    return files
