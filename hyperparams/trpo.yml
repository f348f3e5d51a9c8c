# trpo's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# Values marked zoo were published by RL Baselines3 Zoo 2.9.2 (MIT licence). SB3's defaults are left out.

default:  # unmeasured, zoo
  n_timesteps: 1_000_000

# Classic control
CartPole-v1:  # measured, zoo
  n_timesteps: 100_000
  n_envs: 2
  batch_size: 512
  cg_damping: 0.001
  gae_lambda: 0.98
  n_critic_updates: 20
  n_steps: 512
Pendulum-v1:  # measured, zoo
  n_timesteps: 100_000
  n_envs: 2
  gamma: 0.9
  n_critic_updates: 15
  n_steps: 1024
  sde_sample_freq: 4
  use_sde: true
Acrobot-v1: &acrobot  # measured, zoo
  n_timesteps: 100_000
  n_envs: 2
  normalize: true
  n_steps: 1024
MountainCar-v0:  # unmeasured, zoo
  <<: *acrobot
  n_critic_updates: 20
MountainCarContinuous-v0:  # unmeasured, zoo
  n_timesteps: 50_000
  n_envs: 2
  normalize: true
  sde_sample_freq: 4
  use_sde: true

# Toy text
FrozenLake-v1: &toytext  # measured
  eval_episodes: 50
  n_timesteps: 100_000
  n_envs: 16
  batch_size: 256
  n_steps: 128
CliffWalking-v1:  # measured
  <<: *toytext
  gae_lambda: 0.5
  gamma: 0.95
  learning_rate: 0.1
  target_kl: 0.05
  policy_kwargs: {net_arch: []}  # a linear policy on one-hot states, which is a table
  env_kwargs: {max_episode_steps: 200}
Blackjack-v1:  # measured
  <<: *toytext
  n_timesteps: 50_000
  env_wrapper: [gymnasium.wrappers.FlattenObservation]

# Box2D
LunarLander-v3:  # measured
  n_timesteps: 800_000
  n_envs: 8
  normalize: true
  batch_size: 256
  cg_damping: 0.01
  gae_lambda: 0.98
  gamma: 0.995
  n_steps: 256
LunarLanderContinuous-v3: &lunarlandercontinuous  # unmeasured, zoo
  n_timesteps: 100_000
  n_envs: 2
  normalize: true
  n_critic_updates: 20
  n_steps: 1024
BipedalWalker-v3:  # unmeasured, zoo
  <<: *lunarlandercontinuous
  n_timesteps: 1_000_000
  cg_max_steps: 25
BipedalWalkerHardcore-v3:  # unmeasured, zoo
  <<: *lunarlandercontinuous
  n_timesteps: 10_000_000
  cg_max_steps: 25

# PyBullet
HalfCheetahBulletEnv-v0: &halfcheetahbullet  # unmeasured, zoo
  n_timesteps: 2_000_000
  n_envs: 2
  normalize: true
  cg_max_steps: 25
  n_critic_updates: 20
  n_steps: 1024
AntBulletEnv-v0: *halfcheetahbullet  # unmeasured, zoo
Walker2DBulletEnv-v0: *halfcheetahbullet  # unmeasured, zoo
HopperBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  n_timesteps: 1_000_000
ReacherBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  n_timesteps: 300_000
  policy_kwargs:
    log_std_init: -1
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
HumanoidBulletEnv-v0: &humanoidbullet  # unmeasured, zoo
  n_timesteps: 10_000_000
  n_envs: 8
  normalize: true
  batch_size: 64
  learning_rate: 0.00025
InvertedDoublePendulumBulletEnv-v0:  # unmeasured, zoo
  <<: *humanoidbullet
  n_timesteps: 2_000_000
InvertedPendulumSwingupBulletEnv-v0:  # unmeasured, zoo
  <<: *humanoidbullet
  n_timesteps: 2_000_000
MinitaurBulletEnv-v0: &minitaur  # unmeasured, zoo
  <<: *humanoidbullet
  n_timesteps: 2_000_000
MinitaurBulletDuckEnv-v0: *minitaur  # unmeasured, zoo

# MuJoCo
Ant-v5: &ant  # unmeasured, zoo for v4
  n_timesteps: 1_000_000
  n_envs: 2
  normalize: true
  cg_max_steps: 25
  n_critic_updates: 20
  n_steps: 1024
HalfCheetah-v5: &halfcheetah  # unmeasured, zoo for v4
  <<: *ant
  target_kl: 0.04
Hopper-v5: *ant  # unmeasured, zoo for v4
Walker2d-v5: *ant  # unmeasured, zoo for v4
Humanoid-v5: &humanoid  # unmeasured, zoo for v4
  <<: *ant
  n_timesteps: 2_000_000
Swimmer-v5: &swimmer  # unmeasured, zoo for v4
  <<: *ant
  gamma: 0.9999

# The same entries under RL Zoo's ids
Ant-v4: *ant  # unmeasured, zoo
HalfCheetah-v4: *halfcheetah  # unmeasured, zoo
Hopper-v4: *ant  # unmeasured, zoo
Walker2d-v4: *ant  # unmeasured, zoo
Humanoid-v4: *humanoid  # unmeasured, zoo
Swimmer-v4: *swimmer  # unmeasured, zoo
