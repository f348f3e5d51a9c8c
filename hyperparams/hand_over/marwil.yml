# Laid over marwil's preset with --init-from and no --dataset, unless -conf is given. A step is then the env's.
n_timesteps: 100_000
eval_freq: 10_000
learning_rate: lin_1e-4
