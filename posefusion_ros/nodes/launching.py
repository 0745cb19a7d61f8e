"""What the two launch files share: `robot.bringup`'s arguments and plans as launch actions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from posefusion_ros.files import CONFIG
from posefusion_ros.robot.bringup import Argument, NodePlan, existing_file, is_on, plan_nodes, remappings

RESPAWN_DELAY = 1.0


def describe(declared: Sequence[Argument], make_actions: Callable[[dict[str, str]], list[Any]]) -> LaunchDescription:
    def launch(context: LaunchContext) -> list[Any]:
        return make_actions({argument.name: context.launch_configurations[argument.name] for argument in declared})

    declarations = [
        DeclareLaunchArgument(each.name, default_value=each.default, description=each.description) for each in declared
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=launch)])


def node_action(plan: NodePlan, arguments: Mapping[str, str], /, **options: Any) -> Node:
    # Launch would read a bare text as YAML, and make a number of a folder named 2024.
    parameters = {name: ParameterValue(value, value_type=type(value)) for name, value in plan.parameters.items()}
    parameter_file = existing_file(arguments, "params_file")
    return Node(
        name=plan.name,
        namespace=arguments["namespace"] or None,
        parameters=[parameter_file, parameters] if parameter_file else [parameters],
        remappings=remappings(arguments),
        output="screen",
        **{"package": "posefusion_ros", "executable": plan.name, **options},
    )


def localization_actions(arguments: Mapping[str, str], **options: Any) -> list[Node]:
    respawn = is_on(arguments, "respawn")
    actions = [
        node_action(plan, arguments, respawn=respawn, respawn_delay=RESPAWN_DELAY, **options) for plan in plan_nodes(arguments)
    ]
    if is_on(arguments, "rviz"):
        rviz = Node(
            package="rviz2",
            executable="rviz2",
            namespace=arguments["namespace"] or None,
            arguments=["--display-config", str(CONFIG / "posefusion.rviz"), "--fixed-frame", arguments["map_frame"] or "map"],
            parameters=[{"use_sim_time": is_on(arguments, "use_sim_time")}],
            remappings=remappings(arguments),
            env=options.get("env"),
        )
        # First, so that nothing is left running if it is not installed.
        actions.insert(0, rviz)
    return actions
