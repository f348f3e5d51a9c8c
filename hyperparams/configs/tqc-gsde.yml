# tqc with smooth exploration (gSDE), which trained the gallery's PyBullet walkers: train --algo tqc --env ID -conf tqc-gsde
default:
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
