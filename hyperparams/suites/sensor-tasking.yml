# canter benchmark sensor-tasking --n-jobs 2 -o results/
algos:
  - {policy: random}
  - {policy: greedy}
  - {name: teacher, policy: greedy, epsilon: 0.25}
  - {algo: bc, data_from: teacher, data_episodes: 1000}
  - {algo: marwil, data_from: teacher, data_episodes: 1000}
  - {name: marwil then ppo, algo: ppo, init_from: marwil}
  - {name: ppo from scratch, algo: ppo}
envs: [SensorTasking-v0]
seeds: 3
episodes: 100
score: steps
