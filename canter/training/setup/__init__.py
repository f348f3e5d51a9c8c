"""Everything between a spec and a model that is ready to learn."""
