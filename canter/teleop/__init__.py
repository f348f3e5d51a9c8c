"""A person at the wheel: a window, keys and a gamepad, beside an agent or a learner."""
