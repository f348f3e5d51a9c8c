import pickle

import numpy as np
import pytest
import torch
from harness import plain_python, replace_member, small_spec, train_in
from toys import Call

import canter
from canter.algos.build.model import build_model
from canter.common.errors import DamagedFileError, SettingError
from canter.common.frame_array import FrameArray
from canter.runs.buffer_file import estimated_file_size, read_buffer, write_buffer
from canter.runs.replay_buffer import restore_replay_buffer, write_replay_buffer
from canter.vec_env.training_envs import make_training_envs

CASES = {
    "stacked": ("grey", {}, {"frame_stack": 4}),
    "several envs in colour": ("rgb", {}, {"frame_stack": 2, "n_envs": 3}),
    "not stacked": ("rgb", {}, {}),
    "n steps": ("grey", {"n_steps": 3}, {"frame_stack": 4, "n_envs": 2}),
    "dict": ("dict", {}, {"frame_stack": 3, "policy": "MultiInputPolicy"}),
    "depth": ("depth", {}, {"frame_stack": 3}),
    "depth without channels": ("flat depth", {}, {"frame_stack": 2}),
    "prioritized": ("grey", {}, {"frame_stack": 4, "prioritized_replay": True}),
}


def spec_of(kind="grey", hyperparams=None, **fields):
    fields = {"algo": "dqn", "env": "frame_envs:Frames-v0", "vec_env": "dummy", "device": "cpu"} | fields
    return small_spec({"buffer_size": 60, "batch_size": 4} | (hyperparams or {}), env_kwargs={"kind": kind}, **fields)


def filled(spec, is_shared, steps=150):
    with pytest.MonkeyPatch.context() as patch:
        if not is_shared:
            patch.setattr("canter.algos.build.model.shares_frames", lambda *_: False)
        model = build_model(spec, make_training_envs(spec, spec.n_envs), has_callbacks=False)
    model.learning_starts = steps + 100
    return model.learn(steps).replay_buffer


def images_of(buffer):
    columns = buffer.observations, buffer.next_observations
    return [column["camera"] if isinstance(column, dict) else column for column in columns]


def stored_bytes(buffer):
    return sum({id(frame): len(frame) for column in images_of(buffer) for frame in column.frames.flat}.values())


def assert_same_samples(ours, stock):
    def sample(buffer):
        np.random.seed(0)
        return [part for part in buffer.sample(300) if part is not None]

    torch.testing.assert_close(sample(ours), sample(stock), rtol=0, atol=0)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("steps", [24, 150], ids=["partly filled", "wrapped around"])
def test_it_samples_what_sb3s_buffer_does_also_through_each_file(case, steps, tmp_path):
    kind, hyperparams, fields = CASES[case]
    spec = spec_of(kind, hyperparams, **fields)
    ours, stock = filled(spec, True, steps), filled(spec, False, steps)
    assert type(ours) is type(stock)
    assert steps < 100 or 0 < stock.timeouts.sum() < stock.dones.sum()
    assert_same_samples(ours, stock)
    one_frame_a_step = min(steps, 60) * images_of(stock)[0][0, 0].nbytes / (spec.frame_stack or 1)
    assert stored_bytes(ours) < 1.6 * one_frame_a_step  # these short episodes each add a first and a blank frame
    for write, read in ((write_buffer, read_buffer), (write_replay_buffer, restore_replay_buffer)):
        for source, is_shared in ((ours, True), (ours, False), (stock, True)):
            write(tmp_path / "buffer", source)
            read(tmp_path / "buffer", target := filled(spec, is_shared, 0))
            assert_same_samples(target, stock)
            assert isinstance(images_of(target)[0], FrameArray) == is_shared
            assert not is_shared or stored_bytes(target) < 1.6 * one_frame_a_step


def test_stacks_that_do_not_overlap_are_stored_whole():
    buffer = filled(spec_of(frame_stack=4), True, 0)
    stacks = np.random.default_rng(0).integers(256, size=(20, 1, 4, 36, 40), dtype=np.uint8)
    stacks[1, 0, :3] = stacks[0, 0, 1:]
    stacks[1, 0, 1, 5, 5] += 1
    for before, after in zip(stacks[::2], stacks[1::2], strict=True):
        buffer.add(before, after, np.zeros(1), np.zeros(1), np.zeros(1), [{}])
    np.testing.assert_array_equal(buffer.observations[:10], stacks[::2])
    np.testing.assert_array_equal(buffer.next_observations[:10], stacks[1::2])


def test_a_run_resumes_goes_on_and_opens_in_plain_sb3(tmp_path):
    options = {"seed": 0, "eval_episodes": 0, "log_folder": tmp_path, "buffer_size": 200, "learning_starts": 40}
    seen = []
    look = Call(lambda call: seen.append(call.model.replay_buffer.observations[:40].copy()) if call.n_calls == 1 else 0)
    run = canter.train("dqn", "frame_envs:Frames-v0", n_timesteps=48, frame_stack=4, save_replay_buffer=True, **options)
    stored = pickle.loads((run.path / "replay_buffer.pkl").read_bytes())
    assert (run.path / "replay_buffer.pkl").stat().st_size < stored.observations.nbytes / 4
    code = (
        f"from stable_baselines3 import DQN; import sys; model = DQN.load('{run.path}/Frames-v0.zip');"
        f"model.load_replay_buffer('{run.path}/replay_buffer.pkl');"
        "print(model.buffer_size, model.replay_buffer.sample(2).observations.shape, 'canter' in sys.modules)"
    )
    assert plain_python("-c", code).stdout == "200 torch.Size([2, 4, 36, 40]) False\n"
    canter.train("dqn", "frame_envs:Frames-v0", n_timesteps=4, trained_agent=run.path, callback=look, **options)
    np.testing.assert_array_equal(seen[0], stored.observations[:40])
    assert canter.resume(run.path, 56).status == "finished"
    later = pickle.loads((run.path / "replay_buffer.pkl").read_bytes())
    assert later.pos == 56
    np.testing.assert_array_equal(later.next_observations[:48], stored.next_observations[:48])


def test_a_buffer_class_that_is_named_keeps_its_plain_arrays():
    spec = spec_of(hyperparams={"replay_buffer_class": "stable_baselines3.common.buffers.ReplayBuffer"})
    assert type(filled(spec, True, 0).observations) is np.ndarray


def test_the_memory_check_counts_each_frame_once(monkeypatch, tmp_path):
    monkeypatch.setattr("canter.algos.buffers.memory.usable_memory", lambda: 2 * 10**7)
    assert filled(spec_of(hyperparams={"buffer_size": 10_000}, frame_stack=4), True, 0).buffer_size == 10_000
    with pytest.raises(SettingError, match="20,000 transitions need 29,120,000 bytes"):
        train_in(tmp_path, spec_of(hyperparams={"buffer_size": 20_000}, frame_stack=4))


def test_a_file_with_frames_missing_is_damaged(tmp_path):
    spec, path = spec_of(frame_stack=4), tmp_path / "buffer.npz"
    write_buffer(path, buffer := filled(spec, True))
    assert estimated_file_size(buffer) == pytest.approx(path.stat().st_size, rel=0.1)
    replace_member(path, "frames/content.bin", b"short")
    with pytest.raises(DamagedFileError, match="its frames are incomplete"):
        read_buffer(path, filled(spec, True, 0))
