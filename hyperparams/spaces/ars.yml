# The search space for tuning ars. docs/tuning.md explains the syntax.
learning_rate: {low: 0.003, high: 0.3, log: true}
delta_std: {low: 0.01, high: 0.5, log: true}
n_delta: [4, 8, 16, 32, 64]
n_top: [2, 4, 8, 16]  # at most n_delta are used
