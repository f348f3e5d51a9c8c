"""Teleoperation: a person drives an env with keys or a gamepad, and can hand it to an agent and take it back.

- `loop` steps the env in real time. It reads the `controls` through a `key_map`, and draws the `window`.
- `driven_env` builds the env so that its driver can change in the middle of an episode.
- `feature` connects `train --teleop` to a run. `learning` runs SB3 in a second thread, fed through a `channel`.
- `takeover` makes sure that the learner never gains from being taken over.
"""
