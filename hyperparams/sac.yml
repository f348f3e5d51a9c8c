# sac's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# Values marked zoo were published by RL Baselines3 Zoo 2.9.2 (MIT licence). SB3's defaults are left out.

default:  # unmeasured, zoo
  n_timesteps: 1_000_000

AidaBullet-v0:  # measured
  n_timesteps: 160_000
  n_envs: 4
  batch_size: 128
  buffer_size: 200_000
  ent_coef: auto_0.1
  eval_freq: 40_000
  gamma: 0.94
  gradient_steps: 16
  learning_rate: lin_1.5e-3
  learning_starts: 2000
  n_steps: 3
  overlap: true
  tau: 0.02
  train_freq: 8
  policy_kwargs: {net_arch: [128, 128]}

# Driving, for use with -vae
DriveBullet-v0:  # measured
  n_timesteps: 10_000
  env_wrapper:
    - canter.wrappers.SteeringRateLimit: {max_change: 0.15}
    - canter.wrappers.JerkPenalty: {weight: 35}
    - canter.wrappers.CommandHistory: {n_commands: 4}
    - canter.wrappers.ActionSmoothingWrapper: {smoothing_coef: 0.7}
  batch_size: 128
  buffer_size: 30_000
  ent_coef: auto_0.1
  eval_episodes: 2
  eval_freq: 4000
  gamma: 0.95
  gradient_steps: 16
  learning_rate: lin_1e-3
  learning_starts: 300
  n_steps: 3
  sde_sample_freq: 8
  tau: 0.02
  train_freq: 8
  use_sde: true  # independent noise at each step would only incur the jerk penalty
  use_sde_at_warmup: true
  policy_kwargs: {activation_fn: nn.ELU, net_arch: [32, 32]}  # a larger network overfits in so few steps
CarRacing-v3+vae:  # measured: tuned with seeds 0, 1 and 10
  n_timesteps: 120_000
  env_wrapper:
    - canter.wrappers.FrameSkip: {skip: 4}
    - canter.wrappers.DeadZone  # or the brake is never quite released
    - gymnasium.wrappers.ClipReward: {min_reward: -5, max_reward: 4}  # top speed earns nothing more, and causes spins
    - canter.wrappers.CommandHistory: {n_commands: 1}
  frame_stack: 2
  normalize: {norm_obs: false}
  eval_episodes: 4
  eval_freq: 40_000
  layer_norm: true
  batch_size: 128
  buffer_size: 120_000
  ent_coef: auto_0.1
  gamma: 0.98
  gradient_steps: 8
  learning_rate: lin_1e-3
  learning_starts: 500
  n_steps: 3
  tau: 0.02
  train_freq: 8
  policy_kwargs: {net_arch: [128, 128]}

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
LunarLanderContinuous-v3: &lunarlandercontinuous  # unmeasured, zoo
  n_timesteps: 500_000
  learning_rate: lin_7.3e-4
  learning_starts: 10_000
  tau: 0.01
  policy_kwargs: {net_arch: [400, 300]}
BipedalWalker-v3:  # unmeasured, zoo
  n_timesteps: 500_000
  buffer_size: 300_000
  gamma: 0.98
  gradient_steps: 64
  learning_rate: 0.00073
  learning_starts: 10_000
  tau: 0.02
  train_freq: 64
  use_sde: true
  policy_kwargs: {log_std_init: -3, net_arch: [400, 300], use_expln: true}
BipedalWalkerHardcore-v3:  # unmeasured, zoo
  <<: *lunarlandercontinuous
  n_timesteps: 10_000_000
  ent_coef: 0.005
CarRacing-v3:  # unmeasured: the Zoo's values, with a CNN and a smaller buffer in place of its autoencoder
  n_timesteps: 1_000_000
  n_envs: 2
  policy: CnnPolicy
  env_wrapper:
    - canter.wrappers.FrameSkip: {skip: 2}
  frame_stack: 2
  normalize: {norm_obs: false}
  buffer_size: 50_000
  gradient_steps: 10
  learning_rate: 0.00073
  learning_starts: 1000
  tau: 0.02
  train_freq: 8
  use_sde: true
  use_sde_at_warmup: true

# PyBullet
HalfCheetahBulletEnv-v0: &halfcheetahbullet  # unmeasured, zoo
  n_timesteps: 1_000_000
  buffer_size: 300_000
  gamma: 0.98
  gradient_steps: 8
  learning_rate: 0.00073
  learning_starts: 10_000
  tau: 0.02
  train_freq: 8
  use_sde: true
  policy_kwargs: {log_std_init: -3, net_arch: [400, 300], use_expln: true}
AntBulletEnv-v0: *halfcheetahbullet  # unmeasured, zoo
HopperBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  learning_rate: lin_7.3e-4
Walker2DBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  learning_rate: lin_7.3e-4
ReacherBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  n_timesteps: 300_000
HumanoidBulletEnv-v0:  # unmeasured, zoo
  n_timesteps: 20_000_000
  normalize: {norm_obs: true, norm_reward: false}
  batch_size: 64
  learning_rate: lin_3e-4
  learning_starts: 1000
InvertedDoublePendulumBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  n_timesteps: 500_000
InvertedPendulumSwingupBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  n_timesteps: 300_000
MinitaurBulletEnv-v0: &minitaur  # unmeasured, zoo
  n_timesteps: 1_000_000
  buffer_size: 100_000
  learning_starts: 10_000
MinitaurBulletDuckEnv-v0:  # unmeasured, zoo
  <<: *minitaur
  buffer_size: 1_000_000

# MuJoCo
HalfCheetah-v5: &halfcheetah  # unmeasured, zoo for v4
  n_timesteps: 1_000_000
  learning_starts: 10_000
Ant-v5: *halfcheetah  # unmeasured, zoo for v4
Hopper-v5: *halfcheetah  # unmeasured, zoo for v4
Walker2d-v5: *halfcheetah  # unmeasured, zoo for v4
Humanoid-v5: &humanoid  # unmeasured, zoo for v4
  n_timesteps: 2_000_000
  learning_starts: 10_000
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
  policy_kwargs: {net_arch: [64, 64]}

# A state with an image
PointBullet-v0:  # measured
  n_timesteps: 30_000
  n_envs: 4
  eval_episodes: 50
  eval_freq: 5000
  layer_norm: true
  ent_coef: auto_0.1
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

# Envs of other packages, which --gym-packages imports
donkey-generated-track-v0: &donkey  # unmeasured, zoo
  n_timesteps: 1_000_000
  env_wrapper:
    - gymnasium.wrappers.TimeLimit: {max_episode_steps: 500}
    - canter.wrappers.HistoryWrapper: {horizon: 5}
  buffer_size: 300_000
  gradient_steps: 64
  learning_rate: 0.00073
  learning_starts: 500
  sde_sample_freq: 64
  tau: 0.02
  train_freq: [1, episode]
  use_sde: true
  use_sde_at_warmup: true
  policy_kwargs: {log_std_init: -2, net_arch: [64, 64], use_expln: true}
NeckEnvRelative-v2:  # unmeasured, zoo
  <<: *donkey
  env_wrapper:
    - canter.wrappers.HistoryWrapper: {horizon: 2}
  buffer_size: 100_000
  gradient_steps: -1
  learning_starts: 3000
  policy_kwargs: {log_std_init: -2, net_arch: [256, 256], use_expln: true}

# The same entries under RL Zoo's ids
HalfCheetah-v4: *halfcheetah  # unmeasured, zoo
Ant-v4: *halfcheetah  # unmeasured, zoo
Hopper-v4: *halfcheetah  # unmeasured, zoo
Walker2d-v4: *halfcheetah  # unmeasured, zoo
Humanoid-v4: *humanoid  # unmeasured, zoo
Swimmer-v4: *swimmer  # unmeasured, zoo
FetchReach-v1: *fetchreach  # unmeasured, zoo
