# tqc's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# Values marked zoo were published by RL Baselines3 Zoo 2.9.2 (MIT licence). SB3's defaults are left out.

default: &default  # measured: the MuJoCo presets' recipe with one env, tuned there with seeds 10 to 14
  n_timesteps: 1_000_000
  eval_freq: 50_000
  normalize: {clip_obs: 5, gamma: 0.98}
  layer_norm: true
  scale_features: true
  recency_bias: 2
  batch_size: 128
  ent_coef: auto_0.01
  entropy_per_action: -0.5
  gradient_steps: 32
  learning_rate: lin_1.2e-3
  learning_starts: 5000
  n_steps: 3
  policy_delay: 2
  tau: 0.03
  top_quantiles_to_drop_per_net: 3
  train_freq: 128
  policy_kwargs: {net_arch: [128, 128], n_quantiles: 12}

# Classic control
MountainCarContinuous-v0:  # unmeasured, zoo
  n_timesteps: 50_000
  batch_size: 512
  buffer_size: 50_000
  ent_coef: 0.1
  gamma: 0.9999
  gradient_steps: 32
  learning_starts: 0
  tau: 0.01
  train_freq: 32
  use_sde: true
  policy_kwargs: {log_std_init: -3.67, net_arch: [64, 64], use_expln: true}
Pendulum-v1:  # measured
  n_timesteps: 10_000
  batch_size: 64
  eval_freq: 2000
  gamma: 0.98
  learning_rate: 0.002
  learning_starts: 500
  tau: 0.02
  policy_kwargs: {net_arch: [64, 64]}

# Box2D
LunarLanderContinuous-v3: &box2d  # measured
  <<: *default
  n_timesteps: 500_000
BipedalWalker-v3: *box2d  # measured
BipedalWalkerHardcore-v3:  # unmeasured, zoo
  n_timesteps: 2_000_000
  learning_rate: lin_7.3e-4
  learning_starts: 10_000
  tau: 0.01
  policy_kwargs: {net_arch: [400, 300]}
CarRacing-v3+vae: &carracing  # unmeasured, zoo for v0
  n_timesteps: 1_000_000
  n_envs: 2
  env_wrapper:
    - canter.wrappers.FrameSkip: {skip: 2}
    - canter.wrappers.HistoryWrapper: {horizon: 2}
  normalize: true
  gradient_steps: 10
  train_freq: 8
CarRacing-v3: &carracing_images  # unmeasured: the Zoo's values, with a CNN and a smaller buffer in place of its autoencoder
  <<: *carracing
  policy: CnnPolicy
  env_wrapper:
    - canter.wrappers.FrameSkip: {skip: 2}
  frame_stack: 2
  normalize: {norm_obs: false}
  buffer_size: 50_000

# PyBullet. With eight envs, the walkers collect the default's 128 steps between updates in less time.
HalfCheetahBulletEnv-v0: &walker  # measured
  <<: *default
  n_timesteps: 1_500_000
  n_envs: 8
  eval_freq: 100_000
  eval_episodes: 3
  gamma: 0.98
  train_freq: 16
AntBulletEnv-v0: *walker  # measured
HopperBulletEnv-v0: *walker  # measured
Walker2DBulletEnv-v0:  # measured
  <<: *walker
  gamma: 0.96  # at 0.99 it learned to stand still
ReacherBulletEnv-v0: &reacherbullet  # unmeasured, zoo
  n_timesteps: 300_000
  buffer_size: 300_000
  gamma: 0.98
  gradient_steps: 8
  learning_rate: 0.00073
  learning_starts: 10_000
  tau: 0.02
  train_freq: 8
  use_sde: true
  policy_kwargs: {log_std_init: -3, net_arch: [400, 300], use_expln: true}
HumanoidBulletEnv-v0:  # unmeasured, zoo
  <<: *reacherbullet
  n_timesteps: 10_000_000
  learning_rate: lin_7.3e-4
  top_quantiles_to_drop_per_net: 5
InvertedDoublePendulumBulletEnv-v0:  # unmeasured, zoo
  <<: *reacherbullet
  n_timesteps: 500_000
InvertedPendulumSwingupBulletEnv-v0: *reacherbullet  # unmeasured, zoo
MinitaurBulletEnv-v0:  # unmeasured, zoo
  n_timesteps: 1_000_000
  buffer_size: 100_000
  learning_starts: 10_000

# MuJoCo, with eight envs too
Walker2d-v5: &mujoco  # measured
  <<: *default
  n_timesteps: 750_000
  n_envs: 8
  eval_freq: 100_000
  eval_episodes: 3
  train_freq: 16
Hopper-v5:  # measured
  <<: *mujoco
  n_timesteps: 1_000_000
  gamma: 0.995
HalfCheetah-v5:  # measured
  <<: *mujoco
  n_timesteps: 1_000_000
  n_steps: 1
Ant-v5:  # measured
  <<: *mujoco
  n_timesteps: 680_000
  gamma: 0.985
Humanoid-v5:  # measured
  <<: *mujoco
  n_timesteps: 1_000_000
  gamma: 0.98
Swimmer-v5: &swimmer  # unmeasured, zoo for v4
  n_timesteps: 1_000_000
  gamma: 0.999
  learning_starts: 10_000

# Goal envs
FetchReach-v4: &fetchreach  # unmeasured, zoo for v1
  n_timesteps: 20_000
  policy: MultiInputPolicy
  normalize: true
  gamma: 0.95
  learning_rate: 0.001
  learning_starts: 1000
  replay_buffer_class: HerReplayBuffer
  replay_buffer_kwargs: {goal_selection_strategy: future, n_sampled_goal: 4}
  policy_kwargs: {net_arch: [64, 64], n_critics: 1}
FetchPush-v4: &fetchpush  # unmeasured, zoo for v1
  n_timesteps: 1_000_000
  policy: MultiInputPolicy
  batch_size: 2048
  gamma: 0.95
  learning_rate: 0.001
  replay_buffer_class: HerReplayBuffer
  replay_buffer_kwargs: {goal_selection_strategy: future, n_sampled_goal: 4}
  tau: 0.05
  policy_kwargs: {net_arch: [512, 512, 512], n_critics: 2}
FetchSlide-v4: &fetchslide  # unmeasured, zoo for v1
  <<: *fetchpush
  n_timesteps: 3_000_000
FetchPickAndPlace-v4: *fetchpush  # unmeasured, zoo for v1
PandaReach-v3: *fetchreach  # unmeasured, zoo for v1
PandaPush-v3: *fetchpush  # unmeasured, zoo for v1
PandaSlide-v3: &pandaslide  # unmeasured, zoo for v1
  <<: *fetchpush
  n_timesteps: 3_000_000
PandaPickAndPlace-v3: *fetchpush  # unmeasured, zoo for v1
PandaStack-v3: *fetchpush  # unmeasured, zoo for v1
parking-v0:  # unmeasured, zoo
  n_timesteps: 100_000
  policy: MultiInputPolicy
  batch_size: 512
  gamma: 0.98
  learning_rate: 0.0015
  learning_starts: 500
  replay_buffer_class: HerReplayBuffer
  replay_buffer_kwargs: {goal_selection_strategy: episode, n_sampled_goal: 4}
  policy_kwargs: {net_arch: [512, 512, 512], n_critics: 2}

# Envs of other packages, which --gym-packages imports
A1Walking-v0:  # unmeasured, zoo
  <<: *reacherbullet
  n_timesteps: 1_000_000
RocketLander-v0:  # unmeasured, zoo
  n_timesteps: 3_000_000
  env_wrapper:
    - canter.wrappers.FrameSkip: {skip: 4}
    - canter.wrappers.HistoryWrapper: {horizon: 2}

# The same entries under RL Zoo's ids
HalfCheetah-v4: &halfcheetah  # unmeasured, zoo
  n_timesteps: 1_000_000
  learning_starts: 10_000
Ant-v4: *halfcheetah  # unmeasured, zoo
Hopper-v4:  # unmeasured, zoo
  <<: *halfcheetah
  top_quantiles_to_drop_per_net: 5
Walker2d-v4: *halfcheetah  # unmeasured, zoo
Humanoid-v4:  # unmeasured, zoo
  <<: *halfcheetah
  n_timesteps: 2_000_000
Swimmer-v4: *swimmer  # unmeasured, zoo
FetchReach-v1: *fetchreach  # unmeasured, zoo
FetchPush-v1: *fetchpush  # unmeasured, zoo
FetchSlide-v1: *fetchslide  # unmeasured, zoo
FetchPickAndPlace-v1: *fetchpush  # unmeasured, zoo
PandaReach-v1: *fetchreach  # unmeasured, zoo
PandaPush-v1: *fetchpush  # unmeasured, zoo
PandaSlide-v1: *pandaslide  # unmeasured, zoo
PandaPickAndPlace-v1: *fetchpush  # unmeasured, zoo
PandaStack-v1: *fetchpush  # unmeasured, zoo
CarRacing-v0: *carracing_images  # unmeasured
