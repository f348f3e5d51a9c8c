# Longer runs on the envs where tqc's presets stay below the Zoo's best: canter benchmark mujoco-long -o results/
algos:
  - {algo: tqc, envs: [HalfCheetah-v5, Hopper-v5]}
  - {algo: xqc, envs: Ant-v5}
envs: [HalfCheetah-v5, Hopper-v5, Ant-v5]
n_timesteps: {HalfCheetah-v5: 3_000_000, Hopper-v5: 2_500_000, Ant-v5: 300_000}
seeds: [3, 4, 5]  # which took no part in tuning
