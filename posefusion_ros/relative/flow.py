"""The flow that the estimators take, under the name that the Python API shows."""

from posefusion_ros.vision.flow import Flow, FlowTracker

__all__ = ["Flow", "FlowTracker"]
