"""Accuracy and speed on any sites, side by side with a peer."""
