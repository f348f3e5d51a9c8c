# The search space for tuning a3c. docs/tuning.md explains the syntax.
gamma: [0.9, 0.95, 0.98, 0.99, 0.995]
gae_lambda: [0.8, 0.9, 0.95, 1.0]
learning_rate: {low: 3e-5, high: 2e-3, log: true}
n_steps: [10, 20, 40, 80]
ent_coef: [0.0, 0.0001, 0.001, 0.01]
vf_coef: [0.1, 0.25, 0.5]
max_grad_norm: [5.0, 40.0]
policy_kwargs.lstm_hidden_size: [32, 64, 128]
