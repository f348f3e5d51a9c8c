# PPO on Atari in minutes on two cores: train --algo ppo --env PongNoFrameskip-v4 -conf atari-quick
# The game and its wrappers are the usual ones, but the frames and the network are small. It was tuned on Pong and Breakout.
atari: &atari
  n_timesteps: 1_300_000
  policy: CnnPolicy
  n_envs: 16
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper: {screen_size: 42}
  env_kwargs: {frameskip: 1}  # AtariWrapper skips frames, and ALE/*-v5 would skip them again
  frame_stack: 4
  eval_freq: 400_000  # a game can last as long as several rollouts
  batch_size: 256
  ent_coef: 0.015
  learning_rate: lin_1e-3_to_1e-4
  n_epochs: 4
  n_steps: 64
  policy_kwargs:
    activation_fn: nn.ReLU
    features_extractor_class: canter.algos.policies.axial.AxialCNN
    net_arch: [64]

PongNoFrameskip-v4:
  <<: *atari
  n_timesteps: 700_000
  eval_freq: 175_000
  eval_episodes: 2
