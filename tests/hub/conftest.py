import importlib
import os
import socket

import huggingface_hub
import pytest
from hub_server import TOKEN, Hub
from huggingface_hub import constants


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
