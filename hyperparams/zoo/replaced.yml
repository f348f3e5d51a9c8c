# The values that RL Baselines3 Zoo 2.9.2 (MIT licence) published, where Canter's preset has others.
# `-conf zoo` and the trials of the Zoo's studies start from these. SB3's defaults are left out.

a2c:
  Pendulum-v1:
    n_timesteps: 1_000_000
    n_envs: 8
    normalize: true
    gae_lambda: 0.9
    gamma: 0.9
    learning_rate: lin_7e-4
    n_steps: 8
    use_sde: true
    vf_coef: 0.4
    policy_kwargs: {log_std_init: -2, ortho_init: false}
  LunarLander-v3:
    n_timesteps: 200_000
    n_envs: 8
    ent_coef: 1e-5
    gamma: 0.995
    learning_rate: lin_0.00083

ars:
  LunarLander-v3:
    n_timesteps: 2_000_000
    policy: MlpPolicy
    normalize: {norm_reward: false}
    delta_std: 0.1
    learning_rate: 0.018
    n_delta: 6
    n_top: 1
    zero_policy: false
    policy_kwargs: {net_arch: [16]}
  Pendulum-v1:
    n_timesteps: 2_000_000
    normalize: {norm_obs: true, norm_reward: false}
    delta_std: 0.1
    learning_rate: 0.018
    n_delta: 4
    n_top: 1
    zero_policy: false
    policy_kwargs: {net_arch: [16]}

crossq:
  Pendulum-v1:
    n_timesteps: 20_000
    policy_delay: 2
    policy_kwargs: {net_arch: [256, 256]}

ddpg:
  Pendulum-v1: &noisy
    n_timesteps: 20_000
    buffer_size: 200_000
    gamma: 0.98
    learning_starts: 10_000
    noise_std: 0.1
    noise_type: normal
    policy_kwargs: {net_arch: [400, 300]}

dqn:
  Acrobot-v1: &acrobot
    n_timesteps: 100_000
    batch_size: 128
    buffer_size: 50_000
    exploration_final_eps: 0.1
    exploration_fraction: 0.12
    gradient_steps: -1
    learning_rate: 6.3e-4
    learning_starts: 0
    target_update_interval: 250
    policy_kwargs: {net_arch: [256, 256]}
  LunarLander-v3: *acrobot

ppo_lstm:
  Acrobot-v1:
    n_timesteps: 1_000_000
    policy: MlpLstmPolicy
    n_envs: 16
    normalize: true
    gae_lambda: 0.94
    n_epochs: 4
    n_steps: 256

qrdqn:
  Acrobot-v1:
    <<: *acrobot
    policy_kwargs: {net_arch: [256, 256], n_quantiles: 25}
  LunarLander-v3:
    n_timesteps: 100_000
    batch_size: 128
    buffer_size: 100_000
    exploration_final_eps: 0.18
    exploration_fraction: 0.24
    gamma: 0.995
    gradient_steps: -1
    learning_rate: lin_1.5e-3
    learning_starts: 10_000
    target_update_interval: 1
    train_freq: 256
    policy_kwargs: {net_arch: [256, 256], n_quantiles: 170}

sac:
  Pendulum-v1: &pendulum
    n_timesteps: 20_000
    learning_rate: 0.001
  CarRacing-v3:
    <<: &carracing
      n_timesteps: 1_000_000
      n_envs: 2
      env_wrapper:
        - canter.wrappers.FrameSkip: {skip: 2}
        - ae.wrapper.AutoencoderWrapper: {ae_path: logs/car_racing_rgb_160.pkl}  # neither comes with the Zoo
        - canter.wrappers.HistoryWrapper: {horizon: 2}
      normalize: true
      gradient_steps: 10
      train_freq: 8
    buffer_size: 300_000
    learning_rate: 7.3e-4
    learning_starts: 1000
    tau: 0.02
    use_sde: true
    use_sde_at_warmup: true

td3:
  Pendulum-v1: *noisy
  HalfCheetahBulletEnv-v0: &td3_walker
    <<: *noisy
    n_timesteps: 1_000_000
    learning_rate: 7.0e-4
  AntBulletEnv-v0: *td3_walker
  HopperBulletEnv-v0: *td3_walker
  Walker2DBulletEnv-v0: *td3_walker

tqc:
  Pendulum-v1: *pendulum
  LunarLanderContinuous-v3:
    n_timesteps: 500_000
    learning_rate: lin_7.3e-4
    learning_starts: 10_000
    tau: 0.01
    policy_kwargs: {net_arch: [400, 300]}
  BipedalWalker-v3:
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
  CarRacing-v0: *carracing
  HalfCheetahBulletEnv-v0: &tqc_walker
    n_timesteps: 1_000_000
    buffer_size: 300_000
    gamma: 0.98
    gradient_steps: 8
    learning_rate: 7.3e-4
    learning_starts: 10_000
    tau: 0.02
    train_freq: 8
    use_sde: true
    policy_kwargs: {log_std_init: -3, net_arch: [400, 300], use_expln: true}
  AntBulletEnv-v0: *tqc_walker
  HopperBulletEnv-v0:
    <<: *tqc_walker
    learning_rate: lin_7.3e-4
    top_quantiles_to_drop_per_net: 5
  Walker2DBulletEnv-v0:
    <<: *tqc_walker
    learning_rate: lin_7.3e-4
  default:
    n_timesteps: 1_000_000

trpo:
  LunarLander-v3:
    n_timesteps: 200_000
    n_envs: 2
    cg_damping: 0.01
    gae_lambda: 0.98
    n_critic_updates: 15
    n_steps: 512
