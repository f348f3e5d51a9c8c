"""AidaBullet-v0: a quadruped that follows waypoints."""
