# PPO on Atari in minutes on two cores: train --algo ppo --env PongNoFrameskip-v4 -conf atari-quick
# The game and its wrappers are the usual ones, but the frames and the network are small. It was tuned on Pong.
atari: &atari
  n_timesteps: 1_200_000
  policy: CnnPolicy
  n_envs: 16
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper: {screen_size: 42}
  env_kwargs: {frameskip: 1}  # AtariWrapper skips frames, and ALE/*-v5 would skip them again
  frame_stack: 4
  eval_freq: 400_000  # a game can last as long as several rollouts
  batch_size: 256
  ent_coef: 0.01
  learning_rate: lin_1e-3_to_3e-4
  n_epochs: 4
  n_steps: 64
  policy_kwargs:
    features_extractor_class: canter.algos.policies.motion.MotionCNN
    features_extractor_kwargs: {kernels: [6, 3], strides: [3, 2], frame_gain: 1.0}
    net_arch: []

PongNoFrameskip-v4:
  <<: *atari
  n_timesteps: 400_000
