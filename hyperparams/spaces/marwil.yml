# The search space for tuning marwil. docs/tuning.md explains the syntax.
beta: [0.25, 0.5, 1.0, 2.0, 4.0]
max_weight: [5.0, 20.0, 100.0]
gamma: [0.9, 0.95, 0.98, 0.99, 0.995]
learning_rate: {low: 1e-4, high: 5e-3, log: true}
batch_size: [64, 128, 256, 512]
policy_kwargs.activation_fn: [nn.Tanh, nn.ReLU]
policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
