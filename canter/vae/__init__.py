"""Making encoders: gathering frames, training on them, and looking at the result."""
