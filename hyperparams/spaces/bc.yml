# The search space for tuning bc. docs/tuning.md explains the syntax.
learning_rate: {low: 1e-4, high: 5e-3, log: true}
batch_size: [64, 128, 256, 512]
policy_kwargs.activation_fn: [nn.Tanh, nn.ReLU]
policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
