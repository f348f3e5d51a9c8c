"""Skills: trained agents or functions that a policy chooses among, or that a planner explores with.

- `feature` connects skills to a run. `skill_set` reads a skill set's YAML file, and `runner` runs one skill at a time.
- `wrappers` makes skills the policy's actions. `selector` (skill_ddpg) and `replay_buffer` learn such actions.
- `look_ahead` explores with the tree search in `planner`, over the learned `models` of flat `states`.
- `fit_command` is `canter skills fit`. It runs `trials`, then `model_training`, and writes a `models_file`.
- `pick_place` holds the functions of the shipped skill set.
"""
