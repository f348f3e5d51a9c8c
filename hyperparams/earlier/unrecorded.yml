# Presets as they were in the releases whose studies, benchmarks and ledgers did not record their presets.
# Those go on with these settings. When you first change an entry of those releases, copy it here.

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

a3c:
  Pendulum-v1:
    n_timesteps: 200_000
    n_envs: 2
    normalize: true
    gae_lambda: 0.95
    learning_rate: lin_0.001
    policy_kwargs: {embedding_size: 64, lstm_hidden_size: 64}
    eval_freq: 15_000
    eval_episodes: 10
    gamma: 0.9
    max_grad_norm: 10
    n_steps: 32

ars:
  Pendulum-v1:
    n_timesteps: 2_000_000
    normalize: {norm_obs: true, norm_reward: false}
    delta_std: 0.1
    learning_rate: 0.018
    n_delta: 4
    n_top: 1
    zero_policy: false
    policy_kwargs: {net_arch: [16]}

ddpg:
  StackBullet-v0:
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

qrdqn:
  LunarLander-v3:
    n_timesteps: 200_000
    n_envs: 4
    batch_size: 128
    buffer_size: 100_000
    exploration_final_eps: 0.05
    exploration_fraction: 0.15
    gradient_steps: 8
    learning_rate: lin_1e-3
    learning_starts: 2000
    n_steps: 5
    target_update_interval: 500
    train_freq: 8
    policy_kwargs: {net_arch: [128, 128], n_quantiles: 10}
    gamma: 0.995

sac:
  CarRacing-v3+vae:
    n_timesteps: 15_000
    env_wrapper:
      - canter.wrappers.FrameSkip: {skip: 4}
      - canter.wrappers.CommandHistory: {n_commands: 2}
    frame_stack: 2
    eval_episodes: 2
    eval_freq: 7500
    batch_size: 128
    buffer_size: 30_000
    ent_coef: auto_0.1
    gamma: 0.95
    gradient_steps: 24
    learning_rate: lin_1e-3
    learning_starts: 500
    n_steps: 3
    sde_sample_freq: 4
    tau: 0.02
    train_freq: 8
    use_sde: true
    use_sde_at_warmup: true
    policy_kwargs: {activation_fn: nn.ELU, log_std_init: -2, net_arch: [64, 64]}

skill_ddpg:
  PickPlaceBullet-v0:
    n_timesteps: 200_000
    n_envs: 4
    eval_episodes: 50
    eval_freq: 20_000
    skillset: pick_place
    layer_norm: true
    noise: pepsnorm_0.1_0.2
    normalize: {norm_reward: false, clip_obs: 5}
    batch_size: 128
    buffer_size: 100_000
    gamma: 0.98
    learning_starts: 1000
    policy_kwargs: {net_arch: [64, 64, 64]}
    replay_buffer_class: HerReplayBuffer
    tau: 0.05

td3:
  AidaBullet-v0:
    n_timesteps: 160000
    n_envs: 4
    batch_size: 128
    buffer_size: 200000
    eval_freq: 40000
    gamma: 0.94
    gradient_steps: 16
    learning_rate: lin_1.5e-3
    learning_starts: 2000
    n_steps: 3
    noise_std: 0.25
    noise_type: normal
    overlap: true
    target_policy_noise: 0.1
    tau: 0.02
    train_freq: 8
    policy_kwargs: {net_arch: [128, 128]}
  HopperBulletEnv-v0:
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
    noise_std: 0.5
    noise_type: fading
    policy_delay: 6
    target_policy_noise: 0.15
    tau: 0.05
    train_freq: 8
    policy_kwargs: {net_arch: [128, 128]}

tqc:
  default:
    n_timesteps: 1_000_000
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
  HalfCheetahBulletEnv-v0: &walker
    n_timesteps: 500_000
    n_envs: 8
    eval_freq: 50_000
    layer_norm: true
    overlap: true
    batch_size: 128
    buffer_size: 300_000
    ent_coef: auto_0.1
    gamma: 0.98
    gradient_steps: 32
    learning_rate: lin_1.2e-3
    learning_starts: 5000
    n_steps: 3
    sde_sample_freq: 8
    tau: 0.02
    train_freq: 8
    use_sde: true
    policy_kwargs: {log_std_init: -3, net_arch: [128, 128], use_expln: true}
  AntBulletEnv-v0: *walker
  HopperBulletEnv-v0: *walker
  Walker2DBulletEnv-v0: *walker
  HalfCheetah-v5:
    n_timesteps: 1_000_000
    learning_starts: 10_000
  Hopper-v5:
    n_timesteps: 1_000_000
    learning_starts: 10_000
    top_quantiles_to_drop_per_net: 5
  Walker2d-v5:
    n_timesteps: 1_000_000
    learning_starts: 10_000
  Ant-v5:
    n_timesteps: 1_000_000
    learning_starts: 10_000
  Humanoid-v5:
    n_timesteps: 2_000_000
    learning_starts: 10_000

trpo:
  LunarLander-v3:
    n_timesteps: 200_000
    n_envs: 2
    cg_damping: 0.01
    gae_lambda: 0.98
    n_critic_updates: 15
    n_steps: 512

xqc:
  default:
    n_timesteps: 100_000
    batch_size: 128
    eval_freq: 10_000
    gradient_steps: 8
    learning_rate: lin_1e-3
    tau: 0.01
    train_freq: 8
    policy_kwargs: {net_arch: [128, 128, 128, 128]}
