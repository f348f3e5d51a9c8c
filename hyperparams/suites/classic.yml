# canter benchmark classic -o results/
algos: [ppo, a2c, dqn]
envs: [CartPole-v1, Acrobot-v1]
seeds: 5
n_timesteps: 100_000
