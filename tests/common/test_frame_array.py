import copy
import pickle

import numpy as np
import pytest

from canter.common.frame_array import FrameArray, FrameLayout, RecentFrames

ALL = slice(None)
KEYS = [
    -1,
    (2, 1),
    slice(1, 5, 2),
    (ALL, 0),
    ([3, 0, 3], [1, 1, 0]),
    (np.array([3, 0]), np.array([1, 0]), ALL),
    (np.array([[1], [-2]]), np.array([0, 1])),
    (1, 0, -1),
    (1, 0, 2, 3, 1),
    ([4, 1], 0, ALL, [0, 2]),
    (slice(2), ..., 1),
    (..., 0),
    (None, 2),
    (2, None),
    np.arange(12).reshape(6, 2) % 5 == 0,
    np.arange(6) > 3,
    slice(0),
]


@pytest.fixture(params=[(0, 4), (2, 2), (2, 6), (0, 1)], ids=str)
def arrays(request):
    plain = np.random.default_rng(0).random((6, 2, 4, 5, 6), np.float32)
    ours = FrameArray((6, 2), FrameLayout(plain.shape[2:], plain.dtype, *request.param), RecentFrames())
    ours[:] = plain
    return ours, plain


def test_it_is_read_and_written_as_an_array_is(arrays):
    ours, plain = arrays
    for number, key in enumerate(KEYS):
        np.testing.assert_array_equal(ours[key], plain[key], strict=True)
        ours[key] = plain[key] = plain[key] + number
        np.testing.assert_array_equal(ours, plain)
    assert (ours.shape, ours.nbytes, len(ours), ours.mean()) == (plain.shape, plain.nbytes, 6, plain.mean())
    np.testing.assert_array_equal(ours / 2, plain / 2)


def test_a_write_that_would_be_lost_is_refused(arrays):
    ours, _ = arrays
    for write in (lambda: ours[0].fill(1), lambda: ours.fill(1), lambda: np.add(ours, 1, out=ours)):
        with pytest.raises(ValueError, match="read-only"):
            write()


def test_it_is_unpickled_as_a_plain_array_and_copied_as_its_own_kind(arrays):
    ours, plain = arrays
    data, twin = pickle.dumps(ours), copy.deepcopy(ours)
    ours[0] = 0
    assert b"canter" not in data
    assert pickle.loads(data).flags.writeable
    np.testing.assert_array_equal(pickle.loads(data), plain, strict=True)
    np.testing.assert_array_equal(twin, plain)
