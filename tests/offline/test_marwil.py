import math

import numpy as np
import pytest
import torch
from harness import load, plain_python, record_in, record_of, small_spec, train_in

import canter
from canter.agent.preprocessor import Preprocessor
from canter.common.spaces import RawSpaces
from canter.offline.experience import DatasetExperience
from canter.offline.marwil import MARWIL, Samples, advantage_weights, marwil_loss, squared_scale
from canter.runs.checkpoint import read_checkpoint
from canter.vec_env.single import make_env


def test_the_loss_as_worked_out_by_hand():
    advantages = torch.tensor([3.0, -1.0, 1.0, -5.0], requires_grad=True)
    assert squared_scale(None, advantages, rate=0.01) == 9  # (9 + 1 + 1 + 25) / 4
    assert squared_scale(5.0, advantages, rate=0.25) == 6
    weights = advantage_weights(advantages, 9, beta=1.5, max_weight=4)
    assert weights.tolist() == pytest.approx([4, 0.60653, 1.64872, 0.082085], rel=1e-4)  # e^1.5 = 4.48 is capped
    loss = marwil_loss(torch.tensor([-0.5, -1.0, -2.0, -4.0]), advantages, weights, vf_coef=0.2)
    assert loss.item() == pytest.approx((2 + 0.60653 + 3.29744 + 0.32834) / 4 + 0.2 * 9 / 2, rel=1e-5)
    loss.backward()
    assert advantages.grad.tolist() == pytest.approx([0.15, -0.05, 0.05, -0.25])  # none through the weights


@pytest.mark.parametrize("size", [1e-3, 1, 1e6])
def test_the_weights_do_not_depend_on_the_size_of_the_rewards(size):
    advantages = size * torch.tensor([1.0, -1.0])
    weights = advantage_weights(advantages, squared_scale(None, advantages, 0.01), beta=1, max_weight=20)
    assert weights.tolist() == pytest.approx([math.e, 1 / math.e], rel=1e-3)


def test_a_models_loss_bootstraps_only_what_was_cut_short():
    class TwoSteps:
        def held_out(self):
            seen = np.zeros((2, 4), np.float32)
            yield Samples(seen, np.array([[0], [1]]), np.array([1.0, 2.0]), np.array([1]), seen[:1], np.array([0.5]))

    model = MARWIL("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": []}, device="cpu")
    model._setup_learn(1)
    with torch.no_grad():
        model.policy.value_net.bias.fill_(2)
        model.policy.action_net.bias.copy_(torch.tensor([0.25, 0.75]).log())
    model.experience = TwoSteps()
    # The advantages are 1 - 2 and 2 + 0.5 * 2 - 2, so c is 1.
    assert model.log_held_out_loss() == pytest.approx((math.log(4) / math.e + math.e * math.log(4 / 3)) / 2 + 0.5)


@pytest.mark.parametrize("env", ["Aim", "AimInDict", "AimInImage"])
def test_training_sees_the_data_as_the_agent_will_see_the_env(env, tmp_path):
    normalize = {"norm_obs": env != "AimInImage", "norm_reward": False}
    spec = small_spec(algo="marwil", env=f"toys:{env}-v0", policy=None, frame_stack=3, normalize=normalize)
    data, env = load(spec, record_in(tmp_path, spec, episodes=20)), make_env(spec)
    preprocessor = Preprocessor(spec, RawSpaces(env.observation_space, env.action_space))
    experience = DatasetExperience(data, env.observation_space, preprocessor.layers, 0.5, 0, seed=0)
    experience._normalizer.training = False
    assert set(data.terminated) == {False, True}
    for index, episode in enumerate(data.episodes()):
        steps = len(episode.rewards)
        samples = experience._samples(np.full(steps, index), np.arange(steps))
        assert samples.returns[0] == pytest.approx(episode.rewards @ 0.5 ** np.arange(steps))
        assert samples.last_discounts.tolist() == ([] if episode.terminated else list(0.5 ** np.arange(steps, 0, -1)))
        for time in range(steps):
            parts = [column[time] for column in episode.observations]
            seen = preprocessor.to_policy(dict(zip("az", parts, strict=True)) if parts[1:] else parts[0], time == 0)
            for key in seen if parts[1:] else [...]:
                np.testing.assert_allclose(samples.observations[key][time], seen[key][0], atol=1e-5)


def test_whole_episodes_are_held_out_of_learning_and_of_the_statistics(tmp_path):
    spec = small_spec(algo="bc", normalize=True)
    data, env = load(spec, record_in(tmp_path, spec, episodes=8)), make_env(spec)
    layers = Preprocessor(spec, RawSpaces(env.observation_space, env.action_space)).layers
    experience = DatasetExperience(data, env.observation_space, layers, 0.9, 0.25, seed=0)
    learned, held_out = set(experience.sample(2000).actions.flat), set(next(experience.held_out()).actions.flat)
    shares = [np.isin(episode.actions[0], list(held_out)).mean() for episode in data.episodes()]
    assert (sorted(shares), learned & held_out) == ([0] * 6 + [1] * 2, set())
    assert round(layers.obs_rms.count) == len(learned) == len(data.rewards) - len(held_out)


def test_a_run_logs_its_held_out_loss_and_can_be_plotted_and_tuned(cli, inline):
    cli("record", "--env", "toys:Aim-v0", "--policy", "toys:aim_well", "--episodes", 20, "-o", "data")
    words = ["--algo", "marwil", "--env", "toys:Aim-v0", "--dataset", "data", "-n", 20, "--eval-episodes", 1]
    status, out, _ = cli("train", *words, "--eval-freq", 10)
    assert (status, f"Held-out loss: {record_of('logs/marwil/Aim-v0_1')['held_out_loss']:.4g}" in out) == (0, True)
    assert cli("plot", "logs/marwil/Aim-v0_1", "-o", "curves.png")[0] == 0
    assert cli("tune", *words, "--n-trials", 2, "--n-finalists", 0)[0] == 0


def test_a_resume_needs_the_same_data_wherever_it_is(tmp_path):
    spec = small_spec(algo="bc", callback={"faults.SignalAt": {"steps": [30]}})
    run = train_in(tmp_path, spec).run
    (tmp_path / "data").rename(tmp_path / "moved")
    with pytest.raises(canter.CanterError, match="there is no dataset at"):
        canter.resume(run.path)
    with pytest.raises(canter.CanterError, match="no longer the data that this run began with"):
        canter.resume(run.path, dataset=record_in(tmp_path / "other", spec, episodes=2))
    assert canter.resume(run.path, dataset=tmp_path / "moved").status == "finished"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--algo", "bc"], "bc needs --dataset."),
        (["--algo", "marwil"], "or --init-from"),
        (["--algo", "ppo", "--dataset", "data"], "ppo takes no dataset"),
        (["--algo", "bc", "--dataset", "dta"], "there is no dataset at dta"),
        (["--algo", "bc", "--dataset", "data", "--env", "CartPole-v1"], "line 1: each row of obs has the shape"),
        (["--algo", "bc", "--dataset", "data", "--record", "more"], "nothing to record"),
        (["--algo", "bc", "--dataset", "data", "-params", "beta:1"], "beta"),
        (["--algo", "marwil", "--dataset", "data", "-params", "validation_split:1"], "validation_split"),
    ],
)
def test_mistakes_are_refused_before_there_is_a_run(words, message, cli, tmp_path):
    record_in("data", small_spec())
    status, _, err = cli("train", "--env", "toys:Aim-v0", *words)
    assert (status, message in err, list(tmp_path.glob("logs/*/*"))) == (2, True, [])


def test_marwil_picks_the_good_actions_out_of_random_play_and_bc_cannot(tmp_path):
    fields = {"env": "toys:Pick-v0", "n_timesteps": 200, "eval_episodes": 20, "eval_freq": -1}
    fields["dataset"] = [str(record_in(tmp_path / "data", small_spec(**fields), "toys:pick_wrongly", 60, epsilon=0.9))]
    marwil = train_in(tmp_path, small_spec({"gamma": 0, "learning_rate": 0.02}, algo="marwil", **fields))
    cloned = train_in(tmp_path, small_spec({"learning_rate": "lin_0.02"}, algo="bc", **fields))
    assert (marwil.test.mean_return, cloned.test.mean_return < 5) == (10, True)


def test_images_get_a_cnn_and_are_not_normalised(tmp_path):
    spec = small_spec(algo="bc", env="toys:AimInImage-v0", policy=None, normalize=True, n_timesteps=2)
    trained = train_in(tmp_path, spec).record.spec
    assert (trained.policy, trained.normalize.norm_obs) == ("CnnPolicy", False)


def test_plain_sb3_opens_an_agent(tmp_path):
    run = train_in(tmp_path, small_spec(algo="marwil", n_timesteps=5)).run
    program = "import sys, stable_baselines3 as s; sys.modules['canter'] = None; "
    program += "print(s.A2C.load(sys.argv[1]).predict([1, 2], deterministic=True)[0][0])"
    assert float(plain_python("-c", program, run.final_model).stdout) == pytest.approx(
        canter.load(run.path).act(np.array([1, 2]))[0]
    )


def test_an_agent_keeps_the_statistics_of_its_data(tmp_path):
    checkpoint = read_checkpoint(train_in(tmp_path, small_spec(algo="bc", normalize=True)).run.final_model)
    assert checkpoint.statistics["observation/mean"][0] == pytest.approx(51, abs=0.4)
