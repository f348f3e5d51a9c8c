"""A real Ray cluster of two nodes and a real PostgreSQL, on the loopback address alone."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from harness import child_environment, wait_until

from canter.vec_env.cluster import LOOPBACK, PRIVATE

# `ray start`, less the process that would probe cloud metadata addresses. Left to itself, it allows a second node
# only in the mode in which it swaps 127.0.0.1 for the machine's outward address.
RAY = """
from canter.vec_env.cluster import LOOPBACK, without_dashboard
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda address=None: LOOPBACK
with without_dashboard():
    main()
"""


def free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


class Cluster:
    def __init__(self, folder):
        self.folder, self.port, self.nodes = folder, free_port(), []
        self.address = f"{LOOPBACK}:{self.port}"

    def start_node(self):
        """The first is the head. Each has one CPU, and knows nothing of the tests' modules."""
        head = ["--head", f"--port={self.port}", "--include-dashboard=false", "--disable-usage-stats"]
        role = [f"--address={self.address}"] if self.nodes else [*head, f"--temp-dir={self.folder}"]
        flags = [f"--node-ip-address={LOOPBACK}", "--num-cpus=1", "--object-store-memory=100000000", "--block"]
        variables = child_environment(**PRIVATE, PYTHONPATH="", PYTHONUNBUFFERED="1", NODE=str(len(self.nodes)))
        variables |= {"RAY_health_check_period_ms": "1000", "RAY_health_check_initial_delay_ms": "1000"}
        log = self.folder / f"node{len(self.nodes)}.log"
        with log.open("w") as file:
            command = [sys.executable, "-c", RAY, "start", *role, *flags]
            self.nodes.append(subprocess.Popen(command, env=variables, cwd=self.folder, stdout=file, stderr=file))
        wait_until(lambda: "Ray runtime started" in log.read_text() or self.nodes[-1].poll() is not None)
        assert self.nodes[-1].poll() is None, log.read_text()
        return len(self.nodes) - 1

    def processes(self, index):
        if self.nodes[index].poll() is not None:
            return []
        return [psutil.Process(self.nodes[index].pid), *psutil.Process(self.nodes[index].pid).children(recursive=True)]

    def kill_node(self, index):
        for process in self.processes(index):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.nodes[index].wait()


@pytest.fixture(scope="module", autouse=True)
def token():
    """Ray admits only those who have the cluster's token."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        yield


@pytest.fixture(scope="module")
def cluster(token):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # short, for the sake of Unix sockets
        running = Cluster(Path(folder))
        try:
            running.start_node()
            yield running
        finally:
            for index in reversed(range(len(running.nodes))):
                running.kill_node(index)


@pytest.fixture
def second_node(cluster):
    index = cluster.start_node()
    yield index
    cluster.kill_node(index)


@pytest.fixture(scope="session")
def postgres():
    """Its URL, with a password."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None) or Path(shutil.which("initdb") or "").parent
    assert (programs / "initdb").is_file(), "install PostgreSQL, for example with: apt-get install postgresql"
    password, port = secrets.token_hex(8), free_port()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *words):
            subprocess.run([programs / program, "-D", f"{folder}/data", *words], user=user, cwd=folder, check=True)

        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "canter", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-h {LOOPBACK} -p {port} -k {folder} -F", "--wait", "start")
        try:
            yield f"postgresql://canter:{password}@{LOOPBACK}:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
