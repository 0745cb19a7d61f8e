"""Fusion by pose graph optimization."""
