# canter benchmark walkers -o results/
algos: [td3, sac, tqc, ppo]
envs: [HalfCheetahBulletEnv-v0, AntBulletEnv-v0, HopperBulletEnv-v0, Walker2DBulletEnv-v0]
seeds: 3
