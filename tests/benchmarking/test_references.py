import gymnasium as gym
import pydantic
import pytest

from canter.benchmarking.references import SHIPPED, References, read_references, resolve_references
from canter.common.errors import CanterError
from canter.config.yaml_file import read_yaml

TYPE = pydantic.TypeAdapter(References)
PONG = (-20.7, 14.6)


def resolved(given, envs, measure="return"):
    stored = TYPE.dump_json(TYPE.validate_python(given))  # as benchmark.json keeps them
    return resolve_references(TYPE.validate_json(stored), envs, measure)


def test_references_are_mappings_pairs_and_shipped_sets_and_the_later_win():
    assert resolved({"A-v0": [-1, "1e3"], "B-v0": {"low": 0, "high": 2}, "C": [0, 1]}, ["A-v0", "B-v0"]) == {
        "A-v0": (-1, 1000),
        "B-v0": (0, 2),
    }
    envs = ["ALE/Pong-v5", "Pong-v4"]
    assert resolved("atari", envs) == dict.fromkeys(envs, PONG)
    assert resolved(["atari", {"Pong-v4": [-21, 21]}], envs) == {"ALE/Pong-v5": PONG, "Pong-v4": (-21, 21)}
    assert resolved(None, envs) == resolved({}, envs) == {}


def test_an_envs_module_may_be_given_on_either_side():
    assert resolved({"puck:Puck-v0": [0, 1]}, ["Puck-v0"]) == {"Puck-v0": (0, 1)}
    assert resolved({"Puck-v0": [0, 1]}, ["puck:Puck-v0"]) == {"puck:Puck-v0": (0, 1)}
    assert resolved("atari", ["ale_py:ALE/Pong-v5"]) == {"ale_py:ALE/Pong-v5": PONG}


def test_every_id_of_ataris_57_games_finds_its_own_game():
    pytest.importorskip("ale_py")
    games = {name.lower(): tuple(pair) for name, pair in read_yaml(SHIPPED / "atari.yml").items()}
    specs = [spec for spec in gym.registry.values() if str(spec.entry_point).startswith("ale_py")]
    ids = {spec.id: spec.kwargs["game"].replace("_", "") for spec in specs}
    expected = {env: games[game] for env, game in ids.items() if game in games}
    assert len(set(expected.values())) == 57
    assert resolved("atari", expected) == expected
    for env in ids.keys() - expected.keys():
        with pytest.raises(CanterError, match="has none"):
            resolved("atari", [env])


def test_the_atari_scores_add_up_to_those_of_the_published_table():
    random, human = zip(*read_yaml(SHIPPED / "atari.yml").values(), strict=True)
    assert (sum(random), sum(human)) == pytest.approx((50864.9, 606494.2), abs=0.01)


@pytest.mark.parametrize(
    ("given", "envs", "measure", "message"),
    [
        ("atari", ["Pong-v4", "CartPole-v1"], "return", "CartPole-v1 has none"),
        ("atari", ["Mine/Pong-v0"], "return", "Mine/Pong-v0 has none"),
        ({"cart:make_env": [0, 1]}, ["puck:make_env"], "return", "puck:make_env has none"),
        ("atari", ["Pong-v4"], "steps", "are returns, and the score is 'steps'"),
        ({"A": [20, 200]}, ["A"], "steps", "low is the larger number"),
        ({"A": [200, 20]}, ["A"], "return", "A has low 200 and high 20"),
        ({"A": [0, 100]}, ["A"], "success", "between 0 and 1"),
    ],
)
def test_references_that_do_not_fit_the_comparison_are_refused(given, envs, measure, message):
    with pytest.raises(CanterError, match=message):
        resolved(given, envs, measure)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A-v0: [1, 1]", "for A-v0, low and high are both 1"),
        ("A-v0: [1, 2, 3]", "for A-v0, write {low"),
        ("A-v0: {low: 1}", "for A-v0, high: field required"),
        ("A-v0: [0, .inf]", "for A-v0, high: input should be a finite number"),
        ("A-v0: [no, 1]", "for A-v0, low: input should be a"),
        ("[0, 1]", "ENV: .LOW, HIGH. for each env"),
        ("atary", "no set of references called 'atary'. Canter has atari"),
        ("", "holds no references"),
        ("algos: [ppo]", "holds no references"),
    ],
)
def test_a_bad_file_is_refused_in_one_line(text, message, tmp_path):
    (path := tmp_path / "mine.yml").write_text(text)
    with pytest.raises(CanterError, match=f"^[^\n]*mine.yml[^\n]*{message}[^\n]*$"):
        read_references(path)


def test_the_flag_takes_a_name_a_file_or_a_suite(tmp_path):
    (tmp_path / "mine.yml").write_text("A: [0, 2]")
    (tmp_path / "suite.yml").write_text("algos: [ppo]\nreferences: {A: [0, 2]}")
    assert read_references("atari") == ["atari"]
    for name in ("mine.yml", "suite.yml"):
        assert resolve_references(read_references(tmp_path / name), ["A"], "return") == {"A": (0, 2)}
