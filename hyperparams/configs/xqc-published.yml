# XQC at the size that its authors published (Palenicek et al., 2025), which is the class's default. It is slow on a CPU.
default:
  n_timesteps: 1_000_000
  learning_rate: lin_3e-4_to_3e-5
