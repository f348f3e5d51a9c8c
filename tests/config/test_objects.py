"""Objects that no other process can import are named, fingerprinted, and sent along with a pickled spec."""

import functools
import pickle
import threading

import numpy as np
import pytest
from harness import python, small_spec

from canter import CanterError
from canter.config.fingerprints import fingerprint
from canter.config.objects import MissingObjectError, find_object, is_local, label_of, name_for

NOTEBOOK = """
import math
SCALE = 2
def helper(x): return math.cos(x) * SCALE
class Mine(dict):
    size = 3
    def act(self, x=1): return [helper(x) for _ in range(self.size)] + [super().keys()]
    @property
    def area(self): return 4
"""


def defined(source, file="cell"):
    names = {"__name__": "__main__"}
    exec(compile(source, file, "exec"), names)
    return names["Mine"]


def test_what_can_be_imported_is_named_by_its_path():
    assert name_for(small_spec) == "harness:small_spec"
    assert not is_local("harness:small_spec")


@pytest.mark.parametrize(
    ("value", "label"),
    [(lambda: 1, "lambda"), (functools.partial(small_spec, {}), "small_spec"), (np.ones(2), "ndarray")],
)
def test_anything_else_is_held_under_a_name(value, label):
    name = name_for(value)
    assert is_local(name)
    assert label_of(name) == label
    assert find_object(name) is value


def test_closures_over_other_values_get_other_names():
    def closure(value):
        return lambda: value

    one, two = name_for(closure(1)), name_for(closure(2))
    assert [find_object(one)(), find_object(two)()] == [1, 2]


def test_a_missing_object_is_named():
    with pytest.raises(MissingObjectError, match="Absent was given in a script"):
        find_object("__main__:Absent")


def test_a_fingerprint_ignores_where_the_code_stands():
    moved = defined("\n\n# a comment\nUNUSED = 5" + NOTEBOOK, "another cell")
    assert fingerprint(moved) == fingerprint(defined(NOTEBOOK))
    assert "math" in fingerprint(moved).modules


@pytest.mark.parametrize(
    "edit", [("= 2", "= 3"), ("cos", "sin"), ("size = 3", "size = 4"), ("x=1", "x=2"), ("n 4", "n 5"), ("dict", "list")]
)
def test_a_fingerprint_follows_all_that_the_object_uses(edit):
    assert fingerprint(defined(NOTEBOOK.replace(*edit))).digest != fingerprint(defined(NOTEBOOK)).digest


def test_objects_that_cannot_be_read_never_share_a_fingerprint():
    locks = [threading.Lock(), threading.Lock()]
    assert fingerprint(locks[0]) == fingerprint(locks[0]) != fingerprint(locks[1])


def test_a_pickled_spec_takes_its_objects_to_another_process(tmp_path):
    name = name_for(original := lambda progress: progress * 7)
    (tmp_path / "spec").write_bytes(pickle.dumps(small_spec({"rate": name})))
    program = (
        "import pickle; from canter.config.objects import find_object;"
        "print(find_object(pickle.load(open('spec', 'rb')).hyperparams['rate'])(3))"
    )
    assert python("-c", program, cwd=tmp_path).stdout == "21\n"
    pickle.loads((tmp_path / "spec").read_bytes())
    assert find_object(name) is original


def test_an_object_that_cannot_be_sent_is_named():
    lock = threading.Lock()
    with pytest.raises(CanterError, match="cannot send lambda to a worker process"):
        pickle.dumps(small_spec({"rate": name_for(lambda: lock)}))
