# Figures of the runs that RL Baselines3 Zoo publishes (MIT licence), one run each.
scores:  # from its benchmark.md: the final model's mean return, and the steps of training
  CartPole-v1:
    {a2c: [500, 500k], ars: [500, 50k], dqn: [500, 50k], ppo: [500, 100k], qrdqn: [500, 50k], trpo: [500, 100k]}
  Pendulum-v1:
    a2c: [-163.0, 1M]
    ars: [-212.5, 2M]
    ddpg: [-152.1, 20k]
    ppo: [-172.2, 100k]
    sac: [-157.0, 20k]
    td3: [-151.9, 20k]
    trpo: [-174.6, 100k]
  Acrobot-v1:
    a2c: [-83.4, 500k]
    ars: [-82.9, 500k]
    dqn: [-76.6, 100k]
    ppo: [-73.5, 1M]
    qrdqn: [-69.1, 100k]
    trpo: [-83.1, 100k]
  LunarLander-v3:  # its runs are on v2
    {a2c: [155.8, 200k], dqn: [154.4, 100k], ppo: [242.1, 1M], qrdqn: [70.2, 100k], trpo: [133.2, 200k]}
  HalfCheetahBulletEnv-v0: {td3: [2821.6, 1M], tqc: [3675.3, 1M]}
  Walker2DBulletEnv-v0: {td3: [2213.7, 1M], tqc: [2508.9, 1M]}
  AntBulletEnv-v0: {td3: [3300.0, 1M], tqc: [3456.7, 1M]}
  HopperBulletEnv-v0: {td3: [2681.6, 1M], tqc: [2662.4, 1M]}

steps_to_target:  # at which they first passed the targets of the suite. trpo never did on Walker2D.
  HalfCheetahBulletEnv-v0: {td3: 580_000, sac: 600_000, tqc: 170_000, ppo: 650_000, trpo: 350_000}
  Walker2DBulletEnv-v0: {td3: 680_000, sac: 490_000, tqc: 170_000, ppo: 1_460_000}
  AntBulletEnv-v0: {td3: 330_000, sac: 500_000, tqc: 300_000, ppo: 1_360_000, trpo: 1_600_000}
  HopperBulletEnv-v0: {td3: 220_000, sac: 190_000, tqc: 140_000, ppo: 730_000, trpo: 150_000}

mujoco:  # from its benchmark.md, on the v3 envs: sac's score and steps, and the best score of any algorithm
  HalfCheetah-v5: {sac: 9535, steps: 1_000_000, best: 12090}
  Hopper-v5: {sac: 2326, steps: 1_000_000, best: 3754}
  Walker2d-v5: {sac: 3863, steps: 1_000_000, best: 4933}
  Ant-v5: {sac: 4616, steps: 1_000_000, best: 5813}
  Humanoid-v5: {sac: 6232, steps: 2_000_000, best: 7239}

box2d:  # from its benchmark.md: tqc's score after 500k steps. The lander's run is on v2.
  LunarLanderContinuous-v3: 278
  BipedalWalker-v3: 330

atari:  # from its benchmark.md: ppo's score after 10M steps
  PongNoFrameskip-v4: 21
  BreakoutNoFrameskip-v4: 398
  SpaceInvadersNoFrameskip-v4: 960
  SeaquestNoFrameskip-v4: 1784
  QbertNoFrameskip-v4: 15627
