"""Encoders as runs use them: the network, its file, and the wrapper that puts it before a policy."""
