# td3's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# Values marked zoo were published by RL Baselines3 Zoo 2.9.2 (MIT licence). SB3's defaults are left out.

default:  # unmeasured, zoo
  n_timesteps: 1_000_000
  noise_std: 0.1
  noise_type: normal

# Canter
AidaBullet-v0:  # measured: tuned with seeds 10 to 15
  n_timesteps: 120_000
  n_envs: 4
  normalize: {norm_obs: false, gamma: 0.5}  # only rewards, so the zip acts without statistics
  batch_size: 128
  buffer_size: 200_000
  eval_freq: 30_000
  gamma: 0.94  # the reward is dense, and a short horizon is quicker to learn
  gradient_steps: 20
  learning_rate: lin_1.3e-3
  learning_starts: 1000
  mirror: true
  n_steps: 2
  noise_std: 0.22
  noise_type: normal
  overlap: true
  policy_delay: 5
  recency_bias: 1
  target_policy_noise: 0.1
  tau: 0.07
  train_freq: 8
  policy_kwargs: {net_arch: [128, 128], activation_fn: nn.ELU}
QuadrupedBullet-v0: &quadruped  # measured: tuned with seed 10
  n_timesteps: 400_000
  n_envs: 8
  eval_episodes: 10
  eval_freq: 100_000
  normalize: {clip_obs: 5}
  layer_norm: true  # with neither inputs nor layers normalised, the actions drift to their bounds
  scale_features: true
  asymmetric_critic: true
  mirror: true
  overlap: true
  recency_bias: 1
  batch_size: 128
  gamma: 0.9
  gradient_steps: 48
  learning_rate: lin_1.2e-3
  learning_starts: 2000
  n_steps: 2
  noise_std: 0.2
  noise_type: normal
  policy_delay: 2
  target_policy_noise: 0.1
  tau: 0.04
  train_freq: 16
  policy_kwargs: {net_arch: [128, 128]}
QuadrupedMujoco-v0: *quadruped  # unmeasured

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
HalfCheetahBulletEnv-v0: &walker  # measured: tuned on HalfCheetah and Walker2D, with seed 10
  n_timesteps: 800_000
  n_envs: 8
  eval_freq: 80_000
  layer_norm: true
  overlap: true
  batch_size: 128
  buffer_size: 300_000
  gamma: 0.98
  gradient_steps: 32
  learning_rate: lin_1.2e-3
  learning_starts: 5000
  n_steps: 3
  noise_std: 0.5  # with little noise a walker only stands or dives, and with much its gait stays slow
  noise_type: fading
  policy_delay: 6
  target_policy_noise: 0.15
  tau: 0.05
  train_freq: 8
  policy_kwargs: {net_arch: [128, 128]}
AntBulletEnv-v0: *walker  # measured
HopperBulletEnv-v0:  # measured: tuned with seed 10, from tqc's recipe
  n_timesteps: 1_000_000
  n_envs: 8
  eval_episodes: 3
  eval_freq: 100_000
  normalize: {clip_obs: 5}
  layer_norm: true
  scale_features: true
  recency_bias: 2
  batch_size: 128
  gamma: 0.98
  gradient_steps: 32
  learning_rate: lin_1.2e-3
  learning_starts: 5000
  n_steps: 3
  noise_std: 0.4
  noise_type: fading
  target_policy_noise: 0.15
  tau: 0.03
  train_freq: 16
  policy_kwargs: {net_arch: [128, 128]}
Walker2DBulletEnv-v0:  # measured: tuned with seeds 10 to 14
  <<: *walker
  n_timesteps: 1_500_000
  eval_freq: 150_000
  noise: smooth_0.25_0.05  # with the other walkers' noise it can settle for diving forward
  noise_std: null
  noise_type: null
  normalize: {norm_obs: true, norm_reward: false}
  buffer_size: 500_000
  policy_delay: 2
  target_policy_noise: 0.2
  tau: 0.02
  policy_kwargs:
    n_critics: 1  # it learns to walk sooner than with two critics, but its scores vary more
    net_arch: [128, 128]
    optimizer_class: th.optim.AdamW
    optimizer_kwargs: {weight_decay: 0.05}
InvertedDoublePendulumBulletEnv-v0: &bullet  # unmeasured, zoo
  n_timesteps: 1_000_000
  buffer_size: 200_000
  gamma: 0.98
  learning_rate: 0.0007
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs: {net_arch: [400, 300]}
HumanoidBulletEnv-v0:  # unmeasured, zoo
  n_timesteps: 2_000_000
  buffer_size: 200_000
  gamma: 0.98
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs: {net_arch: [400, 300]}
ReacherBulletEnv-v0:  # unmeasured, zoo
  <<: *bullet
  n_timesteps: 300_000
InvertedPendulumSwingupBulletEnv-v0:  # unmeasured, zoo
  <<: *bullet
  n_timesteps: 300_000
MinitaurBulletEnv-v0:  # unmeasured, zoo
  n_timesteps: 1_000_000
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  policy_kwargs: {net_arch: [400, 300]}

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
