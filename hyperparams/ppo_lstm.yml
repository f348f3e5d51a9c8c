# ppo_lstm's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# Values marked zoo were published by RL Baselines3 Zoo 2.9.2 (MIT licence). SB3's defaults are left out.

default:  # unmeasured, zoo
  n_timesteps: 1_000_000

# Classic control
PendulumNoVel-v1: &pendulumnovel  # unmeasured, zoo
  n_timesteps: 100_000
  policy: MlpLstmPolicy
  n_envs: 4
  normalize: true
  gamma: 0.9
  learning_rate: 0.001
  n_steps: 1024
  sde_sample_freq: 4
  use_sde: true
  policy_kwargs:
    ortho_init: false
    activation_fn: nn.ReLU
    lstm_hidden_size: 64
    enable_critic_lstm: true
    net_arch: {pi: [64], vf: [64]}
CartPoleNoVel-v1: &cartpolenovel  # unmeasured, zoo
  n_timesteps: 100_000
  policy: MlpLstmPolicy
  n_envs: 8
  normalize: true
  batch_size: 256
  clip_range: lin_0.2
  gae_lambda: 0.8
  gamma: 0.98
  learning_rate: lin_0.001
  n_epochs: 20
  n_steps: 32
  policy_kwargs:
    ortho_init: false
    activation_fn: nn.ReLU
    lstm_hidden_size: 64
    enable_critic_lstm: true
    net_arch: {pi: [64], vf: [64]}
Pendulum-v1: *pendulumnovel  # measured
CartPole-v1: *cartpolenovel  # measured
MountainCarNoVel-v0:  # unmeasured, zoo
  n_timesteps: 1_000_000
  policy: MlpLstmPolicy
  n_envs: 16
  normalize: true
  gae_lambda: 0.98
  n_epochs: 4
  n_steps: 16
MountainCarContinuousNoVel-v0:  # unmeasured, zoo
  <<: *pendulumnovel
  n_timesteps: 300_000
  n_envs: 8
  batch_size: 256
  clip_range: 0.1
  ent_coef: 0.00429
  gae_lambda: 0.9
  gamma: 0.9999
  learning_rate: 7.77e-5
  max_grad_norm: 5
  sde_sample_freq: 8
  vf_coef: 0.19
  policy_kwargs:
    log_std_init: 0
    ortho_init: false
    lstm_hidden_size: 32
    enable_critic_lstm: true
    net_arch: {pi: [64], vf: [64]}
Acrobot-v1: &acrobot  # measured
  n_timesteps: 120_000
  policy: MlpLstmPolicy
  n_envs: 16
  normalize: true
  gae_lambda: 0.94
  learning_rate: lin_0.001
  n_epochs: 4
  n_steps: 128
  policy_kwargs: {lstm_hidden_size: 64, net_arch: {pi: [64], vf: [64]}}

# Box2D
LunarLander-v3:  # measured
  <<: *acrobot
  n_timesteps: 500_000
  batch_size: 256
  ent_coef: 0.01
  gae_lambda: 0.98
  gamma: 0.999
  n_steps: 256
LunarLanderNoVel-v3: &lunarlandernovel  # unmeasured, zoo for v2
  n_timesteps: 5_000_000
  policy: MlpLstmPolicy
  n_envs: 32
  normalize: true
  ent_coef: 0.01
  gae_lambda: 0.98
  gamma: 0.999
  n_epochs: 4
  n_steps: 512
  policy_kwargs:
    ortho_init: false
    activation_fn: nn.ReLU
    lstm_hidden_size: 64
    enable_critic_lstm: true
    net_arch: {pi: [64], vf: [64]}
LunarLanderContinuousNoVel-v3: *lunarlandernovel  # unmeasured, zoo for v2

# Toy text
Blackjack-v1:  # measured
  eval_episodes: 50
  n_timesteps: 50_000
  env_wrapper: [gymnasium.wrappers.FlattenObservation]
  policy: MlpLstmPolicy
  n_envs: 16
  batch_size: 256
  ent_coef: 0.01
  learning_rate: 0.002
  n_steps: 64
  n_epochs: 5
  policy_kwargs: {net_arch: [], lstm_hidden_size: 64}

# Box2D
BipedalWalker-v3: &bipedalwalker  # unmeasured, zoo
  n_timesteps: 5_000_000
  policy: MlpLstmPolicy
  n_envs: 32
  normalize: true
  batch_size: 256
  clip_range: 0.18
  gamma: 0.999
  n_steps: 256
  policy_kwargs:
    ortho_init: false
    activation_fn: nn.ReLU
    lstm_hidden_size: 64
    enable_critic_lstm: true
    net_arch: {pi: [64], vf: [64]}
BipedalWalkerHardcore-v3:  # unmeasured, zoo
  <<: *bipedalwalker
  n_timesteps: 100_000_000
  clip_range: lin_0.2
  ent_coef: 0.001
  learning_rate: lin_3e-4
CarRacing-v3:  # unmeasured, zoo
  n_timesteps: 4_000_000
  policy: CnnLstmPolicy
  n_envs: 8
  env_wrapper:
    - gymnasium.wrappers.ResizeObservation: {shape: [64, 64]}
    - gymnasium.wrappers.GrayscaleObservation: {keep_dim: true}
  frame_stack: 2
  normalize: {norm_obs: false, norm_reward: true}
  learning_rate: lin_1e-4
  n_steps: 512
  sde_sample_freq: 4
  use_sde: true
  policy_kwargs:
    log_std_init: -2
    ortho_init: false
    enable_critic_lstm: false
    activation_fn: nn.GELU
    lstm_hidden_size: 128

# PyBullet
HalfCheetahBulletEnv-v0: &halfcheetahbullet  # unmeasured, zoo
  n_timesteps: 2_000_000
  policy: MlpLstmPolicy
  n_envs: 16
  normalize: true
  gae_lambda: 0.9
  n_steps: 256
  policy_kwargs:
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [], vf: []}
    enable_critic_lstm: true
    lstm_hidden_size: 128
AntBulletEnv-v0: *halfcheetahbullet  # unmeasured, zoo
Walker2DBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  clip_range: lin_0.4
HopperBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  clip_range: lin_0.4
ReacherBulletEnv-v0:  # unmeasured, zoo
  <<: *halfcheetahbullet
  clip_range: lin_0.4
HumanoidBulletEnv-v0: &humanoidbullet  # unmeasured, zoo
  n_timesteps: 10_000_000
  policy: MlpLstmPolicy
  n_envs: 8
  normalize: true
  batch_size: 64
  learning_rate: 0.00025
  n_steps: 2048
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
  policy: MlpLstmPolicy
  normalize: true
Swimmer-v5: &swimmer  # unmeasured, zoo for v4
  <<: *ant
  n_envs: 4
  batch_size: 256
  gae_lambda: 0.98
  gamma: 0.9999
  learning_rate: 0.0006
  n_steps: 1024
HalfCheetah-v5: &halfcheetah  # unmeasured, zoo for v4
  <<: *ant
  batch_size: 64
  clip_range: 0.1
  ent_coef: 0.000401762
  gae_lambda: 0.92
  gamma: 0.98
  learning_rate: 2.0633e-5
  max_grad_norm: 0.8
  n_epochs: 20
  n_steps: 512
  vf_coef: 0.58096
  policy_kwargs:
    log_std_init: -2
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
Hopper-v5: &hopper  # unmeasured, zoo for v4
  <<: *ant
  batch_size: 32
  ent_coef: 0.00229519
  gae_lambda: 0.99
  gamma: 0.999
  learning_rate: 9.80828e-5
  max_grad_norm: 0.7
  n_epochs: 5
  n_steps: 512
  vf_coef: 0.835671
  policy_kwargs:
    log_std_init: -2
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
HumanoidStandup-v5: &humanoidstandup  # unmeasured, zoo for v2
  n_timesteps: 10_000_000
  policy: MlpLstmPolicy
  normalize: true
  batch_size: 32
  clip_range: 0.3
  ent_coef: 3.62109e-6
  gae_lambda: 0.9
  learning_rate: 2.55673e-5
  max_grad_norm: 0.7
  n_epochs: 20
  n_steps: 512
  vf_coef: 0.430793
  policy_kwargs:
    log_std_init: -2
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
Humanoid-v5: &humanoid  # unmeasured, zoo for v4
  <<: *humanoidstandup
  batch_size: 256
  ent_coef: 0.00238306
  gamma: 0.95
  learning_rate: 3.56987e-5
  max_grad_norm: 2
  n_epochs: 5
  vf_coef: 0.431892
InvertedDoublePendulum-v5: &inverteddoublependulum  # unmeasured, zoo for v2
  <<: *ant
  batch_size: 512
  clip_range: 0.4
  ent_coef: 1.05057e-6
  gae_lambda: 0.8
  gamma: 0.98
  learning_rate: 0.000155454
  vf_coef: 0.695929
InvertedPendulum-v5: &invertedpendulum  # unmeasured, zoo for v2
  <<: *ant
  batch_size: 64
  clip_range: 0.4
  ent_coef: 1.37976e-7
  gae_lambda: 0.9
  gamma: 0.999
  learning_rate: 0.000222425
  max_grad_norm: 0.3
  n_epochs: 5
  n_steps: 32
  vf_coef: 0.19816
Reacher-v5: &reacher  # unmeasured, zoo for v2
  <<: *ant
  batch_size: 32
  clip_range: 0.3
  ent_coef: 7.52585e-8
  gae_lambda: 1.0
  gamma: 0.9
  learning_rate: 0.000104019
  max_grad_norm: 0.9
  n_epochs: 5
  n_steps: 512
  vf_coef: 0.950368
Walker2d-v5: &walker2d  # unmeasured, zoo for v4
  <<: *ant
  batch_size: 32
  clip_range: 0.1
  ent_coef: 0.000585045
  learning_rate: 5.05041e-5
  max_grad_norm: 1
  n_epochs: 20
  n_steps: 512
  vf_coef: 0.871923

# Atari
atari:  # unmeasured, zoo
  n_timesteps: 10_000_000
  policy: CnnLstmPolicy
  n_envs: 8
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper: {terminal_on_life_loss: false}
  frame_stack: 4
  batch_size: 256
  clip_range: lin_0.1
  ent_coef: 0.01
  learning_rate: lin_2.5e-4
  n_epochs: 4
  policy_kwargs: {enable_critic_lstm: false, lstm_hidden_size: 128}
  env_kwargs: {frameskip: 1}  # AtariWrapper skips frames, and ALE/*-v5 would skip them again

# The same entries under RL Zoo's ids
LunarLanderNoVel-v2: *lunarlandernovel  # unmeasured, zoo
LunarLanderContinuousNoVel-v2: *lunarlandernovel  # unmeasured, zoo
Ant-v4: *ant  # unmeasured, zoo
Swimmer-v4: *swimmer  # unmeasured, zoo
HalfCheetah-v4: *halfcheetah  # unmeasured, zoo
Hopper-v4: *hopper  # unmeasured, zoo
HumanoidStandup-v2: *humanoidstandup  # unmeasured, zoo
Humanoid-v4: *humanoid  # unmeasured, zoo
InvertedDoublePendulum-v2: *inverteddoublependulum  # unmeasured, zoo
InvertedPendulum-v2: *invertedpendulum  # unmeasured, zoo
Reacher-v2: *reacher  # unmeasured, zoo
Walker2d-v4: *walker2d  # unmeasured, zoo
