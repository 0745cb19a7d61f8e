"""ROS parameters derived from the settings' declarations."""

from dataclasses import Field, fields
from typing import Any, TypeVar

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.exceptions import ParameterException
from rclpy.node import Node

from posefusion_ros.errors import PosefusionError
from posefusion_ros.settings import Settings

S = TypeVar("S", bound=Settings)
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text, in quotes"}


def declare_settings(node: Node, group: type[S]) -> S:
    """Declare a group's settings as read-only parameters, and return their values."""
    return group(**{declared.name: _declare(node, declared) for declared in fields(group)})


def _declare(node: Node, declared: Field[Any]) -> Any:
    name = declared.name
    kind: type[Any] = type(declared.default)
    if not node.has_parameter(name):
        try:
            node.declare_parameter(name, declared.default, _descriptor(declared))
        except ParameterException as error:
            raise PosefusionError(f"the parameter {name} is refused: {error}") from error
    value = node.get_parameter(name).value
    if type(value) is not kind and (type(value), kind) != (int, float):
        raise PosefusionError(f"the parameter {name} is {value!r}; give {KINDS[kind]}")
    return kind(value)


def _descriptor(declared: Field[Any]) -> ParameterDescriptor:
    within, choices = declared.metadata["within"], declared.metadata["choices"]
    # Dynamic typing lets a user write 2 for 2.0.
    descriptor = ParameterDescriptor(description=declared.metadata["description"], read_only=True, dynamic_typing=True)
    if choices:
        descriptor.additional_constraints = f"One of: {', '.join(choices)}."
    if within and isinstance(declared.default, float):
        descriptor.floating_point_range = [FloatingPointRange(from_value=float(within[0]), to_value=float(within[1]))]
    elif within:
        descriptor.integer_range = [IntegerRange(from_value=within[0], to_value=within[1])]
    return descriptor
