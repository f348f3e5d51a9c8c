# The search space for tuning ppo_lstm_mask. docs/tuning.md explains the syntax.
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
gae_lambda: [0.8, 0.9, 0.95, 0.98, 1.0]
learning_rate: {low: 3e-5, high: 5e-3, log: true}
n_steps: [32, 128, 512, 2048]
batch_size: [32, 64, 128, 256]
n_epochs: [5, 10, 20]
clip_range: {low: 0.1, high: 0.4}
ent_coef: [0.0, 0.001, 0.01, 0.05]
policy_kwargs.lstm_hidden_size: [32, 64, 128, 256]
policy_kwargs.enable_critic_lstm: [true, false]
