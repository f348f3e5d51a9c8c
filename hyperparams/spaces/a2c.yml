# The search space for tuning a2c. docs/tuning.md explains the syntax.
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
gae_lambda: [0.8, 0.9, 0.95, 0.98, 1.0]
learning_rate: {low: 3e-5, high: 5e-3, log: true}
n_steps: [5, 8, 16, 32, 128]
ent_coef: [0.0, 0.001, 0.01, 0.05]
normalize_advantage: [false, true]
policy_kwargs.activation_fn: [nn.Tanh, nn.ReLU]
policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
