# Presets as they were in the releases whose studies, benchmarks and ledgers did not record their presets.
# Those go on with these settings. When you first change an entry of those releases, copy it here.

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
