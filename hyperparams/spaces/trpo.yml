# The search space for tuning trpo. docs/tuning.md explains the syntax.
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
gae_lambda: [0.8, 0.9, 0.95, 0.98, 1.0]
learning_rate: {low: 3e-5, high: 5e-3, log: true}
n_steps: [128, 512, 1024, 2048]
target_kl: {low: 0.002, high: 0.1, log: true}
n_critic_updates: [5, 10, 20]
policy_kwargs.activation_fn: [nn.Tanh, nn.ReLU]
policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
