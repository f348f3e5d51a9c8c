import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from canter import CanterError
from canter.config.request import Request
from canter.config.values import as_computed_number, parse_value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2**18", 262144),
        ("1/4", 0.25),
        ("3*1e-4", 3 * 1e-4),
        ("-2**2", -4),
        ("2*10**5", 200000),
        ("10**-3", 0.001),
        ("(1 + 2) * 3 // 2", 4),
        ("int(1e6)", 1000000),
        ("np.pi/2", np.pi / 2),
        ("-np.log(2)", -0.6931471805599453),
        ("[64] * 2", [64, 64]),
        ("2*[64]", [64, 64]),
        ("[400] + [300]*2", [400, 300, 300]),
        ("(1,) * 2", (1, 1)),
        ("dict(net_arch=dict(pi=[64] * 2, qf=[2**8]))", {"net_arch": {"pi": [64, 64], "qf": [256]}}),
        ("0.5*np.ones(2)", np.array([0.5, 0.5])),
        ("np.zeros((1, 2), dtype=np.float32) + 1", np.ones((1, 2), np.float32)),
        ("np.array([1, 2]) / np.full(2, 4)", np.array([0.25, 0.5])),
    ],
)
def test_arithmetic_gives_what_python_gives(text, value):
    assert repr(parse_value(text)) == repr(value)


@pytest.mark.parametrize(
    "text", ["1-2", "2020-10-10", "10/12/2020", "1.2.3", "*.e", "*", "data/*", "1*x", "3x3", "e*2", "1+", "np.txt/a"]
)
def test_what_may_be_a_name_stays_text(text):
    assert parse_value(text) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9**9**9", "too large"),
        ("9.0**9**9", "too large"),
        ("2**1000*2**1000", "too large"),
        ("1e308*10", "too large"),
        ("[1]*10**12", "limit"),
        ("[[1]*1000]*1000", "limit"),
        ("[[]]*10**12", "limit"),
        ("[['']*60000]*60000", "limit"),
        (f"['{'x' * 1000}']*1000", "limit"),
        ("[" + "[1]*60000," * 2 + "]", "limit"),
        ("[NormalActionNoise(np.ones(10**4), 1)]*100", "limit"),
        ("np.ones(10**12)", "limit"),
        ("np.ones((1000, 1)) * np.ones(1000)", "limit"),
        (f"np.array([1]*1000 + ['{'x' * 1000}'])", "limit"),
        ("['x'*10**12]", "takes numbers"),
        ("[True*2]", "takes numbers"),
        ("[2020-10-10]", "put text in quotes"),
        ("1/0", "by zero"),
        ("np.ones(2)/0", "by zero"),
        ("(-1)**0.5", "not a real number"),
        ("np.load('a.npy')", "cannot read"),
        ("[__import__('os')]", "cannot read"),
        ("[lambda: 1]", "cannot read"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_too_large_or_is_not_arithmetic_is_refused(text, message):
    with pytest.raises(CanterError, match=message):
        parse_value(text)


@given(st.lists(st.sampled_from([*"0129.+-*/()[], ", "**", "e", "np.ones(", "np.pi", "np.sqrt(", "int("])).map("".join))
def test_any_arithmetic_is_a_value_or_a_clear_error(text):
    for read in (parse_value, as_computed_number):
        try:
            assert read(text) is not None
        except CanterError as error:
            assert "\n" not in str(error)  # noqa: PT017


def test_a_config_with_arithmetic_equals_one_with_its_results(tmp_path):
    def spec_of(text):
        (tmp_path / "a.yml").write_text(text)
        return Request("td3", "Pendulum-v1", tmp_path / "a.yml").spec(0)

    computed = """
        n_timesteps: 2*1e4
        noise_std: 1/8
        gamma: 1 - 0.25
        buffer_size: 2**10
        learning_rate: linear_schedule(2 * 5e-4)
        policy_kwargs: {net_arch: {pi: "[64] * 2", qf: [2**5]}}
    """
    plain = """
        n_timesteps: 20000
        noise_std: 0.125
        gamma: 0.75
        buffer_size: 1024
        learning_rate: lin_0.001
        policy_kwargs: {net_arch: {pi: [64, 64], qf: [32]}}
    """
    assert spec_of(computed) == spec_of(plain)
    with pytest.raises(CanterError, match="Put the arithmetic on line 3 in quotes"):
        spec_of("n_timesteps: 1\npolicy_kwargs:\n  net_arch: [64] * 2\n")
