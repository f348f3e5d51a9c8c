# ars's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# Values marked zoo were published by RL Baselines3 Zoo 2.9.2 (MIT licence). SB3's defaults are left out.

default:  # unmeasured, zoo
  n_timesteps: 1_000_000
  policy: LinearPolicy
  delta_std: 0.02
  n_delta: 2
  n_top: 2

# Classic control
CartPole-v1:  # measured, zoo
  n_timesteps: 50_000
  policy: LinearPolicy
  n_delta: 2
Pendulum-v1:  # measured
  # With biases, most seeds settle on a constant torque, which scores about -800.
  n_timesteps: 1_500_000
  normalize: {norm_obs: true, norm_reward: false}
  delta_std: 0.15
  learning_rate: lin_0.3
  n_delta: 16
  zero_policy: false
  policy_kwargs: {net_arch: [32], with_bias: false}
Acrobot-v1: &acrobot  # measured, zoo
  n_timesteps: 500_000
  normalize: {norm_obs: true, norm_reward: false}
  delta_std: 0.1
  learning_rate: 0.018
  n_delta: 4
  n_top: 1
  zero_policy: false
  policy_kwargs: {net_arch: [16]}
MountainCar-v0:  # unmeasured, zoo
  n_timesteps: 500_000
  normalize: {norm_obs: true, norm_reward: false}
  delta_std: 0.1
  learning_rate: 0.018
  n_top: 1
  zero_policy: false
  policy_kwargs: {net_arch: [16]}
MountainCarContinuous-v0:  # unmeasured, zoo
  <<: *acrobot
  delta_std: 0.2

# Toy text
FrozenLake-v1: &toytext  # measured
  n_timesteps: 200_000
  policy: LinearPolicy
  eval_episodes: 50
  n_eval_episodes: 5
Blackjack-v1:  # measured
  <<: *toytext
  env_wrapper: [gymnasium.wrappers.FlattenObservation]

# Box2D
LunarLander-v3:  # measured
  # RL Zoo's preset, a small network that follows the best of 6 directions, stays near -100.
  n_timesteps: 1_000_000
  policy: LinearPolicy
  normalize: {norm_obs: true, norm_reward: false}
  delta_std: 0.2
  learning_rate: 0.1
  n_delta: 16
  n_top: 8
LunarLanderContinuous-v3:  # unmeasured, zoo
  <<: *acrobot
  n_timesteps: 2_000_000
BipedalWalker-v3: &bipedalwalker  # unmeasured, zoo
  n_timesteps: 100_000_000
  normalize: {norm_obs: true, norm_reward: false}
  alive_bonus_offset: -0.1
  delta_std: 0.0075
  n_delta: 64
  n_top: 32
  policy_kwargs: {net_arch: [16]}
BipedalWalkerHardcore-v3:  # unmeasured, zoo
  <<: *bipedalwalker
  n_timesteps: 500_000_000

# PyBullet
HalfCheetahBulletEnv-v0: &halfcheetahbullet  # unmeasured, zoo
  n_timesteps: 75_000_000
  normalize: {norm_obs: true, norm_reward: false}
  delta_std: 0.03
  n_top: 8
  zero_policy: false
  policy_kwargs: {net_arch: [64, 64]}
AntBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  n_delta: 32
  n_top: 32
  policy_kwargs: {net_arch: [128, 64]}
Walker2DBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  alive_bonus_offset: -1
  delta_std: 0.025
  learning_rate: 0.03
  n_delta: 40
  n_top: 30
HopperBulletEnv-v0:  # unmeasured, zoo
  n_timesteps: 7_000_000
  policy: LinearPolicy
  normalize: {norm_obs: true, norm_reward: false}
  alive_bonus_offset: -1
  delta_std: 0.025
  learning_rate: 0.01
  n_top: 4
ReacherBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  n_timesteps: 1_000_000

# MuJoCo
Swimmer-v5: &swimmer  # unmeasured, zoo for v4
  n_timesteps: 2_000_000
  policy: LinearPolicy
  delta_std: 0.01
  n_delta: 1
  n_top: 1
Hopper-v5: &hopper  # unmeasured, zoo for v4
  n_timesteps: 7_000_000
  policy: LinearPolicy
  normalize: {norm_obs: true, norm_reward: false}
  alive_bonus_offset: -1
  delta_std: 0.025
  learning_rate: 0.01
  n_top: 4
HalfCheetah-v5: &halfcheetah  # unmeasured, zoo for v4
  n_timesteps: 12_500_000
  policy: LinearPolicy
  normalize: {norm_obs: true, norm_reward: false}
  delta_std: 0.03
  n_delta: 32
  n_top: 4
Walker2d-v5: &walker2d  # unmeasured, zoo for v4
  <<: *hopper
  n_timesteps: 75_000_000
  learning_rate: 0.03
  n_delta: 40
  n_top: 30
Ant-v5: &ant  # unmeasured, zoo for v4
  <<: *hopper
  n_timesteps: 75_000_000
  learning_rate: 0.015
  n_delta: 60
  n_top: 20
Humanoid-v5: &humanoid  # unmeasured, zoo for v4
  n_timesteps: 250_000_000
  policy: LinearPolicy
  normalize: {norm_obs: true, norm_reward: false}
  alive_bonus_offset: -5
  delta_std: 0.0075
  n_delta: 256
  n_top: 256

# Envs of other packages, which --gym-packages imports
A1Walking-v0:  # unmeasured, zoo
  n_timesteps: 2_000_000
  normalize: {norm_obs: true, norm_reward: false}
  delta_std: 0.1
  learning_rate: 0.018
  n_delta: 4
  n_top: 1
  zero_policy: false
  policy_kwargs: {net_arch: [16]}
A1Jumping-v0:  # unmeasured, zoo
  n_timesteps: 75_000_000
  policy: LinearPolicy
  normalize: {norm_obs: true, norm_reward: false}
  delta_std: 0.025
  learning_rate: 0.03
  n_delta: 40
  n_top: 30

# The same entries under RL Zoo's ids
Swimmer-v4: *swimmer  # unmeasured, zoo
Hopper-v4: *hopper  # unmeasured, zoo
HalfCheetah-v4: *halfcheetah  # unmeasured, zoo
Walker2d-v4: *walker2d  # unmeasured, zoo
Ant-v4: *ant  # unmeasured, zoo
Humanoid-v4: *humanoid  # unmeasured, zoo
