"""The launch files' arguments, and the nodes that they ask for. Arguments are text; an empty one is not set."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from posixpath import dirname, join

from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import site_model_path
from posefusion_ros.mapping.site_archive import check_site
from posefusion_ros.settings.by_node import DECLARED, NODE_SETTINGS
from posefusion_ros.settings.declaration import described


@dataclass(frozen=True)
class Argument:
    name: str
    default: str
    description: str


def setting_arguments(*names: str) -> list[Argument]:
    """Empty by default, so that the parameter file has its say."""
    return [Argument(name, "", described(DECLARED[name])) for name in names]


COMMON_ARGUMENTS = [
    *setting_arguments("site", "absolute", "relative", "fusion", "device"),
    Argument("odom", "odom", "The wheel odometry topic."),
    Argument("tf", "tf", "The TF topic: inside the namespace, as Nav2 has it, or /tf for one tree that robots share."),
    Argument("reference", "reference_pose", "A PoseStamped topic of true poses, for rviz to draw."),
    Argument("params_file", "", "A parameter file, such as a copy of config/defaults.yaml. Arguments override it."),
    Argument("rviz", "false", "Start rviz, and the visualizer for it."),
    Argument("visualizer", "false", "Start the visualizer alone, for an rviz on another machine."),
]
LOCALIZE_ARGUMENTS = [
    *COMMON_ARGUMENTS,
    Argument("image", "image", "The camera's image topic."),
    Argument("camera_info", "", "Its CameraInfo topic; empty takes the one beside the image topic."),
    *setting_arguments("calibration", "map_frame", "autostart"),
    Argument("namespace", "", "The robot's namespace."),
    Argument("use_sim_time", "false", "Take the time from /clock."),
    Argument("bridge", "true", "Start robot_bridge."),
    Argument("respawn", "true", "Start a node again if it ends."),
]


@dataclass(frozen=True)
class NodePlan:
    name: str
    parameters: dict[str, str | bool]


def is_on(arguments: Mapping[str, str], name: str) -> bool:
    word = arguments[name].lower()
    if word not in ("true", "false", "1", "0"):
        raise PosefusionError(f"{name} is {arguments[name]!r}; give true or false")
    return word in ("true", "1")


def existing_file(arguments: Mapping[str, str], name: str) -> str:
    path = Path(arguments[name]).expanduser()
    if arguments[name] and not path.is_file():
        raise PosefusionError(f"{name} is {path}, which is not a file; check the path")
    return str(path) if arguments[name] else ""


def plan_nodes(arguments: Mapping[str, str]) -> list[NodePlan]:
    """What a node would refuse is refused here, once, and not again at each respawn."""
    site = Path(arguments["site"]).expanduser()
    # A Site for APR alone has a model and no map.
    if arguments["site"] and (arguments["absolute"] == "sfm" or not site_model_path(site, "apr").exists()):
        check_site(site)
    elif not (arguments["site"] or arguments["params_file"]):
        raise PosefusionError("no Site is given; add site:=FOLDER, the folder that `posefusion map` made")
    existing_file(arguments, "calibration")
    given: dict[str, str | bool] = {
        name: is_on(arguments, name) if isinstance(DECLARED[name].default, bool) else text
        for name, text in arguments.items()
        if text and name in DECLARED
    }
    if "map_frame" in given:
        given["global_frame_id"] = given["map_frame"]
    optional = {
        "robot_bridge": is_on(arguments, "bridge"),
        "visualizer": is_on(arguments, "visualizer") or is_on(arguments, "rviz"),
    }
    plans = []
    for node, groups in NODE_SETTINGS.items():
        parameters: dict[str, str | bool] = {"use_sim_time": is_on(arguments, "use_sim_time")}
        for group in groups:
            values = {declared.name: given[declared.name] for declared in fields(group) if declared.name in given}
            group(**values)
            parameters |= values
        if optional.get(node, True):
            plans.append(NodePlan(node, parameters))
    return plans


def remappings(arguments: Mapping[str, str]) -> list[tuple[str, str]]:
    image = arguments["image"]
    return [
        ("image", image),
        ("camera_info", arguments["camera_info"] or join(dirname(image.removesuffix("/compressed")), "camera_info")),
        ("odom", arguments["odom"]),
        ("reference_pose", arguments["reference"]),
        ("/tf", arguments["tf"]),
        ("/tf_static", f"{arguments['tf']}_static"),
    ]
