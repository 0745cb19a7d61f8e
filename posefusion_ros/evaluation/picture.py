"""One picture of a localized drive: what the camera matched, and where it was found to be."""

from pathlib import Path

from matplotlib.figure import Figure

from posefusion_ros.evaluation.plots import draw_trajectory
from posefusion_ros.evaluation.report import Report
from posefusion_ros.geometry.pose import Array


def write_picture(path: Path, image: Array, inliers: Array, report: Report, points: Array) -> None:
    figure = Figure((12, 4.4), layout="constrained")
    view, plan = figure.subplots(1, 2)
    view.imshow(image, cmap="gray")
    view.plot(*inliers.T, "o", color="#3dff6e", markerfacecolor="none", markersize=4, markeredgewidth=0.8)
    view.set(title="A frame, and the map's patches found in it", xticks=[], yticks=[])
    name, errors = next(iter(report.errors.items()))
    draw_trajectory(plan, report.reference, errors, points)
    plan.set_title(f"The {name} poses from above")
    figure.savefig(path, dpi=100, bbox_inches="tight")
