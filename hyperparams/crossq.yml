# crossq's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# Values marked zoo were published by RL Baselines3 Zoo 2.9.2 (MIT licence). SB3's defaults are left out.

default:  # unmeasured, zoo
  n_timesteps: 1_000_000

# Classic control
MountainCarContinuous-v0:  # unmeasured, zoo
  n_timesteps: 50_000
  buffer_size: 50_000
  gamma: 0.9999
  gradient_steps: 32
  learning_rate: 0.0007
  policy_delay: 2
  train_freq: 32
  use_sde: true
  policy_kwargs: {use_expln: true, log_std_init: -1, net_arch: [64, 64]}
Pendulum-v1:  # measured
  n_timesteps: 10_000
  batch_size: 64
  eval_freq: 2000
  gamma: 0.98
  learning_rate: 0.002
  learning_starts: 500
  policy_delay: 2
  policy_kwargs: {net_arch: [64, 64]}

# Box2D
LunarLanderContinuous-v3:  # unmeasured, zoo
  n_timesteps: 200_000
  learning_starts: 10_000
BipedalWalker-v3:  # unmeasured, zoo
  n_timesteps: 200_000
  buffer_size: 300_000
  gamma: 0.98
  learning_starts: 10_000
  policy_kwargs: {net_arch: {pi: [256, 256], qf: [1024, 1024]}}

# PyBullet
HalfCheetahBulletEnv-v0: &halfcheetahbullet  # unmeasured, zoo
  n_timesteps: 1_000_000
  buffer_size: 300_000
  gamma: 0.98
  gradient_steps: 8
  learning_rate: 0.00073
  learning_starts: 10_000
  train_freq: 8
  use_sde: true
  policy_kwargs: {use_expln: true, log_std_init: -3}
AntBulletEnv-v0: *halfcheetahbullet  # unmeasured, zoo
HopperBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  learning_rate: lin_7.3e-4
Walker2DBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  learning_rate: lin_7.3e-4

# MuJoCo
HalfCheetah-v5: &halfcheetah  # unmeasured, zoo for v4
  n_timesteps: 5_000_000
  learning_starts: 5000
  policy_kwargs: {net_arch: {pi: [256, 256], qf: [2048, 2048]}}
Ant-v5: *halfcheetah  # unmeasured, zoo for v4
Hopper-v5: *halfcheetah  # unmeasured, zoo for v4
Walker2d-v5: *halfcheetah  # unmeasured, zoo for v4
Humanoid-v5: *halfcheetah  # unmeasured, zoo for v4
HumanoidStandup-v5: *halfcheetah  # unmeasured, zoo for v4
Swimmer-v5: &swimmer  # unmeasured, zoo for v4
  <<: *halfcheetah
  gamma: 0.999

# The same entries under RL Zoo's ids
HalfCheetah-v4: *halfcheetah  # unmeasured, zoo
Ant-v4: *halfcheetah  # unmeasured, zoo
Hopper-v4: *halfcheetah  # unmeasured, zoo
Walker2d-v4: *halfcheetah  # unmeasured, zoo
Humanoid-v4: *halfcheetah  # unmeasured, zoo
HumanoidStandup-v4: *halfcheetah  # unmeasured, zoo
Swimmer-v4: *swimmer  # unmeasured, zoo
