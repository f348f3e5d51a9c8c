# canter benchmark quadrupeds --n-jobs 2 -o results/
algos: [td3]
envs:
  - {env: QuadrupedBullet-v0, name: Aida}
  - {env: QuadrupedBullet-v0, name: A1, env_kwargs: {urdf: a1/a1.urdf}}
  - {env: QuadrupedBullet-v0, name: Laikago, env_kwargs: {urdf: laikago/laikago_toes_zup.urdf}}
  - {env: QuadrupedBullet-v0, name: Mini Cheetah, env_kwargs: {urdf: mini_cheetah/mini_cheetah.urdf}}
seeds: 3
hyperparams: {eval_freq: 100_000}
episodes: 50
score: success
