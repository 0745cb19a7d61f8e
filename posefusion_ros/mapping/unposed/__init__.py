"""Mapping with no reference poses: the keyframes' poses from their images, then a scale in metres."""
