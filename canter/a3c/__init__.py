"""A3C (Mnih et al., 2016): worker processes that update one set of weights without locks.

- `feature` connects A3C to a run. `model` is the SB3 algorithm in the run's process, which follows the workers.
- `policy` is the network, and `actor` runs it quickly on one observation.
- `worker` is the learning loop, `workers` runs one in each env process, and `shared` is their shared memory.
- `evaluation` evaluates in a further process.
"""
