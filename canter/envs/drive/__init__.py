"""DriveBullet-v0: a car on a closed road, seen through its own camera."""
