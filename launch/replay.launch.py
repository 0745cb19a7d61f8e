"""Play a bag through the nodes and evaluate it: ros2 launch posefusion_ros replay.launch.py site:=SITE bag:=BAG out:=FOLDER"""

import atexit
import os
import sys
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path

from launch.actions import ExecuteProcess, Shutdown

from posefusion_ros.drives.bags.drive import BagDrive
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.evaluation.replay.processes import camera_environment, isolated_environment
from posefusion_ros.nodes.launching import describe, localization_actions, node_action
from posefusion_ros.robot.bringup import COMMON_ARGUMENTS, LOCALIZE_ARGUMENTS, Argument, NodePlan, is_on
from posefusion_ros.settings.drives import DriveOptions
from posefusion_ros.settings.texts import typed_values

ARGUMENTS = [
    Argument("bag", "", "The bag or dataset folder to play."),
    Argument("out", "", "A new folder for the trajectories and the report."),
    *COMMON_ARGUMENTS,
    Argument("isolated", "true", "Keep to this machine and a ROS domain of its own, away from any robot's /tf and /clock."),
    *(Argument(declared.name, "", declared.metadata["description"]) for declared in fields(DriveOptions)),
]


def generate_launch_description():
    return describe(ARGUMENTS, replay_actions)


def replay_actions(given):
    if not (given["site"] and given["bag"] and given["out"]):
        raise PosefusionError("give all of site:=SITE bag:=BAG out:=FOLDER")
    site, bag, out = (Path(given[name]).expanduser().absolute() for name in ("site", "bag", "out"))
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise PosefusionError(f"{out} exists; choose another name or remove it")
    texts = {declared.name: given[declared.name] for declared in fields(DriveOptions) if given[declared.name]}
    options = typed_values(texts, "the command", DriveOptions)
    drive = open_drive(bag, DriveOptions(**options))
    recorded = drive.bag.counts if isinstance(drive, BagDrive) else {}
    topics = {name: "/" + given[name].strip("/") for name in ("odom", "tf", "reference")}

    # The player publishes the calibration, and the bridge is of use only with wheels.
    fixed = {"calibration": "", "use_sim_time": "true", "respawn": "false", "bridge": str(topics["odom"] in recorded)}
    arguments = {argument.name: argument.default for argument in LOCALIZE_ARGUMENTS} | given | fixed
    environment = claim_environment() if is_on(given, "isolated") else dict(os.environ)

    files = {"out": str(out / "poses.txt"), "absolute_out": str(out / "absolute.txt"), "stats": str(out / "stats.json")}
    forward = ",".join([*topics.values(), f"{topics['tf']}_static"])
    playing = {"drive": str(bag), "forward": forward, "publish_clock": True, "use_sim_time": False}
    command = [sys.executable, "-m", "posefusion_ros", "evaluate", files["out"], str(bag), f"--absolute={files['absolute_out']}"]
    command += [
        f"--site={site}",
        f"--out={out / 'report'}",
        *(f"--{key.replace('_', '-')}={text}" for key, text in options.items()),
    ]
    evaluation = ExecuteProcess(cmd=command, name="evaluate", output="screen", on_exit=then([Shutdown(reason="replay done")]))
    player = NodePlan("player", playing | files | options)
    module = {"package": None, "executable": sys.executable, "arguments": ["-m", "posefusion_ros.nodes.player"]}
    return [
        *localization_actions(arguments, env=environment, on_exit=then(None)),
        node_action(
            player, arguments, env=camera_environment(environment), on_exit=then([evaluation]), exec_name="player", **module
        ),
    ]


def claim_environment():
    claim = ExitStack()
    atexit.register(claim.close)
    return claim.enter_context(isolated_environment())


def then(actions):
    """What follows a process that ends well; None if it must not end. Only an exception makes `ros2 launch` itself fail."""

    def on_exit(event, context):
        if context.is_shutdown:
            return None
        if event.returncode or actions is None:
            raise PosefusionError(f"{event.process_name} ended with status {event.returncode}; its message is above")
        return actions

    return on_exit
