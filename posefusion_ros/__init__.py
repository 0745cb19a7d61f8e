"""Localize a warehouse robot from one camera."""
