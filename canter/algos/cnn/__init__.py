"""Makes torch's convolutional networks faster on a CPU. Results change by float rounding at most."""
