"""One run, from its settings to its result. To follow a plain run, read these in order:

1. `options` merges the preset and the user's overrides into a `RunSpec`.
2. `setup` checks the spec, and builds the envs and the model into a `RunContext`.
3. `train` calls `setup`, makes the run's folder and calls SB3's `learn`. `resume` does that for a run that exists.
4. `callback` is the one callback that SB3 sees. It calls on `evaluation` and `saving` when they are due.
5. `train` saves what was learned, however learning ended, and tests the best model.

`pools` runs many such runs for a study, a benchmark or `seeds`.
"""
