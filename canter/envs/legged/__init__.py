"""What Aida and the quadrupeds from a URDF share: the terrain, the simulated body, reward terms and rendering."""
