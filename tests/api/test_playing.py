import random

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import shortcuts
import torch
import toys
from PIL import Image

import canter


def test_evaluate_plays_the_episodes_of_the_command(finished_run, cli):
    words = "--episodes", 3, "--load-checkpoint", 50, "--env-kwargs", "reports_success:true", "--stochastic"
    table = cli("eval", finished_run.path, *words)[1]
    options = {"which": 50, "env_kwargs": {"reports_success": True}, "deterministic": False}
    result = canter.evaluate(finished_run.path, 3, **options)
    assert table.endswith(f"{result}\n")
    assert str(result.seed + 2) in table
    assert result.mean_return == np.mean(result.returns)
    assert result.success_rate is not None


def test_the_runs_own_seed_gives_its_score_from_a_run_a_zip_or_an_agent(finished_run):
    run = canter.Run(finished_run.path)
    for agent in (run, str(finished_run.best_model), run.load()):
        assert canter.evaluate(agent, seed="test").mean_return == pytest.approx(run.test_score)


def test_an_agent_is_evaluated_and_exported_with_its_changes(finished_run):
    agent = canter.load(finished_run.path)
    with torch.no_grad():
        for weight in agent.policy.parameters():
            weight.zero_()  # it now takes the middle action
    still = canter.evaluate(policy=lambda observation: np.ones(1), env="toys:Aim-v0", episodes=2, seed=5)
    assert canter.evaluate(agent, 2, seed=5).returns == still.returns
    shortcuts.list_onnx_operators_once()
    session = onnxruntime.InferenceSession(canter.export(agent, "out/agent.onnx"))
    types = {"tensor(float)": np.float32, "tensor(bool)": bool}
    inputs = {each.name: np.ones([1, *each.shape[1:]], types[each.type]) for each in session.get_inputs()}
    assert session.run(["action"], inputs)[0].tolist() == [[1.0]]


def test_another_env_takes_the_place_of_the_runs(finished_run, cli):
    def short():
        return gym.wrappers.TimeLimit(toys.Aim(), 1)

    assert canter.evaluate(finished_run.path, 2, env=short).lengths == [1, 1]
    assert canter.evaluate(canter.load(finished_run.path), 2, env=short()).lengths == [1, 1]
    status, _, err = cli("eval", finished_run.path, "--env", "toys:Pick-v0")
    assert (status, "does not fit Pick-v0" in err) == (2, True)


def test_a_video_is_that_of_the_command_and_leaves_the_process_as_it_was(finished_run, cli, capsys):
    def state():
        return (
            torch.get_num_threads(),
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            random.getstate(),
        )

    cli("enjoy", finished_run.path, "--gif", "typed.gif", "-n", 12, "--all-checkpoints")
    before = state()
    path = canter.record_video(finished_run.path, "a/b.gif", 12, all_checkpoints=True, num_threads=2, verbose=0)
    assert state() == before
    assert capsys.readouterr().out == ""
    assert path.read_bytes() == (path.parents[1] / "typed.gif").read_bytes()
    with Image.open(path) as image:
        assert image.n_frames > 12


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("evaluate", {"episodes": 0}, "episodes: input should be greater than 0, not 0."),
        ("evaluate", {"episode": 1}, "canter.evaluate has no option 'episode'. Did you mean 'episodes'?"),
        ("evaluate", {"stuck_tolerance": 1}, "stuck_tolerance needs stuck_after."),
        (
            "evaluate",
            {"seed": "fresh"},
            "seed: give a whole number from 0 on, 'evaluation' or 'test', not 'fresh'.",
        ),
        ("evaluate", {"policy": "random"}, "a policy plays in place of an agent, and needs env."),
        ("record_video", {"path": "a.avi"}, "path should be a file name that ends in .gif or .mp4, not 'a.avi'."),
        ("record_video", {"path": "a.gif", "n_timesteps": 9999}, "Lower n_timesteps, or write an .mp4."),
        ("export", {"path": "a.zip"}, "path should be a file name that ends in .onnx, not 'a.zip'."),
    ],
)
def test_a_mistake_gets_one_line_in_pythons_terms(finished_run, function, options, message):
    with pytest.raises(canter.CanterError) as caught:
        getattr(canter, function)(finished_run.path, **options)
    assert str(caught.value).endswith(message)


def test_an_sb3_model_is_not_taken_for_an_agent():
    with pytest.raises(canter.CanterError, match="not a Linear"):
        canter.evaluate(torch.nn.Linear(1, 1))


def test_a_factory_whose_variables_have_changed_is_named(tmp_path, capsys):
    def factory():
        return gym.make("toys:Aim-v0", offset=offset)

    offset = 50.0
    run = canter.train("a2c", factory, 5, n_envs=1, eval_episodes=0, log_folder=tmp_path, verbose=0)
    canter.evaluate(run, 1)
    assert capsys.readouterr().err == ""
    offset = 0.0
    canter.evaluate(run, 1)
    assert "the variables of factory have changed" in capsys.readouterr().err
