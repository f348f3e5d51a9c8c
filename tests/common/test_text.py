import math

import pytest

from canter.common.text import show_score


@pytest.mark.parametrize(
    ("score", "spread", "shown"),
    [
        (1234.56, None, "1,234.6"),
        (0, None, "0.0"),
        (0.25, None, "0.25"),
        (-3.21e-5, 4e-6, "-0.000032 +/- 0.000004"),
        (0.5, 1e-17, "0.50 +/- 0.00"),
        (0.04, 12, "0.0 +/- 12.0"),
        (math.nan, None, "nan"),
        (-math.inf, None, "-inf"),
    ],
)
def test_a_small_score_keeps_two_digits(score, spread, shown):
    assert show_score(score, spread=spread) == shown
