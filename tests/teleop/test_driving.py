"""`canter teleop`, in the real window."""

from pathlib import Path

import numpy as np
import pygame
import pytest
from harness import load, small_spec, train_in
from lanes import Lane, write_encoder
from windows import post, press, release, tap, until

import canter
from canter.runs.frames import find_frames, read_frame
from canter.teleop.window import CAMERA, RECONSTRUCTION

LANE = ["teleop", "--env", "lanes:EndlessLane-v0", "--key-map", "keys.yml"]


def last_action_is(value):
    return until(lambda _: Lane.made[-1].actions[-1:] == [pytest.approx(value)])


def steps_pass(count):
    goal = len(Lane.made[-1].actions) + count
    return until(lambda _: len(Lane.made[-1].actions) >= goal)


def test_keys_and_a_stick_move_the_action(drive):
    def script():
        yield from last_action_is(4)
        press("d")
        yield from last_action_is(6)
        press("a")
        yield from last_action_is(4)
        release("d")
        yield from last_action_is(2)
        release("a")
        post(pygame.JOYAXISMOTION, axis=0, value=0.55)
        yield from last_action_is(5)
        post(pygame.JOYAXISMOTION, axis=0, value=0.05)
        yield from last_action_is(4)
        post(pygame.JOYAXISMOTION, axis=0, value=-1.0)
        yield from last_action_is(2)
        post(pygame.JOYDEVICEREMOVED, instance_id=0)
        yield from last_action_is(4)
        assert Lane.made[-1].resets == 1
        post(pygame.JOYBUTTONDOWN, button=1)
        yield from until(lambda _: Lane.made[-1].resets == 2)
        tap("escape")

    assert drive(script, *LANE)[0] == 0


def test_the_car_ramps_up_and_turns_right(drive):
    def script():
        assert (yield).action.tolist() == [0, -1]
        press("up")
        press("right")
        assert (yield from until(lambda shown: shown.action[0] > 0)).action[0] < 1
        shown = yield from until(lambda shown: shown.action.tolist() == [1, 1])
        assert shown.camera.shape == (120, 160, 3)
        tap("q")

    assert drive(script, "teleop", "--env", "DriveBullet-v0")[0] == 0


def test_an_env_without_a_camera_is_rendered_and_has_keys_for_its_choices(drive):
    def script():
        shown = yield
        assert (shown.action, shown.camera.shape, shown.reconstruction) == (1, (400, 600, 3), None)
        press("right")
        yield from until(lambda shown: shown.action == 2)
        release("right")
        post(pygame.JOYBUTTONDOWN, button=4)
        yield from until(lambda shown: shown.action == 0)
        tap("m")
        assert (yield from until(lambda shown: "no agent" in shown.note)).is_manual
        post(pygame.QUIT)

    assert drive(script, "teleop", "--env", "MountainCar-v0")[0] == 0


def test_recording_keeps_old_frames_and_saves_only_while_it_is_on(drive, tmp_path):
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames/000007.png").write_text("old")
    marks = []

    def script():
        yield
        for _ in range(2):
            yield from steps_pass(3)
            marks.append(len(Lane.made[-1].frames))
            tap("space")
        yield from steps_pass(3)
        tap("q")

    status, out, _ = drive(script, *LANE, "--record-folder", "frames")
    old, *new = find_frames(tmp_path / "frames")
    assert (status, old.read_text(), new[0].name) == (0, "old", "000008.png")
    assert np.array_equal([read_frame(path) for path in new], Lane.made[-1].frames[marks[0] : marks[1]])
    assert f"Wrote {len(new)} frames" in out


def test_each_stretch_of_recording_is_a_demonstration(drive):
    marks = []

    def script():
        yield
        press("d")
        for _ in range(3):
            yield from steps_pass(3)
            marks.append(len(Lane.made[-1].actions))
            tap("space")
        yield from steps_pass(3)
        tap("q")

    status, out, _ = drive(script, *LANE, "--record", "data")
    lane = Lane.made[-1]
    first, second = load(small_spec(env="lanes:EndlessLane-v0"), "data").episodes()
    assert (status, "Wrote 2 episodes" in out, first.terminated, second.terminated) == (0, True, False, False)
    assert first.actions[0].ravel().tolist() == pytest.approx(lane.actions[marks[0] : marks[1]])
    assert second.actions[0].ravel().tolist() == pytest.approx(lane.actions[marks[2] :])
    assert np.array_equal(first.observations[0], lane.frames[marks[0] - 1 : marks[1]])


def test_an_agent_takes_the_wheel_where_the_person_left_it(drive, tmp_path):
    run = canter.train(
        "sac", "lanes:EndlessLane-v0", 1, vae_path=write_encoder("vae.safetensors"), buffer_size=10,
        env_kwargs={"max_episode_steps": 2},
    )  # fmt: skip
    agent = run.load()
    encode = agent.make_env().observation

    def script():
        shown = yield
        lane, screen = Lane.made[-1], pygame.display.get_surface()
        for box, image in ((CAMERA, shown.camera), (RECONSTRUCTION, shown.reconstruction)):
            assert pygame.transform.average_color(screen, box)[:3] == pytest.approx(image.mean((0, 1)), abs=5)
        tap("m")
        yield from steps_pass(3)
        assert not (yield).is_manual
        assert lane.actions[-1] == agent.act(encode(lane.frames[-2]))[0] != 4
        tap("m")
        yield from last_action_is(4)
        assert lane.resets == 1
        tap("q")

    assert drive(script, *LANE, run.path, "--env-kwargs", "max_episode_steps:-1")[0] == 0


def test_an_agent_that_does_not_fit_the_env_is_refused(cli, tmp_path):
    run = train_in(tmp_path, small_spec(n_timesteps=1)).run
    assert "does not fit Pendulum-v1" in cli("teleop", run.path, "--env", "Pendulum-v1")[2]


@pytest.mark.parametrize("words", [["teleop"], ["train", "--algo", "sac", "--teleop"]])
def test_without_a_display_it_says_so_and_leaves_nothing(words, cli, monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    status, _, err = cli(*words, "--env", "Pendulum-v1", "--record-folder", "frames")
    assert (status, list(Path().iterdir())) == (2, [])
    assert "teleoperation needs a display, and DISPLAY is not set" in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "keys.yml has no key map for EndlessLane-v0"),
        ("EndlesLane-v0: {actions: []}", "Did you mean 'EndlesLane-v0'?"),
        ("actions: []", "needs 1 'actions'"),
        ("actions: [{name: aim, key: a}]", "0.key: there is no such setting"),
        ("actions: [{name: aim, more: rihgt}]", "there is no key 'rihgt'"),
        ("actions: [{name: aim, more: M}]", "the key 'M' is taken by 'mode'"),
        ("actions: [{name: aim, rest: 0}]", "the rest of 'aim' should be from 2 to 6"),
    ],
)
def test_a_mistake_in_a_key_map_is_named(text, message, cli, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    Path("keys.yml").write_text(text)
    status, _, err = cli(*LANE)
    assert status == 2
    assert message in err
