"""A Site as one HTML page: its points, their matches, and where to drive again."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Wedge
from scipy import sparse

from posefusion_ros.evaluation.page import html_page, section
from posefusion_ros.evaluation.plots import COLOURS, MAX_MAP_POINTS, MISSING
from posefusion_ros.geometry.pose import Array
from posefusion_ros.mapping.exchange.coverage import HEADINGS, WEAK, Coverage, measure_coverage
from posefusion_ros.mapping.site import Site

LISTED_PLACES = 5
WIDTH = 7
"""Of a figure, in inches. The labels of a wider one are too small to read on a phone."""
GRADES = {f"under {WEAK} patches": MISSING, f"{WEAK} to {2 * WEAK}": "#f6c85f", f"over {2 * WEAK}": "#9cc7e6"}


def render_report(site: Site, name: str) -> str:
    coverage = measure_coverage(site)
    kinds = {site.feature.upper(): site.features_seen, "Patches": site.patches_seen}
    matches = {
        "Count": [f"{seen.shape[1]:,}" for seen in kinds.values()],
        "Matches each": [_spread(seen.getnnz(0), 1) for seen in kinds.values()],
        "Per keyframe": [_spread(seen.getnnz(1), 0) for seen in kinds.values()],
    }
    sections = [
        section(
            "Coverage",
            "Each wedge is a heading at a place on the route, coloured by the patches that a camera could recognize there. "
            f"Floor that the survey never crossed has none. {_weakest(coverage)}",
            _coverage_plot(site, coverage),
        ),
        section("Point cloud", "From above, coloured by height, with the keyframes in black.", _cloud_plot(site, coverage)),
        section(
            "Matches",
            "How many keyframes saw each point, and how many points each keyframe saw. The table has their mean ± deviation.",
            _match_plot(kinds),
        ),
    ]
    weak = coverage.counts < WEAK
    verdict = f"Coverage is weak in {weak.sum()} of {weak.size} headings, at {weak.any(1).sum()} of {len(weak)} places."
    intro = f"{name}\n{site.describe()}.\n{verdict if weak.any() else 'Coverage is nowhere weak along the route.'}"
    return html_page("Map report", intro, {"Points": matches}, sections, list(kinds))


def _spread(counts: Array, digits: int) -> str:
    return f"{counts.mean():.{digits}f} ± {counts.std():.{digits}f}"


def _axis_names(coverage: Coverage) -> list[str]:
    return ["xyz"[axis] for axis in coverage.map_from_level.argmax(0)]


def _weakest(coverage: Coverage) -> str:
    weak, (x, y, _) = coverage.counts < WEAK, _axis_names(coverage)
    places = [
        "({:.1f}, {:.1f})".format(*coverage.places[row]) + f" facing {_arcs(weak[row])}"
        for row in np.argsort(-weak.sum(1), kind="stable")[:LISTED_PLACES]
        if weak[row].any()
    ]
    advice = f"Drive again where the robot will face a red one. The weakest, with 0° along {x} and 90° along {y}:"
    return f"{advice} {'; '.join(places)}." if places else ""


def _arcs(weak: Array) -> str:
    """Runs of weak headings, anticlockwise."""
    starts, ends = (HEADINGS[weak & ~np.roll(weak, shift)] for shift in (1, -1))
    ends = np.roll(ends, -1) if weak[0] and weak[-1] else ends
    arcs = [f"{start}°" if start == end else f"{start}° to {end}°" for start, end in zip(starts, ends, strict=True)]
    return " and ".join(arcs) or "every way"


def _plan(site: Site, coverage: Coverage) -> tuple[Figure, Axes, Array]:
    """Empty axes that fit the site, and its thinned points in the level frame. Strays stay outside the view."""
    cloud = site.points[:: len(site.points) // MAX_MAP_POINTS + 1] @ coverage.map_from_level
    corners = np.vstack([*np.percentile(cloud[:, :2], [1, 99], axis=0), coverage.places])
    low, high = corners.min(0) - coverage.cell, corners.max(0) + coverage.cell
    figure = Figure((WIDTH, WIDTH * float(np.clip(0.9 * (high - low)[1] / (high - low)[0], 0.35, 1.2))), layout="constrained")
    axes, (x, y, _) = figure.subplots(), _axis_names(coverage)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal", xlabel=f"{x} (m)", ylabel=f"{y} (m)")
    return figure, axes, cloud


def _coverage_plot(site: Site, coverage: Coverage) -> Figure:
    figure, axes, cloud = _plan(site, coverage)
    axes.plot(*cloud[:, :2].T, ".", color="#b8bec6", markersize=1.5, markeredgewidth=0, zorder=0)
    wedges = [Wedge(tuple(at), 0.48 * coverage.cell, to - 22.5, to + 22.5) for at in coverage.places for to in HEADINGS]
    colours = np.array(list(GRADES.values()))[np.digitize(coverage.counts.ravel(), [WEAK, 2 * WEAK + 1])]
    axes.add_collection(PatchCollection(wedges, facecolors=colours, edgecolors="white", linewidths=0.3))
    keys = [Patch(color=colour, label=label) for label, colour in GRADES.items()]
    axes.legend(handles=keys, loc="lower center", ncol=3, frameon=False, bbox_to_anchor=(0.5, 1))
    return figure


def _cloud_plot(site: Site, coverage: Coverage) -> Figure:
    figure, axes, cloud = _plan(site, coverage)
    low, high = np.percentile(cloud[:, 2], [1, 99])
    marks = axes.scatter(cloud[:, 0], cloud[:, 1], c=cloud[:, 2], s=2, linewidths=0, vmin=low, vmax=high)
    figure.colorbar(marks, ax=axes, label=f"{_axis_names(coverage)[2]} (m)", shrink=0.7)
    positions, ahead = (site.keyframes[:, :3, column] @ coverage.map_from_level[:, :2] for column in (3, 2))
    axes.quiver(*positions.T, *ahead.T, width=0.0015, scale=70)
    return figure


def _match_plot(kinds: Mapping[str, sparse.csr_matrix]) -> Figure:
    figure = Figure((WIDTH, 0.8 * WIDTH), layout="constrained")
    per_point, per_view = figure.subplots(2)
    for (label, seen), colour in zip(kinds.items(), COLOURS, strict=False):
        style = {"histtype": "step", "linewidth": 1.5, "color": colour, "label": label}
        per_point.hist(seen.getnnz(0).clip(max=30), np.arange(0.5, 31), **style)
        per_view.hist(seen.getnnz(1), 25, **style)
    per_point.set(xlabel="matches per point (the last bar is 30 or more)", ylabel="points")
    per_view.set(xlabel="points per keyframe", ylabel="keyframes")
    per_point.legend(frameon=False)
    return figure
