"""Fusion by a network that regresses a pose from a window of inputs, as in the paper."""
