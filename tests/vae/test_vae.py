"""`canter vae`."""

import itertools
import math
import os
import signal
from pathlib import Path

import numpy as np
import pygame
import pytest
import torch
from lanes import SHAPE, Lane, stripe, write_encoder
from PIL import Image
from windows import follow, post, tap

import canter
from canter.common.progress import ProgressDisplay
from canter.runs.frames import Recorder, find_frames, read_frame
from canter.vae.augmentation import augment
from canter.vae.dataset import split
from canter.vae.explorer import IMAGE, LatentExplorer
from canter.vae.file_format import from_bytes
from canter.vae.network import Vae, VaeConfig
from canter.vae.training import vae_loss

TRAIN = ["vae", "train", "--folder", "frames", "--z-size", 4, "--num-threads", 1]


def write_frames(count):
    recorder = Recorder(Path("frames"))
    for place in np.random.default_rng(0).random(count):
        recorder.add(stripe(place))


def trained(path="vae.safetensors"):
    return from_bytes(Path(path).read_bytes())


def test_the_loss_has_its_floor_on_each_frames_whole_divergence():
    mean = torch.tensor([[2.0, 0.0], [0.5, 0.0]])
    log_variance = torch.tensor([[0.0, math.log(2)], [0.0, 0.0]])
    # The divergences are 2 + (1 - ln 2) / 2 and 0.125, and the floor is 2 * 0.5.
    assert vae_loss(torch.tensor([10.0, 20.0]), mean, log_variance, 3, 0.5).tolist() == pytest.approx([16.46028, 23])


def test_shrinking_averages_the_crop():
    vae, image = Vae(VaeConfig.for_frames((40, 70, 1), (8, 0, 2, 4), longer_side=32)), torch.rand(1, 1, 40, 70)
    assert torch.allclose(vae.shrink(image), torch.nn.functional.avg_pool2d(image[..., 8:, 2:66], 2), atol=1e-6)


@pytest.mark.early
def test_the_whole_workflow_learns(cli):
    assert cli("vae", "collect", "--env", "lanes:Lane-v0", "-n", 300, "-o", "frames")[0] == 0
    assert np.array_equal([read_frame(path) for path in find_frames(Path("frames"))], Lane.made[-1].frames)
    assert cli(*TRAIN, "--n-epochs", 12, "--batch-size", 8)[0] == 0
    assert trained().config.training["pixel_error"] < 15  # the mean frame is off by 55
    assert Image.open("vae_reconstructions.png").width > 8 * SHAPE[1]
    settings = {"policy_kwargs": {"net_arch": [32, 32]}, "gamma": 0, "learning_rate": 0.01, "batch_size": 64}
    run = canter.train("td3", "lanes:Lane-v0", 1000, vae_path=Path("vae.safetensors"), engine="jax", **settings)
    assert run.test_score > -3  # the best constant action earns -10


def test_the_same_seed_gives_the_same_file_and_each_option_another(cli):
    write_frames(20)
    options = [[], [], ["--seed", 1], ["--beta", 9, "--kl-tolerance", 0], ["--denoise"], ["--crop", 8, 0, 0, 0]]
    options += [["--validation-split", 0], ["--n-samples", 5]]
    weights = []
    for flags in options:
        assert cli(*TRAIN, "--epochs", 1, "-o", "frames/vae.safetensors", *flags)[0] == 0
        weights.append(trained("frames/vae.safetensors").encoder[0].weight.numpy().tobytes())
    assert weights[0] == weights[1]
    assert len(set(weights)) == len(options) - 1


def test_frames_are_read_as_people_save_them(tmp_path):
    image = Image.fromarray(frame := stripe(0.3))
    (tmp_path / "später").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "2.JPG", quality=100, subsampling=0, exif=exif)
    image.convert("RGBA").save(tmp_path / "10.png")
    image.quantize().save(tmp_path / "später/1.PNG")
    image.save(tmp_path / "1.jpeg", "PNG")
    for name in ("._1.jpeg", "Thumbs.db", "record_1.json"):
        (tmp_path / name).write_text("no frame")
    paths = find_frames(tmp_path)
    assert [path.name for path in paths] == ["1.jpeg", "2.JPG", "10.png", "1.PNG"]
    assert all(np.abs(read_frame(path).astype(int) - frame).max() <= 3 for path in paths)
    Image.fromarray(frame[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert np.array_equal(read_frame(tmp_path / "deep.png"), frame[..., :1])


def test_bad_frames_are_named_and_can_be_skipped(cli):
    write_frames(6)
    Image.new("RGB", (50, 40)).save("frames/0.jpg")  # the first, which must not set the size
    Path("frames/cut.png").write_bytes(Path("frames/000001.png").read_bytes()[:80])
    Path("frames/empty.png").touch()
    status, _, err = cli(*TRAIN)
    assert (status, Path("vae.safetensors").exists()) == (2, False)
    status, out, _ = cli(*TRAIN, "--epochs", 1, "--skip-bad-frames")
    assert (status, trained().config.training["frames"]) == (0, 5)
    for problem in ("0.jpg is 50x40 colour, not 32x24", "cut.png cannot be read", "empty.png is not a JPEG or PNG"):
        assert problem in err
        assert problem in out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*TRAIN, "--crop", 12, 12, 0, 0], "the crop leaves under 8 pixels of a 32x24 frame"),
        ([*TRAIN, "--folder", "nowhere"], "nowhere is not a folder"),
        ([*TRAIN, "-o", "frames/000000.png"], "ends in .safetensors"),
        ([*TRAIN, "--validation-split", 1], "at least 0 and below 1"),
        ([*TRAIN, "--learning-rate", 1e6], "Lower --learning-rate"),
        (["vae", "collect", "--env", "CartPole-v1", "-o", "frames"], "CartPole-v1 observes no images"),
        (["vae", "collect", "-o", "frames"], "name an env with --env, or a run"),
    ],
)
def test_a_mistake_is_named(words, message, cli):
    write_frames(3)
    status, _, err = cli(*words)
    assert status
    assert message in err


def test_a_signal_keeps_the_best_epoch_so_far(cli, monkeypatch):
    write_frames(10)
    monkeypatch.setattr(ProgressDisplay, "set_note", lambda *_: os.kill(os.getpid(), signal.SIGINT))
    status, out, _ = cli(*TRAIN, "--epochs", 10**6)
    assert status == 128 + signal.SIGINT
    assert f"Epoch {trained().config.training['epoch']} was the best" in out


def test_validation_takes_whole_runs_of_frames():
    training, validation = split(1000, 0.1, np.random.default_rng(0))
    assert (len(validation), sorted([*training, *validation])) == (100, list(range(1000)))
    assert (np.diff(validation) > 1).sum() <= 3


def test_denoising_asks_for_the_clean_image_mirrored_like_its_input():
    image = torch.tensor(stripe(0.2) / 255).permute(2, 0, 1).float()
    spoilt, clean = augment(image.repeat(200, 1, 1, 1), torch.Generator().manual_seed(0))
    is_mirrored = torch.tensor([torch.equal(each, image.flip(2)) for each in clean])
    assert 70 < is_mirrored.sum() < 130
    assert (clean[~is_mirrored] == image).all()
    near, far = ((spoilt - target).abs().mean((1, 2, 3)) for target in (clean, clean.flip(3)))
    assert (near < far).all()
    assert 150 < (near > 0).sum() < 200


def test_collecting_again_adds_other_frames_even_beside_another_recorder(cli):
    other = Recorder(Path("frames"))
    for _ in range(2):
        assert cli("vae", "collect", "--env", "DriveBullet-v0", "-n", 3, "-o", "frames")[0] == 0
    other.add(stripe(0))
    frames = [read_frame(path) for path in find_frames(Path("frames"))]
    assert [frame.shape for frame in frames] == [(120, 160, 3)] * 6 + [SHAPE]
    assert not any(itertools.starmap(np.array_equal, itertools.combinations(frames, 2)))


def test_collecting_behind_a_presets_wrappers(cli):
    assert cli("vae", "collect", "--env", "CarRacing-v3", "--algo", "ppo", "-n", 2, "-o", "frames")[0] == 0
    assert read_frame(Path("frames/000001.png")).shape == (64, 64, 1)


def test_the_sheet_has_a_row_for_each_entry(cli):
    write_encoder("vae.safetensors")
    Image.fromarray(stripe(0.5)).save("frame.jpg")
    assert cli("vae", "explore", "vae.safetensors", "-o", "all.png")[0] == 0
    assert cli("vae", "explore", "vae.safetensors", "-o", "two.jpg", "--rows", 2, "--frame", "frame.jpg")[0] == 0
    assert Image.open("all.png").height - 3 == 2 * (Image.open("two.jpg").height - 3)
    assert "needs a display" in cli("vae", "explore", "vae.safetensors")[2]


def test_sliders_change_the_decoded_image(cli, monkeypatch):
    def image():
        return pygame.surfarray.array3d(pygame.display.get_surface().subsurface(IMAGE))

    def script():
        explorer = yield
        at_first = image()
        tap("down", "right", "right", "page down", "left")
        post(pygame.MOUSEBUTTONDOWN, button=1, pos=explorer.slider(34).center)
        post(pygame.MOUSEMOTION, pos=(5000, 0))
        post(pygame.MOUSEBUTTONUP, button=1, pos=(0, 0))
        yield
        assert {entry: value for entry, value in enumerate(explorer.code.tolist()) if value} == {
            1: 0.5,
            33: -0.25,
            34: 3,
        }
        assert not np.array_equal(image(), at_first)
        tap("r")
        yield
        assert np.array_equal(image(), at_first)
        tap("escape")

    ended = follow(monkeypatch, script(), LatentExplorer, "_draw")
    assert cli("vae", "explore", write_encoder("vae.safetensors", z_size=40))[0] == 0
    assert ended
