"""Signs that what fits the map is not the real thing, but a picture of it or a rack that was moved whole."""

import numpy as np

from posefusion_ros.absolute.patch_matcher import Match
from posefusion_ros.geometry.pose import Array

MARGIN, IMAGE_MARGIN = 0.1, 0.15
"""The rim of what should be in view, and of the image, as a share of each side."""
SHORTFALL, MIN_MISSED = 0.3, 6


def is_framed(match: Match) -> bool:
    """On no side does the fit reach the rim of what should be in view. Edges may run on past a frame; corners may be few."""
    shares = (match.tried - match.in_view.min(0)) / (np.ptp(match.in_view, axis=0) + 1)
    sides = np.hstack([shares < MARGIN, shares > 1 - MARGIN]).T
    # Where the map ends well inside the image, as it does at a bare floor, a picture may end too. Only its rim vouches.
    in_image = match.tried / (match.view.camera.width, match.view.camera.height)
    sides &= np.hstack([in_image < IMAGE_MARGIN, in_image > 1 - IMAGE_MARGIN]).T
    middle = ~sides.any(0)
    return any(
        _falls_short(match, ~middle & kind, middle & kind)
        and all(_falls_short(match, side & kind, middle & kind, 0) for side in sides)
        for kind in (match.pinned, np.ones_like(middle))
    )


def unexplained_share(match: Match) -> float:
    """Of the corners that should be in view, those in parts of it where none is found."""
    return float((~match.covers(match.tried[match.pinned])).sum() / (match.pinned.sum() + 1))


def is_roofless(match: Match) -> bool:
    """Stock changes and racks move, but the top of a building stays."""
    found = match.found & match.pinned
    above = match.heights > np.quantile(match.heights[found], 0.9) if found.any() else found
    return _falls_short(match, above & match.pinned & match.fair, ~above & match.pinned)


def _falls_short(match: Match, part: Array, rest: Array, least: float = MIN_MISSED) -> bool:
    """Whether far fewer patches are found in a part of the view than the rest promises, of `least` at least."""
    promised = part.sum() * match.found[rest].sum() / max(rest.sum(), 1)
    return bool(promised >= least and match.found[part].sum() <= SHORTFALL * promised + (least == 0))
