"""Relative pose: optical flow and the RPR network."""
