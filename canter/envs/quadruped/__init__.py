"""QuadrupedBullet-v0 and QuadrupedMujoco-v0: any quadruped, from its URDF, follows commanded speeds."""
