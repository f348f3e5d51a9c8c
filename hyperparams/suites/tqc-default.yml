# tqc's default on envs that took no part in its tuning: canter benchmark tqc-default -o results/
algos: [tqc]
envs: [InvertedDoublePendulum-v5, Reacher-v5, LunarLanderContinuous-v3, BipedalWalker-v3]
n_timesteps: 500_000
seeds: 3
