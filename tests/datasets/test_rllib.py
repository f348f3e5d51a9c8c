"""Against the reader and the writer of the real `ray` package."""

from types import SimpleNamespace

import nests
import numpy as np
import pytest
from harness import Payload, load, record_in, small_spec

import canter
from canter.common.spaces import join_columns, leaves_of, nest

rllib = pytest.importorskip("ray.rllib")
from ray.rllib.offline import JsonReader, JsonWriter  # noqa: E402
from ray.rllib.policy.sample_batch import SampleBatch  # noqa: E402
from ray.rllib.utils.spaces.space_utils import flatten_to_single_ndarray, get_base_struct_from_space  # noqa: E402

SPEC = small_spec()


def batches_of(data, observations=None, actions=None, flat=False):
    for index, episode in enumerate(data.episodes()):
        steps = len(episode.rewards)
        last = np.arange(steps) == steps - 1
        yield SampleBatch(
            rewards=episode.rewards,
            obs=nest(observations, [column[:-1] for column in episode.observations]),
            new_obs=nest(observations, [column[1:] for column in episode.observations]),
            actions=join_columns(episode.actions) if flat else nest(actions, episode.actions),
            terminateds=last & episode.terminated,
            truncateds=last & (not episode.terminated),
            eps_id=np.full(steps, 7_000_000_000 + index),
            t=np.arange(steps),
            infos=[{}] * steps,
        )


def write(folder, batches, **options):
    writer = JsonWriter(str(folder), **options)
    for batch in batches:
        writer.write(batch)
    writer.cur_file.close()
    return folder


def nest_spec(actions):
    return small_spec(env="nests:Nest-v0", env_kwargs={"actions": actions})


def test_rllib_reads_what_canter_records(tmp_path):
    data = load(SPEC, record_in(tmp_path, SPEC, episodes=20))
    theirs = list(JsonReader(str(tmp_path)).read_all_files())
    assert set(data.terminated) == {False, True}
    for read, expected in zip(theirs, batches_of(data), strict=True):
        assert read.count == expected.count
        for name in ("obs", "new_obs", "actions", "rewards", "terminateds", "truncateds", "t"):
            np.testing.assert_array_equal(read[name].astype(expected[name].dtype), expected[name])
    assert len({batch["eps_id"][0] for batch in theirs}) == 20
    assert JsonReader(str(tmp_path)).next().count in data.lengths


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("actions", ["dict", "tuple", "choices", "whole"])
def test_nested_actions_go_both_ways(actions, flat, tmp_path):
    spec, space = nest_spec(actions), nests.SPACES[actions]()
    data, reader = load(spec, record_in(tmp_path / "ours", spec, flat=flat)), JsonReader(str(tmp_path / "ours"))
    # RLlib asks its policy for the layout.
    config, struct = {"_disable_action_flattening": not flat}, get_base_struct_from_space(space)
    policy = SimpleNamespace(view_requirements={}, config=config, action_space_struct=struct)
    reader.ioctx = SimpleNamespace(worker=SimpleNamespace(policy_map={"only": policy}), config={})
    for line, episode in zip(reader._try_open_file(reader.files[0]), data.episodes(), strict=True):
        read = reader._from_json(line)["actions"]
        if flat and len(episode.actions) > 1:
            first = nest(space, [column[0] for column in episode.actions])
            np.testing.assert_allclose(read[0], flatten_to_single_ndarray(first), atol=1e-6)
        else:
            for leaf, column in zip(leaves_of(space), episode.actions, strict=True):
                np.testing.assert_allclose(leaf.of(read), column, atol=1e-6)
    theirs = write(tmp_path / "theirs", batches_of(data, None, space, flat), compress_columns=["obs", "actions"])
    np.testing.assert_equal(vars(load(spec, theirs)), vars(data))


@pytest.mark.parametrize("packed", [[], ["obs", "new_obs"], ["obs", "new_obs", "actions", "rewards", "infos"]])
@pytest.mark.parametrize("is_multi_agent", [False, True])
def test_canter_reads_what_rllib_writes_with_episodes_over_lines_and_files(packed, is_multi_agent, tmp_path):
    data = load(SPEC, record_in(tmp_path / "ours", SPEC, episodes=20))
    whole = rllib.policy.sample_batch.concat_samples(list(batches_of(data)))
    pieces = [whole[start : start + 4] for start in range(0, whole.count, 4)]
    pieces = [piece.as_multi_agent() for piece in pieces] if is_multi_agent else pieces
    theirs, notes = write(tmp_path / "theirs", pieces, compress_columns=packed, max_file_size=1), []
    assert len(list(theirs.iterdir())) > 10  # so that _10 must come after _9
    np.testing.assert_equal(vars(load(SPEC, theirs, notes=notes, actions_normalized=False)), vars(data))
    assert notes == []


def test_a_packed_column_cannot_run_code(tmp_path):
    (batch,) = batches_of(load(SPEC, record_in(tmp_path / "ours", SPEC, episodes=1)))
    batch["obs"] = np.array([Payload(tmp_path / "marker")] * batch.count)
    with pytest.raises(canter.CanterError, match=r"line 1: obs is "):
        load(SPEC, write(tmp_path / "theirs", [batch]))
    assert not (tmp_path / "marker").exists()
