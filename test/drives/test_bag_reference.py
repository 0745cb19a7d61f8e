import numpy as np
import pytest
from bag_making import (
    BASE_FROM_LINK,
    BASE_FROM_OPTICAL,
    LINK_FROM_OPTICAL,
    START,
    camera_topics,
    map_from_base,
    map_from_odom,
    odom_from_base,
    pose,
    poses,
    tf,
    tf_static,
    write_bag,
)

from posefusion_ros.drives.opening import DriveOptions, open_drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import separation

LINK = ("base_link", "camera_link", BASE_FROM_LINK)
OPTICAL = ("camera_link", "camera_optical", LINK_FROM_OPTICAL)
MOUNTING = {"/tf_static": tf_static(LINK, OPTICAL)}
WHEELS = tf("odom", "base_link", odom_from_base)
SLAM = {"/tf": WHEELS + tf("map", "odom", map_from_odom, 0.1)}
BASE_POSES = poses("PoseStamped", "map", "", map_from_base)
CAMERA_POSES = poses("PoseStamped", "map", "", lambda t: map_from_base(t) @ BASE_FROM_OPTICAL)
AMCL = {"/amcl_pose": poses("PoseWithCovarianceStamped", "map", "", map_from_base, 2.0)}
ODOMETRY = {"/odom": poses("Odometry", "odom", "base_link", odom_from_base)}
CEILING = pose(0.1, 0, 1)


@pytest.fixture
def bag(tmp_path):
    def opened(topics, stamped="camera_optical", **options):
        path = tmp_path / "bag"
        return open_drive(
            path if path.exists() else write_bag(path, {**camera_topics(stamped), **topics}), DriveOptions(**options)
        )

    return opened


def assert_is_right(drive, base_from_optical=BASE_FROM_OPTICAL, base_at=map_from_base):
    found, known = drive.reference().at(drive.stamps())
    metres, radians = separation(found, np.array([base_at(t) for t in (drive.stamps() - START) / 1e9]) @ base_from_optical)
    assert known.all()
    assert metres.max() < 0.002
    assert radians.max() < 0.002


@pytest.mark.parametrize(
    "topics",
    [
        pytest.param(SLAM, id="tf"),
        pytest.param({"/tf": WHEELS + tf("map", "odom", map_from_odom, 3.0)}, id="rare map to odom"),
        pytest.param({"/tf": tf("/map", "/base_link", map_from_base)}, id="tf with no odom and leading slashes"),
        pytest.param({"/slam_pose": BASE_POSES, "/goal_pose": BASE_POSES[:3]}, id="base PoseStamped"),
        pytest.param({"/truth": CAMERA_POSES}, id="optical PoseStamped"),
        pytest.param({"/slam": poses("Odometry", "map", "base_link", map_from_base), **ODOMETRY}, id="Odometry"),
        pytest.param({"/vicon": poses("TransformStamped", "world", "base_link", map_from_base)}, id="TransformStamped"),
        pytest.param({**AMCL, "/tf": WHEELS}, id="sparse AMCL and odometry on tf"),
        pytest.param({**AMCL, **ODOMETRY}, id="sparse AMCL and an odometry topic"),
        pytest.param({**AMCL, **ODOMETRY, **SLAM}, id="all that Nav2 publishes"),
        pytest.param({"/ground_truth": BASE_POSES, "/tf": WHEELS + tf("map", "odom", lambda t: pose(t))}, id="truth before tf"),
    ],
)
def test_a_robots_bag_needs_no_option(bag, topics):
    assert_is_right(bag({**MOUNTING, **topics}))


def test_odometry_is_carried_into_the_map_frame(bag):
    assert_is_right(bag({**MOUNTING, **SLAM, **ODOMETRY}, pose_topic="odom"))


def test_amcls_poses_are_preferred_to_its_tf_which_is_dated_ahead(bag):
    assert_is_right(bag({**MOUNTING, **AMCL, "/tf": WHEELS + tf("map", "odom", lambda t: map_from_odom(t - 1))}))


def test_two_robots_trees_are_not_mixed(bag):
    other = {"/a/tf": tf("odom", "base_link", pose) + tf("map", "odom", pose), "/a/tf_static": tf_static((*LINK[:2], CEILING))}
    topics = {**other, "/b/tf": SLAM["/tf"], "/b/tf_static": MOUNTING["/tf_static"], "/b/amcl_pose": AMCL["/amcl_pose"]}
    with pytest.raises(PosefusionError, match="--pose-topic one of /a/tf, /b/tf"):
        bag(topics).reference()
    assert_is_right(bag(topics, pose_topic="/b/tf"))
    assert_is_right(bag(topics, pose_topic="/b/amcl_pose"))


def test_a_map_to_odom_that_is_sent_once_holds(bag):
    drive = bag({**MOUNTING, "/tf": WHEELS + tf("map", "odom", map_from_odom, 100)})
    assert_is_right(drive, base_at=lambda t: map_from_odom(0) @ odom_from_base(t))


@pytest.mark.parametrize("source", [SLAM, {"/slam_pose": BASE_POSES}], ids=["tf", "topic"])
@pytest.mark.parametrize(
    "edges",
    [
        pytest.param([LINK, OPTICAL], id="with an optical frame below"),
        pytest.param([LINK], id="with body axes"),
        pytest.param([("base_link", "camera_link", BASE_FROM_OPTICAL)], id="with optical axes"),
    ],
)
def test_images_stamped_camera_link_get_the_optical_rotation_once(bag, source, edges, caplog):
    assert_is_right(bag({"/tf_static": tf_static(*edges), **source}, "camera_link"))
    assert "--camera-" in caplog.text


def test_base_footprint_above_base_link_is_the_base(bag):
    raised = pose(z=0.2)
    static = tf_static(("base_footprint", "base_link", raised), LINK, OPTICAL)
    assert_is_right(bag({"/tf_static": static, "/slam_pose": BASE_POSES}), raised @ BASE_FROM_OPTICAL)


def test_the_cameras_own_poses_need_no_tf(bag, caplog):
    assert_is_right(bag({"/pose": CAMERA_POSES}))
    assert "--pose-frame" in caplog.text


def test_a_camera_that_pans(bag):
    def pan(t):
        return pose(z=0.5, yaw=0.2 * t)

    moving = SLAM["/tf"] + tf("base_link", "camera_link", pan)
    drive = bag({"/tf_static": tf_static(OPTICAL), "/tf": moving})
    assert_is_right(drive, LINK_FROM_OPTICAL, lambda t: map_from_base(t) @ pan(t))


def test_a_gap_in_odometry_is_not_bridged(bag):
    drive = bag({**MOUNTING, "/tf": WHEELS[:50] + WHEELS[100:] + tf("map", "odom", map_from_odom, 3.0)})
    seconds = (drive.stamps() - START) / 1e9
    assert (drive.reference().at(drive.stamps())[1] == ((seconds < 1.96) | (seconds > 4))).all()


@pytest.mark.parametrize(
    ("topics", "stamped", "message", "mend", "base_from_optical"),
    [
        (
            {"/tf_static": tf_static(("base_link", "camera", CEILING)), **SLAM},
            "camera",
            "--camera-axes",
            {"camera_axes": "optical"},
            CEILING,
        ),
        (
            {"/tf_static": tf_static(("base_link", "camera_optical", BASE_FROM_LINK)), **SLAM},
            "camera_optical",
            "--camera-axes",
            {"camera_axes": "body"},
            BASE_FROM_OPTICAL,
        ),
        (
            {"/tf_static": tf_static(LINK, OPTICAL, ("camera_link", "depth_optical", pose(1))), **SLAM},
            "camera_link",
            "--camera-frame one of camera_optical, depth_optical",
            {"camera_frame": "camera_optical"},
            BASE_FROM_OPTICAL,
        ),
        ({**MOUNTING, **SLAM}, "usb_cam", "--camera-frame", {"camera_frame": "camera_optical"}, BASE_FROM_OPTICAL),
        ({**MOUNTING, "/slam_pose": BASE_POSES}, "usb_cam", "--camera-frame", {"camera_frame": "camera_link"}, BASE_FROM_OPTICAL),
        (
            {**MOUNTING, "/camera_pose": poses("PoseStamped", "map", "", lambda t: map_from_base(t) @ BASE_FROM_LINK)},
            "camera_optical",
            "--pose-frame",
            {"pose_frame": "camera_link"},
            BASE_FROM_OPTICAL,
        ),
        (
            {"/pose": poses("PoseStamped", "map", "", lambda t: map_from_base(t) @ CEILING)},
            "camera_optical",
            "--pose-frame optical",
            {"pose_frame": "optical"},
            CEILING,
        ),
        (
            {**MOUNTING, **SLAM, "/other": BASE_POSES},
            "camera_optical",
            "--pose-topic one of /other, /tf",
            {"pose_topic": "/tf"},
            BASE_FROM_OPTICAL,
        ),
        (
            {**MOUNTING, "/tf": tf("site", "base_link", map_from_base)},
            "camera_optical",
            "--map-frame site",
            {"map_frame": "site"},
            BASE_FROM_OPTICAL,
        ),
        (
            {**MOUNTING, "/odom": poses("Odometry", "odom", "base_link", map_from_base)},
            "camera_optical",
            "--pose-topic /odom",
            {"pose_topic": "/odom"},
            BASE_FROM_OPTICAL,
        ),
    ],
)
def test_what_is_unclear_is_refused_and_the_named_option_mends_it(bag, topics, stamped, message, mend, base_from_optical):
    with pytest.raises(PosefusionError, match=message):
        bag(topics, stamped).reference()
    assert_is_right(bag(topics, stamped, **mend), base_from_optical)


@pytest.mark.parametrize(
    ("topics", "options", "message"),
    [
        ({}, {}, "no reference poses"),
        ({"/slam_pose": BASE_POSES}, {}, "as a robot's base has.*/tf_static"),
        ({"/slam": poses("Odometry", "map", "base_link", map_from_base)}, {}, "does not connect 'base_link'.*/tf_static"),
        (SLAM, {}, "does not connect.*/tf_static"),
        ({"/pose": CAMERA_POSES}, {"pose_topic": "/truth"}, "no messages on /truth; give --pose-topic one of /pose"),
        ({"/pose": CAMERA_POSES}, {"map_frame": "site"}, "does not connect 'site'"),
        ({**MOUNTING, **SLAM}, {"base_frame": "chassis"}, "--base-frame"),
        ({"/vicon": poses("TransformStamped", "map", "a", pose) + poses("TransformStamped", "map", "b", pose)}, {}, "mixes"),
    ],
)
def test_a_bag_without_usable_poses_opens_and_says_what_is_missing(bag, topics, options, message):
    drive = bag(topics, **options)
    assert len(list(drive.frames())) == len(drive)
    with pytest.raises(PosefusionError, match=message):
        drive.reference()


def test_the_bases_own_frame_is_never_taken_for_the_camera(bag):
    with pytest.raises(PosefusionError, match="the robot's base; give --camera-frame"):
        bag(SLAM, "base_link").reference()
