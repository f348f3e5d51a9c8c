"""The two adapters, on-policy and off-policy, which run an SB3 model's updates on the engine."""
