# The search space for tuning skill_ddpg. docs/tuning.md explains the syntax.
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
learning_rate: {low: 1e-4, high: 5e-3, log: true}
batch_size: [64, 128, 256]
tau: {low: 0.002, high: 0.05, log: true}
noise: [pepsnorm_0.01_0.2, pepsnorm_0.1_0.2, pepsnorm_0.2_0.3]
policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
