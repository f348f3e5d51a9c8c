# The search space for tuning crossq. docs/tuning.md explains the syntax.
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
learning_rate: {low: 1e-4, high: 5e-3, log: true}
batch_size: [64, 128, 256]
policy_delay: [1, 3]
policy_kwargs.net_arch:
  - {pi: [128, 128], qf: [256, 256]}
  - {pi: [256, 256], qf: [512, 512]}
  - {pi: [256, 256], qf: [1024, 1024]}
