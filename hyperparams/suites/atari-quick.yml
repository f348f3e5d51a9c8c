# ppo with -conf atari-quick on five games: canter benchmark atari-quick -o results/
algos:
  - {name: ppo quick, algo: ppo, conf_file: atari-quick}
envs:
  - PongNoFrameskip-v4
  - BreakoutNoFrameskip-v4
  - SpaceInvadersNoFrameskip-v4  # the last three took no part in tuning
  - SeaquestNoFrameskip-v4
  - QbertNoFrameskip-v4
seeds: [0, 1, 2]  # nor did these
