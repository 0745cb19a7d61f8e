"""The report's figures. What is slow to draw is thinned, so a long drive costs little more than a short one."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from posefusion_ros.evaluation.metrics import THRESHOLDS, Errors
from posefusion_ros.geometry.pose import Array
from posefusion_ros.geometry.trajectory import Trajectory

MAX_MARKS = 4000
MAX_MAP_POINTS = 40_000
COLOURS = ("#1765ad", "#e8890c", "#3a9a5b", "#8e5bb5")
MISSING = "#d62839"
POSITION, ORIENTATION = "position error (cm)", "orientation error (deg)"
SMALLEST_SHOWN = 1e-3
"""In centimetres or degrees: a logarithmic axis has no room for zero."""
PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:g}")


def trajectory_plot(reference: Trajectory, errors: Errors, points: Array | None) -> Figure:
    figure = Figure((10, 6.5), layout="constrained")
    draw_trajectory(figure.subplots(), reference, errors, points)
    figure.legend(loc="upper center", ncol=3, markerscale=2, frameon=False, bbox_to_anchor=(0.5, 0))
    return figure


def draw_trajectory(axes: Axes, reference: Trajectory, errors: Errors, points: Array | None) -> None:
    path = reference.poses[:, :2, 3]
    corners = [path.min(axis=0), path.max(axis=0)]
    if points is not None and len(points):
        cloud = points[:: -(-len(points) // MAX_MAP_POINTS), :2]
        axes.plot(*cloud.T, ".", color="#9aa1ab", markersize=2, markeredgewidth=0, label="map points", zorder=0)
        corners += list(np.percentile(cloud, [1, 99], axis=0))
    axes.plot(*path[:: max(1, len(path) // (5 * MAX_MARKS))].T, color="#30343a", linewidth=0.6, label="reference", zorder=1)
    centimetres = _shown(100 * errors.metres)
    shown = _worst_of_each_stretch(centimetres)
    if len(shown):
        shown = shown[np.argsort(centimetres[shown])]
        scale = LogNorm(0.1, 100, clip=True)
        x, y = errors.positions[shown, :2].T
        marks = axes.scatter(x, y, c=centimetres[shown], s=12, linewidths=0, norm=scale, zorder=2)
        axes.figure.colorbar(marks, ax=axes, label=POSITION, format=PLAIN_NUMBERS, shrink=0.7)
    if len(missing := path[~errors.posed]):
        axes.plot(*missing[:: -(-len(missing) // MAX_MARKS)].T, "x", color=MISSING, markersize=5, label="no pose", zorder=1.5)
    # Wild poses and stray map points stay outside the view rather than shrink the site to a dot.
    low, high = np.min(corners, axis=0), np.max(corners, axis=0)
    margin = 0.06 * max(*(high - low), 0.5)
    axes.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin), aspect="equal")
    axes.set(xlabel="x (m)", ylabel="y (m)")


def time_plot(errors: dict[str, Errors]) -> Figure:
    figure = Figure((10, 5), layout="constrained")
    position, orientation = figure.subplots(2, sharex=True)
    judged = next(iter(errors.values()))
    seconds = (judged.stamps - judged.stamps[0]) / 1e9
    for order, (name, each) in enumerate(errors.items()):
        for axes, values in ((position, _shown(100 * each.metres)), (orientation, _shown(each.degrees))):
            shown = _worst_of_each_stretch(values)
            axes.plot(seconds[shown], values[shown], ".", markersize=3, **_style(order, name))
    missing = seconds[_worst_of_each_stretch(np.where(judged.posed, np.inf, 0))]
    for axes, label in ((position, POSITION), (orientation, ORIENTATION)):
        if len(missing):
            axes.plot(
                missing, np.full(len(missing), 0.98), "|", color=MISSING, transform=axes.get_xaxis_transform(), label="no pose"
            )
        _logarithmic(axes, y=label)
    orientation.set_xlabel("time (s)")
    position.legend(loc="lower left", bbox_to_anchor=(0, 1), ncol=4, markerscale=2, frameon=False)
    return figure


def cumulative_plot(errors: dict[str, Errors]) -> Figure:
    figure = Figure((10, 3.8), layout="constrained")
    position, orientation = figure.subplots(1, 2, sharey=True)
    for order, (name, each) in enumerate(errors.items()):
        for axes, values in ((position, 100 * each.metres), (orientation, each.degrees)):
            rising = np.sort(_shown(values[each.posed]))
            shown = np.linspace(0, len(rising) - 1, min(len(rising), MAX_MARKS)).astype(int)
            axes.step(rising[shown], 100 * (shown + 1) / len(values), where="post", **_style(order, name))
    _logarithmic(position, x=POSITION)
    _logarithmic(orientation, x=ORIENTATION)
    position.set(ylim=(0, 101), ylabel="frames within that error (%)")
    position.legend(loc="upper left", frameon=False)
    return figure


def scatter_plot(errors: Errors) -> Figure:
    figure = Figure((10, 4.5), layout="constrained")
    axes = figure.subplots()
    centimetres, degrees = _shown(100 * errors.metres[errors.posed]), _shown(errors.degrees[errors.posed])
    axes.plot(centimetres, degrees, ".", color=COLOURS[0], markersize=4, markeredgewidth=0, alpha=0.5)
    least = centimetres.min(initial=1), degrees.min(initial=0.1)
    for (far, turned), dashes in zip(THRESHOLDS.values(), (":", "--", "-."), strict=True):
        label = f"{100 * far:.0f} cm and {turned} deg"
        axes.plot([least[0], 100 * far, 100 * far], [turned, turned, least[1]], dashes, color="#30343a", linewidth=1, label=label)
    _logarithmic(axes, POSITION, ORIENTATION)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncol=3, frameon=False)
    return figure


def comparison_plot(name: str, errors: Errors, other_name: str, other: Errors) -> Figure:
    figure = Figure((10, 4.5), layout="constrained")
    both = errors.posed & other.posed
    pairs = (POSITION, 100 * other.metres, 100 * errors.metres), (ORIENTATION, other.degrees, errors.degrees)
    for axes, (label, across, up) in zip(figure.subplots(1, 2), pairs, strict=True):
        values = _shown(np.array([across[both], up[both]]))
        axes.plot(*values, ".", color=COLOURS[0], markersize=4, markeredgewidth=0, alpha=0.5)
        ends = [values.min(initial=0.1), values.max(initial=1)]
        axes.plot(ends, ends, color="#30343a", linewidth=1)
        _logarithmic(axes, f"{_literal(other_name)}: {label}", f"{_literal(name)}: {label}")
    return figure


def _worst_of_each_stretch(values: Array) -> Array:
    """Indices of at most MAX_MARKS finite values, chosen so that no spike is thinned away."""
    stretch = -(-len(values) // MAX_MARKS)
    padded = np.pad(np.where(np.isfinite(values), values, -1), (0, -len(values) % stretch), constant_values=-1)
    worst = padded.reshape(-1, stretch).argmax(axis=1) + np.arange(0, len(padded), stretch)
    return np.asarray(worst[padded[worst] >= 0])


def _shown(errors: Array) -> Array:
    return np.asarray(np.maximum(errors, SMALLEST_SHOWN))


def _literal(name: str) -> str:
    return name.replace("$", r"\$")


def _style(order: int, name: str) -> dict[str, object]:
    return {"color": COLOURS[order % len(COLOURS)], "label": _literal(name), "zorder": 10 - order}


def _logarithmic(axes: Axes, x: str = "", y: str = "") -> None:
    for label, axis, set_scale, set_limits in (
        (x, axes.xaxis, axes.set_xscale, axes.set_xlim),
        (y, axes.yaxis, axes.set_yscale, axes.set_ylim),
    ):
        if label:
            low, high = axis.get_data_interval()
            low, high = (low, high) if 0 < low <= high < np.inf else (1, 10)
            set_limits(10 ** np.floor(np.log10(low) - 0.05), 10 ** np.ceil(np.log10(high) + 0.05))
            set_scale("log")
            axis.set_label_text(label)
            axis.set_major_formatter(PLAIN_NUMBERS)
            axis.set_minor_formatter(NullFormatter())
    axes.grid(color="#e4e7eb")
