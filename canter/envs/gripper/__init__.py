"""A free-floating gripper and a cube: pick and place, its three sub-tasks, and stacking."""
