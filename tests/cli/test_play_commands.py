import json
import shutil
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest
from harness import python, small_spec, train_in
from PIL import Image, ImageDraw, ImageSequence

import canter
from canter.agent.evaluation import evaluate


@pytest.fixture
def add_run(finished_run, tmp_path):
    """Copies the finished run into ./logs, as started on a given day."""

    def add(number=1, day=1, algo="td3"):
        run = shutil.copytree(finished_run.path, tmp_path / "logs" / algo / f"Aim-v0_{number}")
        record = json.loads((run / "run.json").read_text()) | {"started": f"2020-01-{day:02}T00:00:00Z", "algo": algo}
        (run / "run.json").write_text(json.dumps(record))
        return run.relative_to(tmp_path)

    return add


def test_a_bare_gif_takes_the_newest_usable_runs_best_model(cli, add_run):
    newest = add_run(1, day=5, algo="ddpg")
    add_run(10, day=1)
    for model in add_run(11, day=6).glob("*.zip"):
        model.unlink()
    (add_run(12, day=7) / "best_model.zip").write_bytes(b"cut")
    status, out, err = cli("enjoy", "--gif", "-n", "10")
    assert status == 0
    assert f"Playing {newest}/best_model.zip" in out
    assert out.endswith(f"Wrote {newest}/videos/best_model.gif\n")
    assert "Aim-v0_11 has no saved model" in err
    assert "Aim-v0_12/best_model.zip is damaged" in err


@pytest.mark.parametrize(
    ("words", "played"),
    [
        ("--algo td3 --env Aim-v0", "td3/Aim-v0_2/best_model.zip"),
        ("--algo td3 --env Aim-v0 --exp-id 1", "td3/Aim-v0_1/best_model.zip"),
        ("logs/td3/Aim-v0_1 --load-final", "td3/Aim-v0_1/Aim-v0.zip"),
        ("logs/td3/Aim-v0_1/rl_model_50_steps.zip", "td3/Aim-v0_1/rl_model_50_steps.zip"),
        ("--load-checkpoint 100", "ddpg/Aim-v0_1/rl_model_100_steps.zip"),
        ("--load-last-checkpoint", "ddpg/Aim-v0_1/rl_model_200_steps.zip"),
        ("--gif logs/td3/Aim-v0_1", "td3/Aim-v0_1/best_model.zip"),
        ("--gif logs/td3/Aim-v0_1/Aim-v0.zip", "td3/Aim-v0_1/Aim-v0.zip"),
    ],
)
def test_choosing_an_agent(cli, add_run, finished_run, words, played):
    add_run(1, day=1), add_run(2, day=2), add_run(1, day=3, algo="ddpg")
    status, out, _ = cli("enjoy", *words.split(), "-n", "5")
    assert (status, out.split()[1]) == (0, f"logs/{played}")
    assert Path("logs", played).read_bytes() == (finished_run.path / Path(played).name).read_bytes()


@pytest.mark.parametrize("fps", [60, 50, 30, 12.5, 4])
def test_a_gif_loops_at_simulated_speed(cli, add_run, fps):
    add_run()
    assert cli("enjoy", "--gif", "new/Out.GIF", "-n", "30", "--env-kwargs", f"fps:{fps}")[0] == 0
    with Image.open("new/Out.GIF") as gif:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
        assert gif.info["loop"] == 0
    assert sum(delays) == pytest.approx(30_000 / fps, abs=5)
    assert min(delays) >= 20


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--gif out.mp4", "ends in .gif"),
        ("logs/td3/Aim-v0_1 --gif logs/td3/Aim-v0_1/best_model.zip", "ends in .gif"),
        ("--gif -n 1e6", "at most 1000 frames"),
        ("--algo dqn", "no trained agent of dqn in logs"),
        ("--exp-id 3", "no trained agent numbered 3"),
        ("-f elsewhere", "no trained agent in elsewhere"),
        ("logs", "logs is not a run"),
        ("--load-checkpoint 3", "has no checkpoint 3"),
    ],
)
def test_a_mistake_is_named(cli, add_run, words, message):
    add_run()
    status, _, err = cli("enjoy", *words.split())
    assert (status, err.count("\n")) == (2, 1)
    assert message in err


def test_without_a_display_enjoy_prints_scores_and_says_why(cli, add_run, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    add_run()
    out = cli("enjoy", "-n", "25")[1]
    assert "no display" in out
    assert (out.count("Episode: return"), out.count("Unfinished episode")) == (2, 1)


@pytest.mark.cold_start
def test_eval_json_is_alone_on_stdout(finished_run):
    flags = ["--episodes", 3, "--seed", 5, "--json", "--env-kwargs", "chatty:true"]
    result = python("-m", "canter", "eval", finished_run.path, *flags)
    agent = canter.load(finished_run.path)
    returns = evaluate(agent, [agent.make_env()], 3, seed=5).returns
    assert json.loads(result.stdout) == {
        "returns": returns,
        "lengths": [10] * 3,
        "mean_return": np.mean(returns),
        "success_rate": None,
    }
    assert "chatter from C" in result.stderr


def test_eval_prints_a_table_with_successes(cli, finished_run):
    out = cli("eval", finished_run.path, "--episodes", "20", "--seed", "0", "--env-kwargs", "reports_success:true")[1]
    rows = [line.split() for line in out.splitlines() if line.rstrip().endswith(("yes", "no"))]
    successes = sum(row[-1] == "yes" for row in rows)
    assert [row[0] for row in rows] == [str(seed) for seed in range(20)]
    assert 0 < successes < 20
    assert f"success {successes * 5}%" in out


def test_a_video_has_every_step_at_simulated_speed(cli, add_run):
    run = add_run()
    assert cli("enjoy", "--video", "-n", "45")[1].endswith(f"Wrote {run}/videos/best_model.mp4\n")
    with imageio.get_reader(run / "videos/best_model.mp4") as video:
        assert video.get_meta_data()["fps"] == 60
        assert [frame.mean() for frame in video] == pytest.approx(range(5, 230, 5), abs=4)


def test_a_frame_skip_keeps_a_videos_pace(cli, tmp_path):
    train_in(tmp_path / "logs", small_spec(env_wrapper={"canter.wrappers.FrameSkip": {"skip": 5}}, n_timesteps=10))
    cli("enjoy", "--gif", "out.gif", "-n", "6", "--env-kwargs", "fps:25", "offset:0")
    assert [frame.info["duration"] for frame in ImageSequence.Iterator(Image.open("out.gif"))] == [200] * 6


def test_all_checkpoints_make_one_captioned_video(cli, add_run, monkeypatch):
    run, captions = add_run(), []
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", lambda _, where, text, *args, **kwargs: captions.append(text))
    cli("enjoy", "--all-checkpoints", "-n", "3")
    assert captions == [f"step {step}" for step in (50, 100, 150, 200) for _ in range(3)]
    with imageio.get_reader(run / "videos/training.mp4") as video:
        assert video.count_frames() == 12


def test_rl_zoos_other_flags(cli, add_run, tmp_path):
    add_run()
    flags = "--no-render --n-envs 2 --reward-log rewards --norm-reward --deterministic --custom-objects -P --verbose 1"
    out = cli("enjoy", "-n", "20", *flags.split(), "--gym-packages", "toys", "--device", "auto", "--num-threads", "-1")[
        1
    ]
    assert out.count("normalised return") == 4
    logged = [
        float(line.split(",")[0]) for path in tmp_path.glob("rewards/*") for line in path.read_text().splitlines()[2:]
    ]
    agent = canter.load("logs/td3/Aim-v0_1")
    assert sorted(logged) == pytest.approx(sorted(evaluate(agent, [agent.make_env()], 4, seed=0).returns))


def test_exp_id_minus_one_is_the_algorithms_folder(cli, finished_run):
    shutil.copytree(finished_run.path, "rl-trained-agents/td3")
    assert "rl-trained-agents/td3/best_model.zip" in cli("enjoy", "--algo", "td3", "--exp-id", "-1", "-n", "1")[1]
