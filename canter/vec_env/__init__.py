"""Builds the envs for training, evaluation and play, always in the same order.

`single.make_env` makes one `gym.Env`: the registered env, its `RunMonitor`, the spec's `env_wrapper`s with any that a
feature adds, and `Outermost`, which checks observations. What this env returns is called the raw observation.
For training, `training_envs` wraps each such env to adapt its spaces for SB3, and joins them into a VecEnv.
`layers.add_vector_layers` then adds the VecEnv wrappers: the spec's own, frame stacking, image transposition and
normalisation. An `Agent` holds its own copy of the adapters and the VecEnv wrappers, so it plays a single env.
"""
