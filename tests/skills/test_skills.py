import itertools
import shutil
from pathlib import Path

import crates
import groups
import imageio.v3
import numpy as np
import pytest
import torch
import toys
from harness import load, read_csv, record_of, small_spec, train_in

import canter
from canter.agent.evaluation import evaluate
from canter.algos.buffers import n_step
from canter.algos.jax import gather
from canter.cli import main
from canter.runs.curves import read_episodes
from canter.skills.model_training import fit
from canter.skills.runner import load_skills
from canter.skills.selector import SkillDDPG
from canter.skills.skill_set import with_skills
from canter.skills.states import StateLayout
from canter.skills.trials import Trials
from canter.skills.wrappers import ChooseSkills
from canter.training.outputs import Outputs
from canter.training.train import train
from canter.vec_env.single import make_env

CRATE = {"env": "crates:Crate-v0", "policy": None}
HER = {"replay_buffer_class": "HerReplayBuffer", "learning_starts": 100}


def crate_spec(folder, hyperparams=None, **fields):
    return with_skills(small_spec(hyperparams, **CRATE | {"skillset": crates.write_skills(folder)} | fields))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("skills")
    assert main(["skills", "fit", crates.write_skills(folder), "-n", "600", "--updates", "1500"]) == 0
    return folder


def test_a_step_runs_a_skill_to_its_stop_or_for_commit_for_steps(tmp_path):
    for commit_for in (8, 2):
        spec = crate_spec(tmp_path, algo="skill_ddpg", commit_for=commit_for)
        env = ChooseSkills(make_env(spec), spec)
        env.reset(seed=0)
        env.unwrapped.walker = env._observation["observation"][0] = -0.5
        observation, reward, _, _, info = env.step((0, np.float32([0.4, -1])))
        steps, reached = (4, 0.4) if commit_for == 8 else (2, 0)
        assert (observation["observation"][0], reward, info["primitive_steps"]) == (
            pytest.approx(reached),
            pytest.approx(-3.940399 if commit_for == 8 else -1.99),
            steps,
        )


@pytest.mark.parametrize(
    ("algo", "engine"), [("skill_dqn", "sb3"), ("skill_dqn", "jax"), ("skill_ddpg", "sb3"), ("ppo", "jax")]
)
def test_budgets_curves_and_checkpoints_count_the_envs_own_steps(algo, engine, tmp_path):
    spec = crate_spec(tmp_path, algo=algo, engine=engine, n_timesteps=400, n_envs=2, save_freq=100, eval_freq=100)
    outcome = train_in(tmp_path, spec, record=tmp_path / "data")
    played = len(load(small_spec(**CRATE), tmp_path / "data").rewards)
    assert 400 <= outcome.record.step < (800 if algo == "ppo" else 420)
    assert outcome.record.step - 40 < played <= outcome.record.step
    assert read_episodes(outcome.run).steps[-1] == pytest.approx(played, abs=40)
    assert [step // 100 for step in np.load(outcome.run.evaluations)["timesteps"][:3]] == [1, 2, 3]
    assert sorted(int(path.stem.split("_")[2]) // 100 for path in outcome.run.path.glob("rl_model*"))[:4] == [
        1,
        2,
        3,
        4,
    ]


def test_skill_dqn_learns_the_order_and_its_zip_alone_plays_and_names_each_skill(tmp_path, cli):
    settings = {
        "learning_rate": 0.01,
        "train_freq": 1,
        "target_update_interval": 10,
        "gamma": 0.95,
        "exploration_fraction": 1,
    }
    spec = crate_spec(
        tmp_path,
        settings,
        algo="skill_dqn",
        prioritized_replay=True,
        n_timesteps=3000,
        eval_freq=250,
        normalize={"norm_reward": False},
    )
    shutil.copy(train_in(tmp_path / "logs", spec.model_copy(update={"eval_episodes": 10})).run.best_model, "agent.zip")
    Path(spec.skillset).unlink()
    agent = canter.load("agent.zip")
    env = agent.make_env()
    assert evaluate(agent, [env], 20, seed=0).success_rate >= 0.9
    observation, names, has_won = env.reset(seed=0)[0], [], False
    agent.reset()
    while not has_won:
        observation, _, has_won, _, _ = env.step(agent.act(observation))
        names.append(agent.active_skill)
    assert (names[0], names[-1]) == ("walk", "drag")
    assert cli("enjoy", "agent.zip", "--gif", "a.gif", "-n", len(names))[0] == 0
    frames = imageio.v3.imread("a.gif")
    assert (len(frames), frames[0].any(), frames[1].any()) == (2, True, True)  # black but for the two names
    assert "cannot be exported" in cli("export", "agent.zip")[2]


def test_her_recomputes_a_decisions_reward_and_discount_over_its_steps(tmp_path):
    seen = {}
    spec = crate_spec(tmp_path, HER, algo="skill_ddpg", noise="pepsnorm_0.1_0.5", n_timesteps=150)
    train(
        spec,
        Outputs(log_folder=tmp_path),
        [toys.Call(lambda callback: seen.update(buffer=callback.model.replay_buffer))],
    )
    buffer, rows = seen["buffer"], np.flatnonzero(seen["buffer"].ep_length)
    assert (-buffer.rewards[rows] <= buffer.path_lengths[rows]).all()
    assert {tuple(row) for row in buffer.actions[rows, 0, :2]} == {(0, 1), (1, 0)}
    buffer.paths[rows[0], 0, :4, 0], buffer.path_lengths[rows[0]] = [0.0, 0.5, 0.55, 9.0], 3
    buffer.next_observations["achieved_goal"][:] = 0.5
    assert buffer._get_virtual_samples(rows[:1], np.zeros(1, int)).rewards.item() == -1
    buffer.paths[rows[0], 0, 2, 0] = 0.7
    assert buffer._get_virtual_samples(rows[:1], np.zeros(1, int)).rewards.item() == pytest.approx(-1 - 0.99**2)
    buffer.actions[..., -1] = buffer.path_lengths
    sample = buffer.sample(64)
    assert len(sample.actions[:, -1].unique()) > 1
    assert sample.discounts[:, 0].tolist() == pytest.approx((0.99 ** sample.actions[:, -1]).tolist())


@pytest.mark.parametrize(("algo", "prioritized"), [("skill_ddpg", None), ("skill_dqn", {})])
def test_without_her_a_replayed_decision_is_discounted_by_its_length(algo, prioritized, tmp_path):
    steps, models = [], []

    def watch(callback):
        (info,) = callback.locals["infos"]
        steps.append((info["primitive_steps"], info["is_success"], info["TimeLimit.truncated"]))
        models.append(callback.model)

    settings = {"gamma": 0.9, "learning_starts": 1000}
    spec = crate_spec(tmp_path, settings, algo=algo, prioritized_replay=prioritized, n_timesteps=600)
    train(spec, Outputs(log_folder=tmp_path), [toys.Call(watch)])
    buffer, (lengths, terminated, truncated) = models[0].replay_buffer, np.transpose(steps)
    assert len(set(lengths)) > 2
    assert terminated.any()
    assert truncated.any()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np.random, "randint", lambda _, high, size: np.arange(np.prod(size)) % high)
        batch = buffer.sample(len(steps))
    assert (0.9 * (1 - batch.dones[:, 0])).tolist() == pytest.approx(0.9**lengths * (1 - terminated), abs=1e-6)
    assert batch.rewards[:, 0].tolist() == pytest.approx(-(1 - 0.9 ** (lengths - terminated)) / 0.1, abs=1e-5)


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_ppos_returns_do_not_depend_on_how_skills_divide_an_episode(engine, tmp_path):
    steps, seen = [], {}

    def watch(callback):
        seen["buffer"] = callback.model.rollout_buffer
        steps.append(callback.locals["infos"][0])
        if "terminal_observation" in steps[-1]:
            last = callback.model.policy.obs_to_tensor(steps[-1]["terminal_observation"])[0]
            steps[-1]["value"] = callback.model.policy.predict_values(last).item() * steps[-1]["TimeLimit.truncated"]

    settings = {"gamma": 0.9, "gae_lambda": 1, "n_steps": 64}
    spec = crate_spec(tmp_path, settings, algo="ppo", engine=engine, n_timesteps=65, commit_for=3)
    train(spec, Outputs(log_folder=tmp_path), [toys.Call(watch)])
    ends = [index for index, info in enumerate(steps) if "value" in info]
    assert {steps[end]["is_success"] for end in ends} == {True, False}
    for start, end in itertools.pairwise([-1, *ends]):
        for index in range(start + 1, end + 1):
            length = sum(info["primitive_steps"] for info in steps[index : end + 1])
            expected = -(1 - 0.9 ** (length - steps[end]["is_success"])) / 0.1 + 0.9**length * steps[end]["value"]
            assert seen["buffer"].returns.ravel()[index] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("engine", ["sb3", "jax"])
@pytest.mark.parametrize("wrappers", [[], ["stable_baselines3.common.vec_env.VecExtractDictObs"]], ids=["dict", "box"])
def test_an_n_step_return_is_that_of_the_env_steps_in_its_decisions(wrappers, engine, tmp_path, monkeypatch):
    steps, drawn, compute = [], [], n_step.n_step_returns

    def noting(reward_at, dones, timeouts, first, *others):
        last, returns, discounts = result = compute(reward_at, dones, timeouts, first, *others)
        weights = discounts * (1 - dones[last] * (1 - timeouts[last]))
        drawn.extend((len(steps), *row) for row in zip(first.ravel(), returns.ravel(), weights.ravel(), strict=True))
        return result

    for module in (n_step, gather):
        monkeypatch.setattr(module, "n_step_returns", noting)
    settings = {"gamma": 0.9, "n_steps": 3, "learning_starts": 400, "train_freq": 8}
    flat = [{wrapper: {"key": "observation"}} for wrapper in wrappers]
    spec = crate_spec(tmp_path, settings, algo="dqn", engine=engine, vec_env_wrapper=flat, n_timesteps=600)
    train(spec, Outputs(log_folder=tmp_path), [toys.Call(lambda callback: steps.append(callback.locals["infos"][0]))])
    assert len(drawn) > 20
    for stored, first, total, weight in drawn:
        decisions = steps[first : min(first + 3, stored)]
        count = next((n for n, info in enumerate(decisions, 1) if "terminal_observation" in info), len(decisions))
        length, won = sum(info["primitive_steps"] for info in decisions[:count]), decisions[count - 1]["is_success"]
        assert (total, weight) == pytest.approx((-(1 - 0.9 ** (length - won)) / 0.1, 0.9**length * (not won)), abs=1e-5)


def test_a_trained_run_is_a_skill_through_its_maps(finished_run, tmp_path, monkeypatch):
    (tmp_path / "maps.py").write_text(
        "def see(observation): return observation['observation'][:2] + 50\n"
        "def act(action): return [action[0] / 20, 0]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    text = f"skills:\n  aim: {{run: '{finished_run.path}', observation: 'maps:see', action: 'maps:act'}}"
    spec = with_skills(small_spec(**CRATE, algo="skill_dqn", skillset=crates.write_skills(tmp_path, text)))
    agent, skill = canter.load(train_in(tmp_path, spec).run.path), canter.load(finished_run.path)
    observation, _ = (env := agent.make_env()).reset(seed=0)
    for _ in range(4):  # it has a frame stack and statistics
        action = agent.act(observation)
        assert action.tolist() == pytest.approx([skill.act(observation["observation"][:2] + 50)[0] / 20, 0])
        observation = env.step(action)[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("commit_for", "comit_for"), "Did you mean 'commit_for'"),
        (("    stop: crates:is_there\n  drag", "    stpo: x\n  drag"), "the skill walk has no 'stpo'"),
        (("crates:walk", "crates:wakl"), "Did you mean 'walk'"),
        (("crates:walk", "os:abort"), "os:abort should take one or more of these"),
        (("crates:walk", "crates:at_the_goal"), "the skill walk gave the action"),
        (("function: crates:walk", "run: nowhere"), "the run of walk"),
        (("function: crates:walk", "observation: crates:walk"), "needs a run or a function"),
        (("low: -1, high: 1", "low: 1, high: -1"), "needs a low below its high"),
        (("  walk:", "  ../walk:"), "names files and columns"),
    ],
)
def test_a_mistake_in_a_skill_set_is_named(change, message, cli, tmp_path):
    file = crates.write_skills(text=crates.SKILLS.replace(*change))
    status, _, err = cli("train", "--algo", "skill_dqn", "--env", CRATE["env"], "--skillset", file, "-n", 5)
    assert (status, message in err, list(tmp_path.glob("logs/*/*"))) == (2, True, [])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["skill_dqn"], "skill_dqn needs skills"),
        (["skill_ddpg"], "not a choice with bounded parameters"),
        (["ddpg", "--look-ahead"], "look_ahead needs skills"),
        (["ddpg", "--skillset", "crate.yml"], "Add --look-ahead"),
        (["ddpg", "--skillset", "crate.yml", "--look-ahead"], "Run: canter skills fit crate.yml"),
        (["ddpg", "-params", "look_ahead.depth:12"], "width to the power depth"),
        (["ddpg", "--skillset", "pick_plaec"], "Did you mean 'pick_place'"),
        (["ddpg", "--skillset", "pick_place", "--look-ahead", "--random-features"], "does not work with an encoder"),
    ],
)
def test_flags_that_do_not_go_together(words, message, cli):
    crates.write_skills()
    status, _, err = cli("train", "--env", CRATE["env"], "-n", 5, "--algo", *words)
    assert (status, message in err) == (2, True)


@pytest.mark.early
def test_the_trials_are_written_and_the_models_beat_the_trivial_guesses(fitted):
    rows = read_csv(fitted / "crate_models/drag.csv")
    table = np.array([list(row.values()) for row in rows], np.float32)
    assert (len(rows), list(rows[0])[5:7], list(rows[0])[-1]) == (
        600,
        ["parameter_to", "end_achieved_goal_0"],
        "success",
    )
    spec = crate_spec(fitted, algo="skill_dqn")
    trials = Trials(table[:, :5], table[:, 5:6], np.insert(table[:, 6:10], 1, table[:, 1], axis=1), table[:, 10] > 0)
    arrays, report = fit(load_skills(spec.skills)[1], trials, StateLayout(make_env(spec).observation_space), 1500)
    for errors in (report.errors["state"], report.errors["goal"]):
        assert 3 * errors.regressor < min(errors.no_change, errors.mean_change) > 2 * errors.memory
    assert report.accuracy > 0.75 > report.majority
    assert arrays["inputs/mean"] == pytest.approx(table[:480, :6].mean(axis=0), abs=1e-5)


def test_models_of_other_skills_are_refused(fitted, cli):
    file = crates.write_skills(text=crates.SKILLS.replace("function: crates:walk", "function: crates:drag"))
    words = ["--skillset", file, "--look-ahead", "-params", f"look_ahead.models:{fitted / 'crate_models'}"]
    assert "was fitted to other skills" in cli("train", "--algo", "td3", "-n", 5, "--env", CRATE["env"], *words)[2]


@pytest.mark.parametrize(
    ("algo", "engine", "successor"),
    [("ddpg", "jax", "regressor"), ("td3", "sb3", "memory"), ("sac", "sb3", "regressor"), ("xqc", "jax", "memory")],
)
def test_look_ahead_fills_the_buffer_with_primitive_successes(algo, engine, successor, fitted, tmp_path):
    fields = {"algo": algo, "engine": engine, "n_envs": 2, "n_timesteps": 400, "normalize": True}
    fields["look_ahead"] = {"successor": successor, "epsilon_start": 1, "epsilon_end": 1}
    run = train_in(tmp_path, crate_spec(fitted, HER | {"learning_starts": 360}, **fields), record=tmp_path / "data").run
    assert load(small_spec(**CRATE), tmp_path / "data").terminated.mean() > 0.7  # at random, under 0.1
    agent = canter.load(run.path)
    assert agent.act(agent.make_env().reset()[0]).shape == (2,)
    assert (agent.active_skill, record_of(run.path)["step"]) == (None, 400)


def test_a_start_from_a_look_ahead_run_takes_its_buffer_without_the_skills(fitted, tmp_path, cli):
    spec = crate_spec(fitted, algo="td3", engine="sb3", n_timesteps=20, look_ahead={"successor": "memory"})
    run = train_in(tmp_path, spec.model_copy(update={"save_replay_buffer": True})).run
    assert ", replay buffer of" in cli("train", "-i", run.path, "-n", 1, "--eval-episodes", 1)[1]


def test_each_of_several_learners_looks_ahead_and_relabels(fitted, tmp_path):
    fields = {"algo": "ddpg", "engine": "jax", "learners": 2, "n_timesteps": 400, "normalize": True}
    fields["look_ahead"] = {"epsilon_start": 1, "epsilon_end": 1}
    spec = crate_spec(fitted, HER | {"learning_starts": 180}, **fields)
    run = train(spec, Outputs(log_folder=tmp_path), [groups.Witness(tmp_path)]).run
    for number in range(2):
        assert (
            np.mean([line.endswith("True") for line in run.monitor(number).read_text().splitlines()[2:]]) > 0.7
        )  # at random, under 0.1
    first, second = map(torch.load, tmp_path.glob("*.pt"))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert first["updates"] == 20


def test_a_skill_runs_to_its_end_and_no_further_than_its_episode(fitted, tmp_path):
    spec = crate_spec(fitted, HER, algo="ddpg", look_ahead={"epsilon_start": 0.3, "epsilon_end": 0.3}, n_timesteps=300)
    spec, history = spec.model_copy(update={"env_kwargs": {"max_episode_steps": 7}}), []

    def watch(callback):
        runner, observation = callback.model.explorers[-1].runners[0], callback.locals["new_obs"]
        is_done = runner.passes("stop", {key: part[0] for key, part in observation.items()})
        history.append((runner.active and runner._steps, is_done, callback.locals["dones"][0]))

    train(spec, Outputs(log_folder=tmp_path), [toys.Call(watch)])
    after_an_episode = {now for (was, _, ended), (now, *_) in itertools.pairwise(history) if was and ended}
    assert after_an_episode == {None, 1}
    under_way = [
        (was, now) for (was, done, ended), (now, *_) in itertools.pairwise(history) if was and not (done or ended)
    ]
    assert len(under_way) > 30
    assert all(now == was + 1 for was, now in under_way)


@pytest.mark.parametrize(
    "fields", [{"algo": "skill_ddpg"}, {"algo": "ddpg", "look_ahead": True}], ids=["chosen", "ahead"]
)
def test_a_run_resumes_and_starts_another_without_the_skills_files(fields, fitted, tmp_path):
    shutil.copytree(fitted, tmp_path / "set")
    run = train_in(tmp_path, crate_spec(tmp_path / "set", HER, n_timesteps=130, **fields)).run
    shutil.rmtree(tmp_path / "set")
    assert canter.resume(run.path, 160).step >= 160
    again = canter.train(fields["algo"], None, 20, trained_agent=run.path, log_folder=tmp_path, buffer_size=50)
    assert again.status == "finished"


def test_a_saved_buffer_keeps_the_steps_within_its_decisions(tmp_path):
    spec, seen = crate_spec(tmp_path, HER, algo="skill_ddpg", save_replay_buffer=True), []
    again = spec.model_copy(update={"trained_agent": str(train_in(tmp_path, spec).run.final_model), "n_timesteps": 1})
    look = toys.Call(lambda callback: seen.append(callback.model.replay_buffer))
    train(again, Outputs(log_folder=tmp_path), [look])
    assert seen[0].path_lengths[: seen[0].pos].sum() >= 100


def test_skill_ddpg_acts_and_exports_in_an_envs_own_choice_and_parameters(tmp_path, cli):
    spec = small_spec(
        algo="skill_ddpg", env="crates:Throw-v0", layer_norm=True, noise="pepsnorm_0.1_0.3", n_timesteps=60
    )
    agent = canter.load(run := train_in(tmp_path, spec).run.path)
    assert agent.act(np.float32([0.5])) in agent.action_space
    assert "Outputs: action/power, action/tool" in cli("export", run)[1]


def test_skill_ddpgs_critic_sees_only_the_chosen_skills_parameters(tmp_path):
    run = train_in(tmp_path, crate_spec(tmp_path, algo="skill_ddpg", n_timesteps=200)).run
    policy = SkillDDPG.load(run.path / "resume.zip").policy
    observation = policy.obs_to_tensor(policy.observation_space.sample())[0]
    actions = torch.tensor([[1, 0, 0.3, 0.5], [1, 0, 0.3, -0.9], [1, 0, -0.4, 0.5], [0, 1, 0.3, 0.5]])
    walk, same, other, drag = (policy.critic(observation, action[None])[0].item() for action in actions)
    assert walk == same != other
    assert policy.critic.of_each_choice(observation, actions[:1, 2:]).tolist() == [
        pytest.approx([walk, drag], abs=1e-6)
    ]


def test_skill_ddpg_learns_a_choice_and_its_parameter(tmp_path):
    settings = {"learning_rate": 0.01, "batch_size": 64, "learning_starts": 100, "policy_kwargs": {"net_arch": [32]}}
    spec = small_spec(settings, algo="skill_ddpg", env="crates:Throw-v0", noise="pepsnorm_0.1_0.5", n_timesteps=700)
    agent = canter.load(train_in(tmp_path, spec).run.path, "final")
    assert evaluate(agent, [agent.make_env()], 50, seed=0).mean_return > 0.8  # random actions get 0


@pytest.mark.slow
def test_look_ahead_teaches_the_bare_actor(tmp_path):
    options = {"skillset": "pick_place", "look_ahead": True, "seed": 0, "log_folder": tmp_path}
    agent = canter.train("ddpg", "PickPlaceBullet-v0", 40_000, **options).load()
    assert evaluate(agent, [agent.make_env()], 50, seed=0).success_rate >= 0.7  # under 0.1 without skills
