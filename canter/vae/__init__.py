"""VAE encoders, which turn each camera frame into a short vector, its code.

- `feature` connects an encoder to a run. `wrapper` encodes observations, and `placement` puts it among the wrappers.
- `network` is the VAE. `file_format` is how it is stored, and `loading` reads it from a file, a run or a checkpoint.
- `collect` is `canter vae collect`. `previews` and `explorer` are `canter vae explore`.
- `train_command` is `canter vae train`. It reads a `dataset` of frames, and runs `training`, with `augmentation`.
"""
