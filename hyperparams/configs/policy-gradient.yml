# The plain policy gradient, on Monte Carlo returns. The critic is not trained, and serves as a fixed baseline.
# train --algo a2c -conf policy-gradient --init-from RUN
# The batch size and learning rate follow Harvey et al., "Bridging Heuristic and Deep Learning Approaches to Sensor Tasking".
default:
  n_timesteps: 1_000_000
  eval_freq: 40_000
  n_steps: 4000
  gae_lambda: 1.0
  learning_rate: 1e-5
  vf_coef: 0.0
  use_rms_prop: false
