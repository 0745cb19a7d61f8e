"""Localize a warehouse robot from one camera."""

__version__ = "0.1.0"
