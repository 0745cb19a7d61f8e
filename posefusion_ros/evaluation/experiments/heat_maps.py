"""A study's table as a heat map."""

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from posefusion_ros.evaluation.experiments.scores import Entry, Labels, Table, spread
from posefusion_ros.evaluation.plots import PLAIN_NUMBERS

WIDTH, HEIGHT = 1.5, 0.72
"""Of a place, in inches."""
WIDEST_LABEL = 19
FULL_COLOUR_PERCENT = 60


def heat_map(table: Table, improvement: bool, parameters: bool) -> Figure:
    """Coloured by the error or else by fusion's improvement. Both are written in each place; each row's best is framed."""
    table = {place: entry for place, entry in table.items() if entry.scores or entry.failed} or table
    rows, columns = (list(dict.fromkeys(side)) for side in zip(*table, strict=True))
    errors, gains = np.full((2, len(rows), len(columns)), np.nan)
    figure = Figure((3 + WIDTH * len(columns), 1 + HEIGHT * len(rows)))
    axes = figure.add_axes((0, 0, WIDTH * len(columns) / figure.get_figwidth(), HEIGHT * len(rows) / figure.get_figheight()))
    for (row, column), entry in table.items():
        place = rows.index(row), columns.index(column)
        errors[place] = 100 * spread([score.median_m for score in entry.scores])[0]
        gains[place] = spread([score.improvement_percent for score in entry.scores])[0]
        axes.text(*place[::-1], _text(entry, parameters), ha="center", va="center", fontsize=8)
    known = np.isfinite(errors)
    if improvement:
        scale, colours, label = Normalize(-FULL_COLOUR_PERCENT, FULL_COLOUR_PERCENT), "RdBu", "improvement (%)"
    else:
        shown = errors[known].clip(min=1e-3) if known.any() else np.ones(1)
        scale, colours, label = LogNorm(shown.min() / 1.1, shown.max() * 1.1), "YlOrRd", "median error (cm)"
    values = np.ma.masked_where(~known, gains if improvement else errors.clip(min=1e-3))
    axes.imshow(values, colours, scale, aspect="auto", alpha=0.45)
    for index in np.flatnonzero(known.sum(1) > 1):
        best = int(np.where(known[index], errors[index], np.inf).argmin())
        axes.add_patch(Rectangle((best - 0.48, index - 0.47), 0.96, 0.94, fill=False, linewidth=0.8))
    axes.set_xticks(range(len(columns)), [describe(column, "\n") for column in columns], fontsize=8, parse_math=False)
    axes.set_yticks(range(len(rows)), [describe(row, ", ") for row in rows], fontsize=8, parse_math=False)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    if max(len(value) for column in columns for _, value in column or [("", "")]) > WIDEST_LABEL:
        axes.tick_params("x", labelrotation=90)
    axes.spines[:].set_visible(False)
    bar = axes.inset_axes((1 + 0.15 / len(columns), 0, 0.12 / len(columns), 1))
    figure.colorbar(axes.images[0], bar, format=PLAIN_NUMBERS).set_label(label, fontsize=8)
    bar.tick_params(labelsize=8)
    if not improvement:
        bar.minorticks_off()
        bar.set_yticks([float(f"{tick:.2g}") for tick in np.geomspace(shown.min(), shown.max(), 3)])
    return figure


def describe(labels: Labels, separator: str) -> str:
    """A swept value says what it is a value of."""
    named = (
        f"{name.partition('.')[2]} {value}" if "." in name and not name.endswith(".model") else value for name, value in labels
    )
    return separator.join(named)


def _text(entry: Entry, parameters: bool) -> str:
    if entry.failed or not entry.scores:
        return "failed" if entry.failed else "no frames"
    error, deviation = spread([100 * score.median_m for score in entry.scores])
    if not np.isfinite(error):
        return "no pose"
    gain, gain_deviation = spread([score.improvement_percent for score in entry.scores])
    lines = [
        _figure(error, deviation, 2 if error < 10 else 1 if error < 100 else 0) + " cm",
        "+" * (gain > 0) + _figure(gain, gain_deviation, 1 if abs(gain) < 10 else 0) + "%" if gain else "",
        f"{np.mean([score.posed for score in entry.scores]):.0%} of {entry.scores[0].frames} frames",
        f"{min(entry.parameters):,} parameters" if parameters and len(entry.parameters) == 1 and min(entry.parameters) else "",
    ]
    return "\n".join(filter(None, lines))


def _figure(mean: float, deviation: float, decimals: int) -> str:
    return f"{mean:.{decimals}f}" + (f" ± {deviation:.{decimals}f}" if round(deviation, decimals) > 0 else "")
