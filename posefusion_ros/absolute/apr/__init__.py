"""Absolute pose regression: a network that has learnt one site."""
