"""DriveBullet-v0: a car on a closed road, observation through its own camera."""
