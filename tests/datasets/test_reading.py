import codecs
import json
import zipfile

import numpy as np
import pytest
from harness import ROOT, load, record_in, small_spec

import canter

SPEC = small_spec()  # its actions lie from -1 to 3, and its time limit is 10


def line(steps=3, start=0, episode=0, **changes):
    """As another program would write it."""
    times = list(range(start, start + steps))
    columns = {
        "type": "SampleBatch",
        "obs": [[time, episode] for time in times],
        "new_obs": [[time + 1, episode] for time in times],
        "actions": [[3.0]] * steps,
        "rewards": [1.0] * steps,
        "terminateds": [False] * (steps - 1) + [True],
        "eps_id": [episode] * steps,
        "t": times,
    }
    return json.dumps({name: value for name, value in (columns | changes).items() if value is not None})


@pytest.fixture
def read(tmp_path):
    def load_lines(*lines, spec=SPEC, **options):
        (tmp_path / "a.json").write_text("\n".join(lines) + "\n")
        return load(spec, tmp_path, **options)

    return load_lines


def test_the_first_format_still_opens():
    data = load(small_spec(env="CartPole-v1"), ROOT / "tests/fixtures/dataset-1")
    assert (data.lengths.tolist(), data.terminated.tolist(), data.observations[0].shape) == (
        [13, 24],
        [True, True],
        (39, 4),
    )


def test_interleaved_episodes_are_joined_and_an_unfinished_one_counts_as_truncated(read):
    going_on, notes = {"terminateds": [False] * 3}, []
    data = read(line(**going_on), line(episode=1, **going_on), line(2, start=3), notes=notes)
    assert (data.lengths.tolist(), data.terminated.tolist()) == ([5, 3], [True, False])
    assert data.observations[0][:, 0].tolist() == [0, 1, 2, 3, 4, 5, 0, 1, 2, 3]
    assert notes == ["Episodes whose end is not in the data, and which count as truncated: 1."]


def test_a_reused_id_does_not_join_two_episodes(read):
    assert read(line(terminateds=[False] * 3), line()).lengths.tolist() == [3, 3]


def test_old_dones_are_truncations_at_the_time_limit_or_where_the_info_says_so(read):
    def old(steps, **changes):
        return line(steps, terminateds=None, dones=[False] * (steps - 1) + [True], **changes)

    data = read(old(3), old(10), old(2, infos=[{}, {"TimeLimit.truncated": True}]))
    assert data.terminated.tolist() == [True, False, False]


def test_normalized_actions_are_scaled_only_in_files_that_state_no_units(read, tmp_path):
    scaled = line(actions=[-1, 0, 1.5])
    assert read(scaled, actions_normalized=True).actions[0].ravel().tolist() == [-1, 1, 3]
    assert read(line(actions=[-1, 0, 1]), actions_normalized=False).actions[0].ravel().tolist() == [-1, 0, 1]
    ours = record_in(tmp_path / "ours", SPEC)
    np.testing.assert_equal(load(SPEC, ours, actions_normalized=True).actions, load(SPEC, ours).actions)


@pytest.mark.parametrize("actions", [[-1, 0, 1], [0.2, 1.2, -0.7], [2.9, 2.5, 2.0]])
def test_actions_of_unknown_units_need_a_flag(read, cli, actions):
    with pytest.raises(canter.CanterError, match=r"a\.json does not say .* --no-actions-normalized"):
        read(line(actions=actions))
    words = ["dataset", "a.json", "--env", "toys:Aim-v0"]
    assert [cli(*words, *flag)[0] for flag in ([], ["--no-actions-normalized"], ["--actions-normalized"])] == [2, 0, 0]


def test_a_run_that_began_on_actions_of_unknown_units_resumes(tmp_path, monkeypatch):
    (tmp_path / "a.json").write_text(line(actions=[0.2, 1.2, -0.7]))
    options = {"dataset": tmp_path / "a.json", "log_folder": tmp_path / "logs", "eval_episodes": 1}
    with monkeypatch.context() as as_the_first_release:
        as_the_first_release.setattr("canter.datasets.checks.prove_env_units", lambda *_: True)
        run = canter.train("bc", "toys:Aim-v0", 2, **options)
    assert canter.resume(run.path, 4).status == "finished"
    with pytest.raises(canter.CanterError, match="does not say"):
        canter.train("bc", "toys:Aim-v0", 2, **options)


def test_one_file_does_not_prove_the_units_of_another(read, tmp_path):
    (tmp_path / "b.json").write_text(line(actions=[0.2, 1.2, -0.7]))
    with pytest.raises(canter.CanterError, match=r"b\.json does not say"):
        read(line(actions=[0.2, 3, -0.7]))


def test_one_hot_observations_are_read_as_their_choices(read):
    eye = np.eye(16).tolist()
    data = read(
        line(2, obs=[eye[0], eye[4]], new_obs=[eye[4], eye[5]], actions=[1, 2]), spec=small_spec(env="FrozenLake-v1")
    )
    assert data.observations[0].tolist() == [0, 4, 5]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (line()[:-20], "is not valid JSON"),
        ("[1, 2]", "not a sample batch"),
        (line(type=None), "not a sample batch"),
        (line(new_obs=None), "no column 'new_obs'"),
        (line(terminateds=None), "no column 'terminateds'"),
        (line(terminateds=[0, 0, 2]), "only true and false"),
        (line(rewards=1.0), "rewards should be a list"),
        (line(rewards=[1, None, 1]), "rewards lacks a value at step 1"),
        (line(rewards=[1, "one", 1]), "rewards holds something other than numbers"),
        (line(rewards=[1, float("nan"), 1]), "rewards holds nan at step 1"),
        (line(actions=[[2], [2]]), "actions has 2 rows, and there are 3 steps"),
        (line(actions=[[2], [2], [4]]), "actions holds 4 at step 2, which is outside the env's Box"),
        (line(obs=[[0, 0], [1], [2, 0]]), "the rows of obs differ in length"),
        (line(obs=[[0, 0, 0]] * 3), r"has the shape \(3,\), and the env's has \(2,\)"),
        (line(obs="words"), "obs is text, and no packed column"),
        (line(infos=[{"canter": {"format_version": 99}}, {}, {}]), "format version 99"),
        (json.dumps({"type": "MultiAgentBatch", "policy_batches": {"a": {}, "b": {}}}), "several policies"),
    ],
    ids=lambda value: value[:25],
)
def test_a_bad_line_is_named(read, bad, message):
    with pytest.raises(canter.CanterError, match=rf"a\.json, line 3\b.*{message}"):
        read(line(), "", bad, line())


@pytest.mark.parametrize("action", [-1, 3, 0.5])
def test_a_choice_that_the_env_lacks_is_refused(read, action):
    seen = {"obs": [[0, 0, 1]], "new_obs": [[0, 0, 1]]}
    with pytest.raises(canter.CanterError, match="outside the env's Discrete"):
        read(line(1, actions=[action], **seen), spec=small_spec(env="toys:Pick-v0"))


def test_files_as_people_save_and_send_them(tmp_path):
    (source,) = record_in(tmp_path / "plain", SPEC).iterdir()
    expected, text = vars(load(SPEC, source)), source.read_bytes()
    (odd := tmp_path / "odd [1]").mkdir()
    (odd / "DATA.JSONL").write_bytes(codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n\r\n").rstrip())
    (odd / "._DATA.JSONL").write_bytes(b"\0\5\26\7")
    (odd / "README.md").write_text("hello")
    with zipfile.ZipFile(tmp_path / "sent.zip", "w") as archive:
        archive.writestr("data/a.json", text)
        archive.writestr("__MACOSX/data/._a.json", b"\0\5\26\7")
    for names in ([odd], [tmp_path / "sent.zip"], [tmp_path / "pl*" / "*.json"], [source, source.parent]):
        np.testing.assert_equal(vars(load(SPEC, *names)), expected)


def test_data_from_other_settings_says_so(tmp_path):
    notes, other = [], small_spec(env_kwargs={"offset": 3})
    load(SPEC, record_in(tmp_path / "shifted", other), notes=notes)
    assert notes[0].endswith('was recorded with env_kwargs {"offset": 3} (here null).')
    twenty = record_in(
        tmp_path / "twenty", small_spec(env="SensorTasking-v0", env_kwargs={"rso_count": 20}), "greedy", 1
    )
    with pytest.raises(canter.CanterError, match=r'It was recorded with env_kwargs \{"rso_count": 20\}'):
        load(small_spec(env="SensorTasking-v0"), twenty)


def test_an_empty_dataset_is_refused(tmp_path):
    with pytest.raises(canter.CanterError, match=r"holds no \.json"):
        load(SPEC, tmp_path)
    (tmp_path / "a.json").touch()
    with pytest.raises(canter.CanterError, match="holds no steps"):
        load(SPEC, tmp_path)
