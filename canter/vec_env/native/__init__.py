"""Envs that are vectorised already: a Gymnasium `VectorEnv`, EnvPool's, or an SB3 `VecEnv`.

A `Batch` gives them all one way to step, in which an env that ends is reset at once, as SB3 expects. `NativeEnvs` is
the VecEnv that a model learns in. `OneOfBatch` is a `gym.Env` that plays one env of a batch, for evaluation and videos.
"""
