"""Canter's version, which the build reads too, and that of a format that two packages share."""

__version__ = "0.1.0"


# Of the reward-term files, which `vec_env.monitor` writes and `runs.curves` reads.
TERMS_FORMAT_VERSION = 2
