"""The launch arguments, the shipped parameter file and package.xml, without ROS."""

import ast
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import posefusion_ros
from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import CONFIG
from posefusion_ros.robot.bringup import LOCALIZE_ARGUMENTS, plan_nodes, remappings
from posefusion_ros.settings.by_node import DECLARED
from posefusion_ros.settings.listing import listings

ROOT = Path(__file__).parents[2]
ROSDEP_KEYS = {
    **{name: f"python3-{name}" for name in ("lz4", "matplotlib", "numba", "numpy", "psutil", "scipy", "tqdm", "yaml")},
    "PIL": "python3-pil",
    "cv2": "python3-opencv",
    "rosbags": "python3-rosbags-pip",
    "tf2_ros": "tf2_ros_py",
    "torch": "python3-pytorch-pip",
}
WITHOUT_KEY = {"backports", "compression", "poselib", "posefusion_ros"}


def arguments(**given):
    return {argument.name: argument.default for argument in LOCALIZE_ARGUMENTS} | given


def parameters(**given):
    return {plan.name: plan.parameters for plan in plan_nodes(arguments(**given))}


def test_each_argument_reaches_the_nodes_that_have_it_and_no_default_hides_the_parameter_file(site_path):
    site = {"site": str(site_path), "map_frame": "hall", "use_sim_time": True}
    assert parameters(
        site=str(site_path), device="cpu", fusion="none", map_frame="hall", autostart="False", use_sim_time="true"
    ) == {
        "absolute_pose": site | {"device": "cpu"},
        "relative_pose": site | {"device": "cpu"},
        "fusion": site | {"device": "cpu", "fusion": "none"},
        "robot_bridge": {"global_frame_id": "hall", "autostart": False, "use_sim_time": True},
    }


def test_rviz_brings_the_visualizer():
    nodes = parameters(params_file=str(CONFIG / "defaults.yaml"), rviz="true", bridge="false")
    assert list(nodes) == ["absolute_pose", "relative_pose", "fusion", "visualizer"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"site": ""}, "no Site is given"),
        ({"site": "nowhere"}, "not a Site"),
        ({"device": "tpu"}, "choose one of"),
        ({"rviz": "maybe"}, "give true or false"),
        ({"calibration": "nothing.yaml"}, "not a file"),
    ],
)
def test_bad_arguments_are_refused_before_any_node_starts(site_path, given, cause):
    with pytest.raises(PosefusionError, match=cause):
        parameters(**{"site": str(site_path), **given})


@pytest.mark.parametrize(
    ("image", "info"),
    [
        ("image", "camera_info"),
        ("/image", "/camera_info"),
        ("/a/b/image_raw", "/a/b/camera_info"),
        ("a/i/compressed", "a/camera_info"),
    ],
)
def test_camera_info_is_looked_for_beside_the_image(image, info):
    assert dict(remappings(arguments(image=image)))["camera_info"] == info


def test_the_shipped_parameter_file_holds_the_defaults():
    text = (CONFIG / "defaults.yaml").read_text(encoding="utf-8")
    assert {path: (ROOT / path).read_text(encoding="utf-8") for path in listings()} == listings(), "run: make reference"
    assert yaml.safe_load(text)["/**"]["ros__parameters"] == {name: declared.default for name, declared in DECLARED.items()}


def test_package_xml_declares_every_import():
    imported = set()
    for path in [*ROOT.glob("posefusion_ros/**/*.py"), *ROOT.glob("launch/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    needed = {ROSDEP_KEYS.get(name, name) for name in imported - sys.stdlib_module_names - WITHOUT_KEY}
    assert needed <= {element.text for element in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}


def test_the_version_is_the_same_everywhere():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == posefusion_ros.__version__
    assert f'version="{posefusion_ros.__version__}"' in (ROOT / "setup.py").read_text(encoding="utf-8")
