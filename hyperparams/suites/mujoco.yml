# tqc's presets on Gymnasium's five usual MuJoCo envs: canter benchmark mujoco -o results/
algos: [tqc]
envs:
  - HalfCheetah-v5
  - Hopper-v5
  - Walker2d-v5
  - Ant-v5
  - {env: Ant-v5, name: Ant-v5 without contact forces, env_kwargs: {include_cfrc_ext_in_observation: false}}
  - Humanoid-v5
seeds: [3, 4, 5]  # which took no part in tuning
