import os
import signal
import threading

import nbformat
import own_work
import psutil
import pytest
from harness import wait_until
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

pytestmark = pytest.mark.slow

STATE = """
import matplotlib, optuna, signal, sys, torch
torch.set_num_threads(3)

def state():
    handlers = [signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)]
    libraries = torch.get_num_threads(), matplotlib.get_backend(), optuna.logging.get_verbosity()
    return {*os.environ.items(), os.getcwd(), *enumerate(handlers), sys.excepthook, libraries}

before = state()
"""
SLOW = """
class Slow(Flat):
    def step(self, action):
        if pathlib.Path("dawdle").exists():
            pathlib.Path("dawdling").touch()
            time.sleep(0.5)
        return super().step(action)
"""


def test_a_notebook_tunes_and_compares_what_its_cells_define(tmp_path):
    client = NotebookClient(nbformat.v4.new_notebook(), timeout=600, resources={"metadata": {"path": tmp_path}})

    def run(source):
        client.nb.cells.append(cell := nbformat.v4.new_code_cell(source))
        client.execute_cell(cell, len(client.nb.cells) - 1)
        return cell.outputs

    def value_of(expression):
        return run(f"repr({expression})")[-1].data["text/plain"][1:-1]

    def interrupt():
        wait_until((tmp_path / "dawdling").exists)
        os.killpg(client.km.provisioner.pgid, signal.SIGINT)  # as Jupyter does

    with client.setup_kernel(env=os.environ | {"IPYTHONDIR": str(tmp_path / "ipython")}):
        for source in (own_work.IMPORTS, own_work.ENV, own_work.PARTS, SLOW, STATE):
            run(source)
        assert value_of("compare(n_jobs=2)") == repr(([8.0, 8.0], own_work.ALL_PARTS))
        run(f"model = 'unrelated'\n{own_work.PARTS}")
        assert value_of("compare(n_jobs=2)") == "([8.0, 8.0], [])"
        run(own_work.ENV.replace("PAY = 1.0", "PAY = 3.0"))
        assert value_of("compare(n_jobs=2)") == repr(([24.0, 24.0], own_work.ALL_PARTS))

        call = "study = canter.tune(MyA2C, lambda: Slow(5), space={'gamma': [0.5, 0.9]}, max_total_trials=3, n_jobs=2,"
        call += " n_finalists=0, **SETTINGS)"
        (tmp_path / "dawdle").touch()
        (interrupter := threading.Thread(target=interrupt)).start()
        with pytest.raises(CellExecutionError, match="KeyboardInterrupt"):
            run(call)
        interrupter.join()
        children = psutil.Process(client.km.provisioner.pid).children(recursive=True)
        assert not [each for each in children if "spawn_main" in " ".join(each.cmdline())]
        (tmp_path / "dawdle").unlink()
        run(call)
        assert (
            value_of("(study.name, [row['value'] for row in study.trials])") == "('MyA2C-lambda-1', [60.0, 60.0, 60.0])"
        )

        run("trained = canter.train(MyA2C, lambda: Slow(5), 20, **study.best_settings)")
        assert value_of("canter.evaluate(trained, 2).returns") == "[60.0, 60.0]"
        assert value_of("before ^ state()") == "set()"
