"""The one env builder, shared by training, evaluation and replay."""
