"""Drives become a Site.

`survey` reads the keyframes, `structure` finds their points and poses, and `builder` runs the two. `unposed` supplies
poses where there are no references, and `exchange` speaks to other tools.
"""
