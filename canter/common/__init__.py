"""Small helpers that every layer may import. Those that `config` and `envs` import must not load torch."""
