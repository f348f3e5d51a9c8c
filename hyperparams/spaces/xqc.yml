# The search space for tuning xqc. docs/tuning.md explains the syntax.
gamma: [0.95, 0.98, 0.99, 0.995]
learning_rate: {low: 3e-4, high: 5e-3, log: true}
batch_size: [64, 128, 256]
n_steps: [1, 3]
policy_delay: [2, 3]
tau: [0.005, 0.01, 0.02, 0.05]
