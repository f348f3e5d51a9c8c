# canter benchmark beta --n-jobs 2 -o results/
algos:
  - {name: Gaussian, algo: ppo, conf_file: plain-ppo}
  - {name: Beta, algo: ppo, conf_file: plain-ppo, hyperparams: {policy: BetaPolicy}}
envs: [Pendulum-v1, HopperBulletEnv-v0]
seeds: 3
