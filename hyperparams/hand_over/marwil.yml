# Overrides marwil's preset with --init-from and no --dataset, unless -conf is given. Timesteps are then env steps.
n_timesteps: 100_000
eval_freq: 10_000
learning_rate: lin_1e-4
