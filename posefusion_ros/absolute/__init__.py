"""Absolute pose: lookup and tracking in a Site."""
