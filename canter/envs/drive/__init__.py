"""DriveBullet-v0: a car on a closed road, driven from its own camera's images."""
