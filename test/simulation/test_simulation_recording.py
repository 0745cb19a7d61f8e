"""What the simulator writes reads back as the drive it came from."""

from collections import defaultdict

import numpy as np
import pytest
import yaml
from rosbags.highlevel import AnyReader

from posefusion_ros.cli.main import main
from posefusion_ros.drives.messages import pose_of, stamp_of
from posefusion_ros.drives.opening import DriveOptions, open_drive
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
from posefusion_ros.simulation.recording import write_bag, write_tum
from posefusion_ros.simulation.scenario import BagSettings

TINY = ["--size", "14", "--seconds", "0.3", "--width", "96", "--height", "72"]


@pytest.fixture(scope="module")
def drive():
    mounting = {"mount_x": -0.3, "mount_y": 0.1, "mount_pitch": 10, "mount_roll": 3, "mount_yaw": 180}
    return SimulatedDrive(Scenario(size=14, seconds=1, width=160, height=120, distortion=-0.1, kidnaps=1, **mounting))


def assert_same(copy, drive, grey_levels):
    assert copy.camera == drive.camera
    assert np.array_equal(copy.stamps(), drive.stamps())
    assert copy.reference().at(drive.stamps())[0] == pytest.approx(drive.reference().poses, abs=1e-4)
    for read, rendered in zip(copy.frames(), drive.frames(), strict=True):
        assert abs(read.image.astype(int) - rendered.image).mean() <= grey_levels


def messages_of(path):
    messages = defaultdict(list)
    with AnyReader([path]) as bag:
        for connection, _, data in bag.messages():
            messages[connection.topic].append(bag.deserialize(data, connection.msgtype))
    return messages


def test_a_tum_folder_reads_back(drive, tmp_path):
    write_tum(drive, tmp_path / "drive")
    assert_same(open_drive(tmp_path / "drive"), drive, grey_levels=2)


def test_a_drive_with_no_reference_poses_converts_with_a_warning(drive, tmp_path, caplog):
    write_tum(drive, tmp_path / "drive")
    (tmp_path / "drive/groundtruth.txt").unlink()
    write_tum(open_drive(tmp_path / "drive"), tmp_path / "copy")
    assert np.array_equal(open_drive(tmp_path / "copy").stamps(), drive.stamps())
    assert "gets no groundtruth.txt" in caplog.text


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize(("images", "grey_levels"), [("raw", 0), ("compressed", 2)])
def test_a_bag_reads_back_and_converts_to_a_folder(drive, tmp_path, storage, images, grey_levels):
    write_bag(drive, tmp_path / "bag", BagSettings(storage, images))
    assert_same(open_drive(tmp_path / "bag"), drive, grey_levels)
    write_tum(open_drive(tmp_path / "bag"), tmp_path / "folder")
    assert_same(open_drive(tmp_path / "folder"), drive, grey_levels=2)


@pytest.mark.parametrize("options", [{"pose_topic": "/tf"}, {"pose_topic": "/base_pose", "pose_frame": "base_link"}])
def test_tf_and_the_base_pose_give_the_same_camera_poses(drive, tmp_path, options):
    write_bag(drive, tmp_path / "bag")
    assert_same(open_drive(tmp_path / "bag", DriveOptions(**options)), drive, grey_levels=2)


def test_odometry_holds_the_wheels_poses_and_their_speed(tmp_path):
    drive = SimulatedDrive(Scenario(size=14, seconds=1, width=64, height=64, motion="steady", wheel_scale_error=0.1))
    write_bag(drive, tmp_path / "bag")
    odometry, wheels = messages_of(tmp_path / "bag")["/odom"], drive.wheel_odometry()
    assert [stamp_of(message) for message in odometry] == wheels.stamps.tolist()
    assert np.array([pose_of(message) for message in odometry]) == pytest.approx(wheels.poses, abs=1e-9)
    assert [message.twist.twist.linear.x for message in odometry] == pytest.approx([1.1] * len(wheels), abs=0.05)
    assert {(message.header.frame_id, message.child_frame_id) for message in odometry} == {("odom", "base_link")}


def test_only_tf_static_is_offered_as_transient_local(drive, tmp_path):
    write_bag(drive, tmp_path / "bag")
    metadata = yaml.safe_load((tmp_path / "bag/metadata.yaml").read_text())["rosbag2_bagfile_information"]
    topics = [entry["topic_metadata"] for entry in metadata["topics_with_message_count"]]
    # Humble reads the profiles as YAML text, with rmw's numbers for the policies.
    durabilities = {topic["name"]: yaml.safe_load(topic["offered_qos_profiles"])[0]["durability"] for topic in topics}
    assert durabilities.pop("/tf_static") == 1
    assert set(durabilities.values()) == {2}


def test_a_failure_part_way_leaves_nothing(drive, tmp_path, monkeypatch):
    render = drive.frame

    def fail_late(stamp):
        if stamp == drive.stamps()[-2]:
            raise OSError("no space left")
        return render(stamp)

    monkeypatch.setattr(drive, "frame", fail_late)
    for write in (write_tum, write_bag):
        with pytest.raises(OSError, match="no space"):
            write(drive, tmp_path / "drive")
        assert not list(tmp_path.iterdir())


def test_the_command_writes_a_handheld_bag_with_no_robot(tmp_path):
    assert (
        main(["simulate", "--out", str(tmp_path / "bag"), "--format", "bag", "--images", "raw", "--motion", "handheld", *TINY])
        == 0
    )
    counts = {topic: len(messages) for topic, messages in messages_of(tmp_path / "bag").items()}
    assert counts == {"/image": 7, "/camera_info": 7, "/reference_pose": 7}


@pytest.mark.parametrize(
    ("options", "cause"), [([], "holds files"), (["--rate", "0"], "rate is 0"), (["--images", "raw"], "bag")]
)
def test_the_command_refuses_in_one_line_and_keeps_what_is_there(tmp_path, capsys, options, cause):
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["simulate", "--out", str(tmp_path), *TINY, *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
