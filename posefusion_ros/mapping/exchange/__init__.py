"""A Site for people and for other tools: the map report, PLY and COLMAP models."""
