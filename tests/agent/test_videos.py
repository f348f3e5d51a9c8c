"""What `enjoy` makes of odd frames, a full disk and signals."""

import resource
import signal
import tracemalloc
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest
from harness import training
from PIL import Image, ImageSequence
from screens import COLOUR

from canter.agent.frames import FrameConverter
from canter.agent.video_files import gif_file

pytestmark = pytest.mark.filterwarnings("ignore:.*RGB-array rendering")
SCREEN = ["--env", "screens:Screen-v0", "--policy", "random"]
each_format = pytest.mark.parametrize("output", [("--gif", "out.gif"), ("--video", "out.mp4")], ids=["gif", "mp4"])


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@each_format
@pytest.mark.parametrize("form", ["fractions", "floats", "integers", "deep", "alpha", "channels_first", "growing"])
def test_frames_of_any_type_and_size_keep_their_colour(cli, output, form):
    assert cli("enjoy", *SCREEN, *output, "-n", 3, "--env-kwargs", f"form:{form}")[0] == 0
    with imageio.get_reader(output[1]) as video:
        colours = np.array([frame[..., :3].mean(axis=(0, 1)) for frame in video])
    assert np.abs(colours - COLOUR).max() < 4


@pytest.mark.parametrize(("game", "frames"), [("PongNoFrameskip-v4", 1), ("Pong-v4", 3), ("ALE/Pong-v5", 4)])
def test_an_atari_game_plays_at_sixty_frames_a_second(cli, game, frames):
    pytest.importorskip("ale_py")
    assert cli("enjoy", "--env", game, "--policy", "random", "--gif", "out.gif", "-n", 120 // frames)[0] == 0
    with Image.open("out.gif") as gif:
        assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == pytest.approx(2000, abs=20)


def test_a_dark_frame_keeps_the_scale_and_grey_becomes_rgb():
    converter = FrameConverter()
    assert converter.to_rgb(np.full((1, 1), 200.0)).tolist() == [[[200] * 3]]
    assert converter.to_rgb(np.full((1, 1, 1), 1.0)).tolist() == [[[1] * 3]]
    assert FrameConverter().to_rgb(np.array([[0.2, 1.2]]))[0, :, 0].tolist() == [51, 255]
    assert FrameConverter().to_rgb(np.array([[False, True]]))[0, :, 0].tolist() == [0, 255]


@each_format
@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("nan", "from nan"),
        ("signed", "from -0.6"),
        ("bright", "to 816"),
        ("batch", "(2, 15, 15, 3)"),
        ("text", "no image"),
    ],
)
def test_what_is_no_image_is_refused_and_the_old_file_stays(cli, output, form, message):
    Path(output[1]).write_bytes(b"old")
    status, _, err = cli("enjoy", *SCREEN, *output, "-n", 5, "--env-kwargs", f"form:{form}")
    assert (status, message in err, files_in(".")) == (2, True, {output[1]: b"old"})


@each_format
@pytest.mark.parametrize("steps", [8, 300])  # the encoder fails at its end, or while it is fed
def test_a_full_disk_is_an_error_and_the_old_file_stays(cli, output, steps):
    Path(output[1]).write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        status, out, err = cli("enjoy", *SCREEN, *output, "-n", steps, "--env-kwargs", "form:noise", "size:64")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, "Wrote" in out, files_in(".")) == (1, False, {output[1]: b"old"})
    assert f"cannot write {output[1]}" in err
    assert "File too large" in err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_the_old_files_and_no_other(number, tmp_path):
    for name in ("out.gif", "out.mp4"):
        (tmp_path / name).write_bytes(b"old")
    words = [*SCREEN, "--gif", "out.gif", "--video", "out.mp4", "--env-kwargs", "form:noise", f"signal:{number}"]
    with training(tmp_path, *words, command="enjoy") as process:
        process.communicate(timeout=120)  # until ffmpeg has gone too
    assert process.returncode in (-number, 128 + number)
    assert files_in(tmp_path) == {"out.gif": b"old", "out.mp4": b"old"}


@pytest.mark.parametrize(("size", "message"), [(1001, "998 frames of 1001x1001"), (4097, "4096 pixels a side")])
def test_a_gif_has_a_limit_on_pixels(cli, size, message):
    status, _, err = cli("enjoy", *SCREEN, "--gif", "out.gif", "-n", 1000, "--env-kwargs", f"size:{size}")
    assert (status, message in err, files_in(".")) == (2, True, {})


def test_a_gif_shows_each_frame_exactly_and_keeps_none_in_memory(tmp_path):
    def frames():
        rng, frame = np.random.default_rng(0), np.zeros((100, 100, 3), np.uint8)
        for index in range(200):
            frame[index % 20 :, index % 7 :] = rng.integers(0, 6, (100 - index % 20, 100 - index % 7, 3)) * 51
            yield frame

    with gif_file(tmp_path / "out.gif", 25, 200) as add:
        tracemalloc.start()  # after its table of all colours, whose size is fixed
        for frame in frames():
            add(Image.fromarray(frame), 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "out.gif").stat().st_size / 2
    with Image.open(tmp_path / "out.gif") as gif:
        for read, frame in zip(ImageSequence.Iterator(gif), frames(), strict=True):
            np.testing.assert_array_equal(read.convert("RGB"), frame)


def test_a_reward_log_does_not_replace_a_runs_own(cli, finished_run):
    status, _, err = cli("enjoy", finished_run.path, "--reward-log", finished_run.path)
    assert (status, "would replace the training log" in err) == (2, True)
