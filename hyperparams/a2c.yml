# a2c's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# Values marked zoo were published by RL Baselines3 Zoo 2.9.2 (MIT licence). SB3's defaults are left out.

default:  # unmeasured, zoo
  n_timesteps: 1_000_000

# Classic control
CartPole-v1:  # measured, zoo
  n_timesteps: 500_000
  n_envs: 8
MountainCar-v0:  # unmeasured, zoo
  n_timesteps: 1_000_000
  n_envs: 16
  normalize: true
Acrobot-v1:  # measured, zoo
  n_timesteps: 500_000
  n_envs: 16
  normalize: true
Pendulum-v1:  # measured
  # RL Zoo's preset explores less, and often never swings the pendulum up.
  n_timesteps: 400_000
  n_envs: 8
  normalize: true
  gae_lambda: 0.9
  gamma: 0.9
  learning_rate: lin_7e-4
  n_steps: 8
  use_sde: true
  vf_coef: 0.4
  policy_kwargs: {log_std_init: -1, ortho_init: false}
MountainCarContinuous-v0:  # unmeasured, zoo
  n_timesteps: 100_000
  n_envs: 4
  normalize: true
  n_steps: 100
  sde_sample_freq: 16
  use_sde: true
  policy_kwargs: {log_std_init: 0, ortho_init: false}

# Toy text
FrozenLake-v1: &toytext  # measured
  eval_episodes: 50
  n_timesteps: 100_000
  n_envs: 16
  ent_coef: 0.01
  learning_rate: 0.003
CliffWalking-v1:  # measured
  <<: *toytext
  normalize: {norm_obs: false}
  gamma: 0.95
  env_kwargs: {max_episode_steps: 200}
Blackjack-v1:  # measured
  <<: *toytext
  n_timesteps: 50_000
  env_wrapper: [gymnasium.wrappers.FlattenObservation]

# Box2D
LunarLander-v3:  # measured
  n_timesteps: 1_600_000
  n_envs: 16
  eval_freq: 100_000
  normalize: true
  ent_coef: 0.005
  learning_rate: lin_1.5e-3
  n_steps: 8
  policy_kwargs: {activation_fn: nn.ReLU}
LunarLanderContinuous-v3: &lunarlandercontinuous  # unmeasured, zoo
  n_timesteps: 5_000_000
  n_envs: 4
  normalize: true
  gae_lambda: 0.9
  learning_rate: lin_7e-4
  n_steps: 8
  use_sde: true
  vf_coef: 0.4
  policy_kwargs: {log_std_init: -2, ortho_init: false}
BipedalWalker-v3:  # unmeasured, zoo
  <<: *lunarlandercontinuous
  n_envs: 16
  learning_rate: lin_0.00096
BipedalWalkerHardcore-v3:  # unmeasured, zoo
  <<: *lunarlandercontinuous
  n_timesteps: 200_000_000
  n_envs: 32
  ent_coef: 0.001
  learning_rate: lin_0.0008

# PyBullet
HalfCheetahBulletEnv-v0: &halfcheetahbullet  # unmeasured, zoo
  n_timesteps: 2_000_000
  n_envs: 4
  normalize: true
  gae_lambda: 0.9
  learning_rate: lin_0.00096
  n_steps: 8
  use_sde: true
  vf_coef: 0.4
  policy_kwargs: {log_std_init: -2, ortho_init: false}
Walker2DBulletEnv-v0: *halfcheetahbullet  # unmeasured, zoo
AntBulletEnv-v0: *halfcheetahbullet  # unmeasured, zoo
HopperBulletEnv-v0: *halfcheetahbullet  # unmeasured, zoo
ReacherBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  learning_rate: lin_0.0008

# MuJoCo
HalfCheetah-v5: &halfcheetah  # unmeasured, zoo for v4
  n_timesteps: 1_000_000
  normalize: true
Ant-v5: *halfcheetah  # unmeasured, zoo for v4
Hopper-v5: *halfcheetah  # unmeasured, zoo for v4
Walker2d-v5: *halfcheetah  # unmeasured, zoo for v4
Humanoid-v5: &humanoid  # unmeasured, zoo for v4
  n_timesteps: 2_000_000
  normalize: true
Swimmer-v5: &swimmer  # unmeasured, zoo for v4
  n_timesteps: 1_000_000
  normalize: true
  gamma: 0.9999

# Atari
atari:  # unmeasured, zoo
  n_timesteps: 10_000_000
  policy: CnnPolicy
  n_envs: 16
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  ent_coef: 0.01
  vf_coef: 0.25
  policy_kwargs: {optimizer_class: RMSpropTFLike, optimizer_kwargs: {eps: 1e-5}}
  env_kwargs: {frameskip: 1}  # AtariWrapper skips frames, and ALE/*-v5 would skip them again

# The same entries under RL Zoo's ids
HalfCheetah-v4: *halfcheetah  # unmeasured, zoo
Ant-v4: *halfcheetah  # unmeasured, zoo
Hopper-v4: *halfcheetah  # unmeasured, zoo
Walker2d-v4: *halfcheetah  # unmeasured, zoo
Humanoid-v4: *humanoid  # unmeasured, zoo
Swimmer-v4: *swimmer  # unmeasured, zoo
