default: {n_timesteps: 1e6}
