"""Starts Python processes in milliseconds, by forking a server that has already imported torch, JAX and the rest.

A cold start spends seconds on those imports, and the tests start hundreds of processes. A forked process is real in
every other way: it is the caller's child, has its own arguments, variables, folder, files and signals, and runs its
exit handlers. A server only imports and forks, so it never has the threads that make a fork unsafe.

A forked process cannot show what Canter imports, or what happens as modules load and unload. Mark such a test
`cold_start`. Its processes start with a new interpreter, as all do in slow and cluster tests, and off Linux.
"""

import atexit
import ctypes
import gc
import importlib
import json
import multiprocessing.util
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
import types
from pathlib import Path

import psutil
import shortcuts

LIBRARIES = ["stable_baselines3", "sb3_contrib", "torch._dynamo"]
CANTER = ["canter.cli", "canter.api", "canter.tuning.tune", "jax", "optax", "alembic.command"]
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP")
PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 15, 36
MAX_FILES, LONGEST_REQUEST = 250, 2**20
START_VARIABLES = dict(os.environ)  # a server must not take on those of the test that first needs it
cold_spawn = multiprocessing.util.spawnv_passfds


class Server:
    """The caller's end of a server, which must be one of its descendants. The server ends when the caller does."""

    def __init__(self, connection):
        self.connection, self.lock = connection, threading.Lock()

    def start(self, words, files, *, cwd=None, env=None, new_session=False, name="python"):
        """Start `python WORDS` and return its pid. `files` maps each of its descriptors to one of the caller's."""
        request = {
            "words": list(map(os.fsdecode, words)),
            "numbers": list(files),
            "cwd": str(Path(cwd or ".").absolute()),
            "env": dict(os.environ if env is None else env),
            "ignored": [each for each in STOP_SIGNALS if signal.getsignal(signal.Signals[each]) == signal.SIG_IGN],
            "new_session": new_session,
            "name": name,
        }
        with self.lock:
            prctl(PR_SET_CHILD_SUBREAPER, 1)  # the server orphans the new process, and so it becomes our child
            try:
                socket.send_fds(self.connection, [json.dumps(request).encode()], list(files.values()))
                return int(self.connection.recv(32))
            finally:
                prctl(PR_SET_CHILD_SUBREAPER, 0)


class Servers:
    """This process's servers. Each starts when it is first needed."""

    is_enabled = sys.platform == "linux"
    libraries = canter = None
    lock = threading.RLock()

    @classmethod
    def with_libraries(cls):
        """The server that has imported nothing of Canter."""
        with cls.lock:
            if cls.libraries is None:
                ours, theirs = connection_pair()
                with theirs:
                    command = [sys.executable, __file__, str(theirs.fileno())]
                    variables = {name: value for name, value in START_VARIABLES.items() if name != "PYTHONPATH"}
                    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}  # which Python will not seek in
                    cls.process = subprocess.Popen(command, env=variables, pass_fds=[theirs.fileno()], **streams)
                cls.libraries = Server(ours)
            return cls.libraries

    @classmethod
    def with_canter(cls):
        with cls.lock:
            if cls.canter is None:
                ours, theirs = connection_pair()
                with theirs:
                    cls.with_libraries().start(["--serve-canter"], {3: theirs.fileno()}, env=START_VARIABLES)
                cls.canter = Server(ours)
            return cls.canter


class ForkedPopen(subprocess.Popen):
    """A Popen of `python -m MODULE`, `python -c CODE` or `python SCRIPT`, which `server` starts."""

    def __init__(self, command, server, start_new_session=False, **options):
        self.server, self.new_session = server, start_new_session
        super().__init__(command, **options)

    def _execute_child(self, command, *arguments):
        cwd, env = arguments[4:6]
        ends = arguments[9:15]  # the reading and the writing end of stdin, stdout and stderr
        files = {number: number if end == -1 else end for number, end in enumerate([ends[0], ends[3], ends[5]])}
        self.pid = self.server.start(command[1:], files, cwd=cwd, env=env, new_session=self.new_session)
        self._child_created = True
        self._close_pipe_fds(*ends)


def fork_workers():
    """Make multiprocessing's `spawn` ask the server for its interpreter. All that it does after that is unchanged."""

    def spawn(program, command, descriptors):
        if not Servers.is_enabled or "--multiprocessing-fork" not in command:
            return cold_spawn(program, command, descriptors)
        files = {number: number for number in (0, 1, 2, *descriptors)}
        return Servers.with_canter().start(command[command.index("-c") :], files, name="worker")

    multiprocessing.util.spawnv_passfds = spawn


def workers_of(pid):
    """The pids of the workers that a process has started, forked or cold, oldest first."""
    children = psutil.Process(pid).children()
    return sorted(each.pid for each in children if each.name() == "worker" or "spawn_main" in " ".join(each.cmdline()))


def connection_pair():
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def prctl(option, value):
    if ctypes.CDLL(None, use_errno=True).prctl(option, value, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl failed")


def preload(modules, variables):
    """Import the modules, and add the variables that they set to `variables`."""
    gc.disable()
    before = set(os.environ)
    for module in modules:
        importlib.import_module(module)
    variables.update({name: os.environ[name] for name in set(os.environ) - before})
    gc.freeze()  # or each collection in a forked process would copy all of the server's memory
    gc.enable()
    assert psutil.Process().num_threads() == 1, "a process with threads cannot be forked safely"


def serve(connection):
    """Fork a process for each request. It returns only in those processes, with their request."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.Signals[each] for each in STOP_SIGNALS])
    prctl(PR_SET_NAME, b"fork server")
    while True:
        message, descriptors, _, _ = socket.recv_fds(connection, LONGEST_REQUEST, MAX_FILES)
        if not message:
            os._exit(0)
        if not (go_between := os.fork()):
            break
        os.waitpid(go_between, 0)
        for descriptor in descriptors:
            os.close(descriptor)

    go_between = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == go_between:
        time.sleep(0.001)
    request = json.loads(message)
    if request["new_session"]:
        os.setsid()
    prctl(PR_SET_NAME, request["name"].encode())
    with connection:
        connection.send(str(os.getpid()).encode())
    renumber(dict(zip(request["numbers"], descriptors, strict=True)))
    return request


def renumber(files):
    import fcntl  # which Windows lacks

    above = max(*files, *files.values()) + 1
    copies = {number: fcntl.fcntl(descriptor, fcntl.F_DUPFD, above) for number, descriptor in files.items()}
    for descriptor in files.values():
        os.close(descriptor)
    for number, copy in copies.items():
        os.dup2(copy, number)
        os.close(copy)


def fork_own_server(request):
    """Give this process a server in its own process group, for its workers. Returns the request to run.

    In this process that is `request`, and in each of its workers it is that worker's request.
    """
    while True:
        ours, theirs = connection_pair()
        if os.fork():
            theirs.close()
            Servers.canter = Server(ours)
            return request
        ours.close()
        with Path(os.devnull).open("r+") as nowhere:
            for number in request["numbers"]:  # a pipe must end with the process that it was meant for
                os.dup2(nowhere.fileno(), number) if number <= 2 else os.close(number)
        request = serve(theirs)


def take_on(request, variables):
    """Set all that a new interpreter would have inherited, or drawn anew."""
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(variables | request["env"])
    sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    importlib.invalidate_caches()
    sys.stdout.reconfigure(line_buffering=sys.stdout.isatty())
    sys.modules["numpy"].random.seed()
    sys.modules["torch"].default_generator.seed()
    for name in STOP_SIGNALS:
        usual = signal.default_int_handler if name == "SIGINT" else signal.SIG_DFL
        signal.signal(signal.Signals[name], signal.SIG_IGN if name in request["ignored"] else usual)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def run_as_python(words):
    sys.modules["__main__"] = main = types.ModuleType("__main__")
    if words[0] == "-c":
        sys.path.insert(0, "")
        sys.argv[:] = ["-c", *words[2:]]
        exec(words[1], vars(main))
    elif words[0] == "-m":
        sys.path.insert(0, str(Path.cwd()))
        sys.argv[:] = ["-m", *words[2:]]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.path.insert(0, str(Path(words[0]).resolve().parent))
        sys.argv[:] = words
        runpy.run_path(words[0], run_name="__main__")


def status_of(words):
    try:
        run_as_python(words)
    except SystemExit as error:
        if isinstance(error.code, int | None):
            return error.code or 0
        print(error.code, file=sys.stderr)
        return 1
    except BaseException:
        sys.excepthook(*sys.exc_info())
        return 1
    return 0


def end_as_python(status):
    """Unloading the modules would take half a second, since it writes to all of the memory that the server shares."""
    threading._shutdown()
    atexit._run_exitfuncs()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError:
        status = 120
    ctypes.CDLL(None).fflush(None)
    os._exit(status)


def main():
    variables = {}
    del sys.path[0]  # this script's folder
    preload(LIBRARIES, variables)
    request = serve(socket.socket(fileno=int(sys.argv[1])))
    if request["words"] == ["--serve-canter"]:
        preload(CANTER, variables)
        shortcuts.take_in_every_process()
        request = fork_own_server(serve(socket.socket(fileno=3)))
        fork_workers()
    take_on(request, variables)
    end_as_python(status_of(request["words"]))


if __name__ == "__main__":
    sys.modules["fork_server"] = sys.modules["__main__"]
    main()
