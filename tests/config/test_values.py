import operator
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from canter import CanterError
from canter.config.values import assign, parse_assignments, parse_value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("-.5", -0.5),
        ("1_000", 1000),
        ("010", 10),
        ("True", True),
        ("false", False),
        ("None", None),
        ("uneven", "uneven"),
        ("lin_1e-3", "lin_1e-3"),
        ("a/b c.txt", "a/b c.txt"),
        ("'12'", "12"),
        ("[1, episode]", [1, "episode"]),
        ("(1, 'episode')", (1, "episode")),
        ("{1: (2,), 3: {4}}", {1: (2,), 3: {4}}),
        ("float('-inf')", -float("inf")),
        ("np.uint8(3)", np.uint8(3)),
        ("Path('a/b')", Path("a/b")),
        ("2020-01-01", "2020-01-01"),
        ("data.csv", "data.csv"),
        ("{norm_obs: true, 'clip_obs': 5}", {"norm_obs": True, "clip_obs": 5}),
        (
            "dict(log_std_init=-2, net_arch=dict(pi=[], qf=[4,]),\n activation_fn=nn.ReLU)",
            {"log_std_init": -2, "net_arch": {"pi": [], "qf": [4]}, "activation_fn": "nn.ReLU"},
        ),
    ],
)
def test_values_as_people_type_them(text, value):
    assert parse_value(text) == value
    assert type(parse_value(text)) is type(value)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    )
)
def test_plain_data_is_read_back_from_its_repr(value):
    assert parse_value(repr(value)) == value


@pytest.mark.parametrize(
    "text",
    [
        "[print(1)]",
        "[a + 1]",
        "dict(**a)",
        "[a().b]",
        "[x for x in y]",
        "dict(a=1",
        "{a: 1, a: 2}",
        "[1 << 3]",
        "f(1)",
    ],
)
def test_code_is_refused(text):
    with pytest.raises(CanterError):
        parse_value(text)


def test_assignments_take_a_colon_or_an_equals_sign():
    words = ["a:1", "b=x:y", "c.d:dict(e=2)", "f: 3"]
    assert parse_assignments(words) == {"a": 1, "b": "x:y", "c.d": {"e": 2}, "f": 3}
    with pytest.raises(CanterError, match="name:value"):
        parse_assignments(["gamma"])


def test_a_dotted_name_keeps_the_rest_of_a_mapping_and_the_original():
    settings = {"a": {"b": 1, "c": 2}}
    assert assign(settings, {"a.b": 5, "d.e": 6}) == {"a": {"b": 5, "c": 2}, "d": {"e": 6}}
    assert settings == {"a": {"b": 1, "c": 2}}


@given(st.text() | st.text("dict()[]{}=,:'\"-+._e1 \\\0"))
def test_any_text_is_a_value_or_a_clear_error(text):
    try:
        value = parse_value(text)
    except CanterError as error:
        value = str(error)
    assert isinstance(value, None | bool | int | float | str | list | tuple | set | dict)


@pytest.mark.parametrize(
    "text", ["[" * 100 + "]" * 100, "[" * 10**5, "[" + "-" * 10**5 + "1]", "[a" + ".b" * 10**5 + "]"]
)
def test_nesting_has_a_limit(text):
    with pytest.raises(CanterError, match="nested"):
        parse_value(text)


KEYS = st.sampled_from("abc")
TREES = st.recursive(st.booleans(), lambda inner: st.dictionaries(KEYS, inner, min_size=1), max_leaves=8)


def leaves(tree, path=()):
    if not isinstance(tree, dict):
        return {path: tree}
    return {where: leaf for key, part in tree.items() for where, leaf in leaves(part, (*path, key)).items()}


@given(st.dictionaries(KEYS, TREES), st.lists(st.tuples(st.lists(KEYS, min_size=1, max_size=3), TREES), max_size=4))
def test_a_merge_sets_what_it_names_and_keeps_all_else(settings, assignments):
    for path, value in assignments:
        before = leaves(settings)
        merged = assign(settings, {".".join(path): value})
        kept = {where: leaf for where, leaf in before.items() if any(map(operator.ne, where, path))}
        assert leaves(merged) == kept | leaves(value, tuple(path))
        assert leaves(settings) == before
        settings = merged
