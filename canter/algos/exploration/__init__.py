"""Action noise and parameter noise for off-policy algorithms."""
