import own_work
import pytest
from harness import python

pytestmark = pytest.mark.cluster

CALLS = """
import signal, sys, torch
state = lambda: (dict(os.environ), sys.excepthook, signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT))
before = state()
results = compare(ray="local", n_jobs=1, seeds=1, envs=["Flat-v0", Flat(3.0)])
PAY = 2.0
space = {"learning_rate": [schedule, lambda progress: 1e-4]}
search = dict(space=space, n_trials=2, n_finalists=0, ray="local", n_jobs=1)
study = canter.tune(MyA2C, lambda: gym.make("Flat-v0"), **search, **SETTINGS)
print(results, [row["value"] for row in study.trials], noted(), state() == before)
"""


def test_a_scripts_objects_and_ids_reach_ray(tmp_path):
    (tmp_path / "script.py").write_text(own_work.IMPORTS + own_work.ENV + own_work.PARTS + CALLS)
    last_line = python("script.py", cwd=tmp_path).stdout.splitlines()[-1]
    assert last_line == f"{[8.0, 12.0], own_work.ALL_PARTS} [16.0, 16.0] {own_work.ALL_PARTS} True"
