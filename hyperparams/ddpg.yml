# ddpg's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# Values marked zoo were published by RL Baselines3 Zoo 2.9.2 (MIT licence). SB3's defaults are left out.

default:  # unmeasured, zoo
  n_timesteps: 1_000_000
  noise_std: 0.1
  noise_type: normal

# The gripper
PickPlaceBullet-v0: &gripper  # measured
  n_timesteps: 200_000
  n_envs: 8
  eval_episodes: 50
  eval_freq: 20_000
  layer_norm: true
  noise: epsnorm_0.1_0.2
  normalize: {norm_reward: false, clip_obs: 5}
  batch_size: 256
  buffer_size: 500_000
  gamma: 0.95
  gradient_steps: 32
  learning_starts: 1000
  policy_kwargs: {net_arch: [128, 128]}
  replay_buffer_class: HerReplayBuffer
  tau: 0.02
  train_freq: 8
ReachBullet-v0: &subtask  # measured
  <<: *gripper
  n_timesteps: 20_000
  eval_freq: 4000
  buffer_size: 100_000
  gamma: 0.9
  policy_kwargs: {net_arch: [64, 64]}
TransferBullet-v0: *subtask  # measured
GraspBullet-v0:  # measured
  <<: *subtask
  n_timesteps: 80_000
  eval_freq: 10_000
  env_kwargs: {in_hand: 0.5}
  training_only_kwargs: [in_hand]
StackBullet-v0:  # measured: with look-ahead, tuned with seed 10
  <<: *gripper
  n_timesteps: 160_000
  learning_rate: lin_1e-3  # at a constant rate, its success swings between 40 and 90%

# Classic control
MountainCarContinuous-v0:  # unmeasured, zoo
  n_timesteps: 300_000
  noise_std: 0.5
  noise_type: ornstein-uhlenbeck
  policy_kwargs: {net_arch: [400, 300]}
Pendulum-v1:  # measured
  n_timesteps: 10_000
  batch_size: 64
  eval_freq: 2000
  gamma: 0.98
  learning_rate: 0.002
  learning_starts: 500
  noise_std: 0.1
  noise_type: normal
  tau: 0.02
  policy_kwargs: {net_arch: [64, 64]}

# Box2D
LunarLanderContinuous-v3: &lunarlandercontinuous  # unmeasured, zoo
  n_timesteps: 300_000
  buffer_size: 200_000
  gamma: 0.98
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs: {net_arch: [400, 300]}
BipedalWalker-v3:  # unmeasured, zoo
  <<: *lunarlandercontinuous
  n_timesteps: 1_000_000
BipedalWalkerHardcore-v3:  # unmeasured, zoo
  n_timesteps: 10_000_000
  learning_rate: lin_7e-4
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs: {net_arch: [400, 300]}

# PyBullet
HalfCheetahBulletEnv-v0: &halfcheetahbullet  # unmeasured, zoo
  n_timesteps: 1_000_000
  buffer_size: 200_000
  gamma: 0.98
  learning_rate: 0.0007
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs: {net_arch: [400, 300]}
AntBulletEnv-v0: *halfcheetahbullet  # unmeasured, zoo
HopperBulletEnv-v0: *halfcheetahbullet  # unmeasured, zoo
Walker2DBulletEnv-v0: *halfcheetahbullet  # unmeasured, zoo
HumanoidBulletEnv-v0:  # unmeasured, zoo
  n_timesteps: 2_000_000
  buffer_size: 200_000
  gamma: 0.98
  gradient_steps: -1
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  train_freq: [1, episode]
  policy_kwargs: {net_arch: [400, 300]}
ReacherBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  n_timesteps: 300_000
InvertedDoublePendulumBulletEnv-v0: *halfcheetahbullet  # unmeasured, zoo
InvertedPendulumSwingupBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  n_timesteps: 300_000

# MuJoCo
HalfCheetah-v5: &halfcheetah  # unmeasured, zoo for v4
  n_timesteps: 1_000_000
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs: {net_arch: [400, 300]}
Ant-v5: *halfcheetah  # unmeasured, zoo for v4
Hopper-v5: *halfcheetah  # unmeasured, zoo for v4
Walker2d-v5: *halfcheetah  # unmeasured, zoo for v4
Humanoid-v5: &humanoid  # unmeasured, zoo for v4
  <<: *halfcheetah
  n_timesteps: 2_000_000
Swimmer-v5: &swimmer  # unmeasured, zoo for v4
  <<: *halfcheetah
  gamma: 0.9999

# Goal envs
FetchReach-v4: &reach  # unmeasured
  n_timesteps: 30_000
  policy: MultiInputPolicy
  normalize: {norm_reward: false}
  gamma: 0.95
  learning_starts: 1000
  noise_std: 0.2
  noise_type: normal
  replay_buffer_class: HerReplayBuffer
  policy_kwargs: {net_arch: [64, 64]}
PandaReach-v3: *reach  # unmeasured

# A state with an image
PointBullet-v0:  # measured
  n_timesteps: 30_000
  n_envs: 4
  eval_episodes: 50
  eval_freq: 5000
  layer_norm: true
  noise: normal_0.2
  normalize: {norm_reward: false}
  batch_size: 64
  buffer_size: 30_000
  gamma: 0.7
  gradient_steps: 2
  learning_rate: 0.001
  learning_starts: 1000
  policy_kwargs: {net_arch: [64, 64]}
  tau: 0.02
  train_freq: 4

# The same entries under RL Zoo's ids
HalfCheetah-v4: *halfcheetah  # unmeasured, zoo
Ant-v4: *halfcheetah  # unmeasured, zoo
Hopper-v4: *halfcheetah  # unmeasured, zoo
Walker2d-v4: *halfcheetah  # unmeasured, zoo
Humanoid-v4: *humanoid  # unmeasured, zoo
Swimmer-v4: *swimmer  # unmeasured, zoo
