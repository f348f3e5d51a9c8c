"""VAE encoders, which turn each camera frame into a short vector, its code.

- `feature` connects an encoder to a run. `wrapper` encodes observations, and `encoding` places it among the wrappers.
- `network` is the VAE. `storage` is its file format, and `encoder_file` loads it from a file, a run or a checkpoint.
- `collecting` is `canter vae collect`. `previews` and `explorer` are `canter vae explore`.
- `making` is `canter vae train`. It reads a `dataset` of frames, and runs the loop in `fitting`, with `augmentation`.
"""
