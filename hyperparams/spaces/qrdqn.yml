# The search space for tuning qrdqn. docs/tuning.md explains the syntax.
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
learning_rate: {low: 1e-4, high: 5e-3, log: true}
batch_size: [32, 64, 128, 256]
exploration_fraction: {low: 0.02, high: 0.5}
exploration_final_eps: {low: 0.005, high: 0.2, log: true}
target_update_interval: {low: 10, high: 10_000, log: true}
policy_kwargs.n_quantiles: [10, 25, 50, 200]
policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
