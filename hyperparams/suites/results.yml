# The runs of docs/results.md, which gives the commands. Cheap envs and methods come first.
algos:
  - {algo: ppo, envs: [CartPole-v1, Pendulum-v1, Acrobot-v1, LunarLander-v3, AidaBullet-v0]}
  - {algo: a2c, envs: &classic [CartPole-v1, Pendulum-v1, Acrobot-v1, LunarLander-v3]}
  - {algo: dqn, envs: &discrete [CartPole-v1, Acrobot-v1, LunarLander-v3]}
  - {algo: ddpg, envs: Pendulum-v1}
  - algo: td3
    envs: [Pendulum-v1, AidaBullet-v0, HalfCheetahBulletEnv-v0, Walker2DBulletEnv-v0, AntBulletEnv-v0, HopperBulletEnv-v0]
  - {algo: sac, envs: [Pendulum-v1, AidaBullet-v0]}
  - algo: tqc
    envs: [Pendulum-v1, HalfCheetahBulletEnv-v0, Walker2DBulletEnv-v0, AntBulletEnv-v0, HopperBulletEnv-v0]
  - {algo: trpo, envs: *classic}
  - {algo: ars, envs: *classic}
  - {algo: qrdqn, envs: *discrete}
  - {algo: crossq, envs: Pendulum-v1}
  - {algo: a3c, envs: *classic}
  - {algo: ppo_lstm, envs: *classic}
  - name: td3, uneven ground and pushes
    algo: td3
    envs: AidaBullet-v0
    hyperparams: {env_kwargs: {area: uneven, push_speed: 0.5}}
envs:
  - CartPole-v1
  - Pendulum-v1
  - Acrobot-v1
  - LunarLander-v3
  - AidaBullet-v0
  - HalfCheetahBulletEnv-v0
  - Walker2DBulletEnv-v0
  - AntBulletEnv-v0
  - HopperBulletEnv-v0
seeds: 3
targets: {HalfCheetahBulletEnv-v0: 2500, Walker2DBulletEnv-v0: 2000, AntBulletEnv-v0: 2500, HopperBulletEnv-v0: 2300}
