"""Skill sets, the learned models of their skills, and the planner that searches over those."""
