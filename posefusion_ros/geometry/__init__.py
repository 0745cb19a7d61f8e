"""Poses, cameras and trajectories."""
