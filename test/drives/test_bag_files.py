"""The containers that a bag comes in, whole and cut off."""

import shutil
import struct
from pathlib import Path

import bag_making as bags
import numpy as np
import pytest
from bag_making import BASE_FROM_OPTICAL, in_time_order, map_from_base, mcap_bytes, odom_from_base, open_db3, sized, write_ros1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from posefusion_ros.drives.bags.records import zstd
from posefusion_ros.drives.opening import DriveOptions, open_drive
from posefusion_ros.drives.trajectory_file import write_trajectory
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.trajectory import Trajectory

SECONDS = np.arange(0.013, 5.9, 0.1)
STAMPS = [bags.stamp_at(each) for each in SECONDS]
CAMERA = {
    "/camera/image_raw": [bags.image(stamp, value=index + 1) for index, stamp in enumerate(STAMPS)],
    "/camera/camera_info": [bags.camera_info()],
    "/tf_static": bags.tf_static(("base_link", "camera_optical", BASE_FROM_OPTICAL)),
}
RECORDS = in_time_order({**CAMERA, "/tf": bags.tf("map", "base_link", map_from_base, 0.05)})
SAMPLES = Path(__file__).parents[3] / "shared/data/samples/bags"


def assert_reads(path, share=1.0):
    """At least this share of the images, each whole and in its place, and their poses."""
    drive = open_drive(path)
    frames = list(drive.frames())
    assert share * len(STAMPS) <= len(frames) <= len(drive)
    assert [frame.stamp for frame in frames] == drive.stamps().tolist() == STAMPS[: len(frames)]
    assert all((frame.image == index + 1).all() for index, frame in enumerate(frames))
    assert drive.camera.fx == 50
    poses, known = drive.reference().at(np.array(STAMPS[5:6]))
    assert known.all()
    assert np.allclose(poses[0], map_from_base(SECONDS[5]) @ BASE_FROM_OPTICAL, atol=2e-3)


def write_mcap(path, records=RECORDS, **options):
    path.write_bytes(mcap_bytes(records, **options))
    return path


def write_db3(path, records=RECORDS):
    open_db3(path, records).close()
    return path


WRITERS = {
    "mcap": write_mcap,
    "mcap zstd": lambda path: write_mcap(path, compression="zstd"),
    "mcap lz4": lambda path: write_mcap(path, compression="lz4"),
    "sqlite": write_db3,
    "ros1": lambda path: write_ros1(path, RECORDS),
    "ros1 bz2": lambda path: write_ros1(path, RECORDS, "BZ2"),
    "ros1 lz4": lambda path: write_ros1(path, RECORDS, "LZ4"),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_bare_file_is_read_by_its_content(tmp_path, kind, caplog):
    assert_reads(WRITERS[kind](tmp_path / "run #3? 100%.dat"))
    assert not caplog.text


@pytest.mark.parametrize("padding", [0, 50_000])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_recording_cut_off_is_used_as_far_as_it_goes(tmp_path, kind, padding, caplog):
    file = WRITERS[kind](tmp_path / "cut.bag")
    whole = file.read_bytes()
    file.write_bytes(cut := whole[: len(whole) * 3 // 4] + bytes(padding))
    assert_reads(file, 0.4)
    assert "cut short" in caplog.text
    assert file.read_bytes() == cut


def test_a_ros1_recorder_that_was_killed(tmp_path, caplog):
    """By the bag format 2.0: no index position, and a last chunk whose sizes are still zero."""

    def fields(**values):
        return b"".join(sized(name.encode() + b"=" + value) for name, value in values.items())

    def record(data, **header):
        return sized(fields(**header)) + sized(data)

    content = b"#ROSBAG V2.0\n" + record(b" " * 4000, op=b"\3", index_pos=bytes(8), conn_count=bytes(4), chunk_count=bytes(4))
    content += record(b"", op=b"\5", compression=b"none", size=bytes(4))
    numbers = {}
    for topic, kind, data in RECORDS:
        if topic not in numbers:
            numbers[topic] = struct.pack("<I", len(numbers))
            about = fields(topic=topic.encode(), type=kind.replace("/msg", "").encode(), md5sum=b"*", message_definition=b"")
            content += record(about, op=b"\7", conn=numbers[topic], topic=topic.encode())
        content += record(bytes(bags.TYPES.cdr_to_ros1(data, kind)), op=b"\2", conn=numbers[topic], time=bytes(8))
    (tmp_path / "run.bag.active").write_bytes(content)
    assert_reads(tmp_path)
    assert "cut short" in caplog.text


def test_messages_that_are_only_in_the_write_ahead_log(tmp_path, caplog):
    (tmp_path / "live").mkdir()
    db = open_db3(tmp_path / "live/run_0.db3", RECORDS, "WAL")
    left = shutil.copytree(tmp_path / "live", tmp_path / "after the power loss")
    db.close()
    before = {file: file.read_bytes() for file in left.iterdir()}
    assert_reads(left)
    assert "not closed properly" in caplog.text
    assert {file: file.read_bytes() for file in left.iterdir()} == before


@pytest.mark.parametrize(
    ("write", "name"), [(write_mcap, "run_{}.mcap"), (write_db3, "run_{}.db3"), (write_ros1, "2024-05-01-12-00-00_{}.bag")]
)
def test_a_split_bag_without_metadata(tmp_path, write, name):
    for number, start in enumerate(range(0, len(RECORDS), 15)):
        write(tmp_path / name.format(number), RECORDS[start : start + 15])
    assert number > 10
    (tmp_path / name.format(number + 1)).touch()  # Opened just as the power went.
    (tmp_path / "metadata.yaml").touch()
    assert_reads(tmp_path)


def test_metadata_tells_which_files_belong_and_which_are_lost(tmp_path, caplog):
    write_mcap(tmp_path / "run_0.mcap")
    write_mcap(tmp_path / "other.mcap", RECORDS[:9])
    with pytest.raises(PosefusionError, match=r"several recordings \(other.mcap, run_0.mcap\)"):
        open_drive(tmp_path)
    (tmp_path / "metadata.yaml").write_text("rosbag2_bagfile_information:\n  relative_file_paths: [run/run_0.mcap, run_1.mcap]")
    assert_reads(tmp_path)
    assert "lacks run_1.mcap" in caplog.text


@pytest.mark.parametrize("has_metadata", [True, False])
@pytest.mark.parametrize(
    ("storage", "mode"), [("SQLITE3", "FILE"), ("SQLITE3", "MESSAGE"), ("MCAP", "FILE"), ("MCAP", "STORAGE")]
)
def test_a_compressed_bag(tmp_path, storage, mode, has_metadata):
    writer, connections = Writer(tmp_path / "bag", version=8, storage_plugin=StoragePlugin[storage]), {}
    writer.set_compression(CompressionMode[mode], CompressionFormat.ZSTD)
    with writer:
        for index, (topic, kind, data) in enumerate(RECORDS):
            connections[topic] = connections.get(topic) or writer.add_connection(topic, kind, typestore=bags.TYPES)
            writer.write(connections[topic], bags.START + index, data)
    if not has_metadata:
        (tmp_path / "bag/metadata.yaml").unlink()
    assert_reads(tmp_path / "bag")


def test_a_compressed_file_that_is_cut_short(tmp_path, caplog):
    packer, whole = zstd.ZstdCompressor(), mcap_bytes(RECORDS)
    (tmp_path / "run.mcap.zstd").write_bytes(packer.compress(whole[: len(whole) * 3 // 4], packer.FLUSH_BLOCK))
    assert_reads(tmp_path / "run.mcap.zstd", 0.6)
    assert "cut short" in caplog.text


def test_unpacking_stops_before_the_disk_is_full(tmp_path, monkeypatch):
    (tmp_path / "run.mcap.zstd").write_bytes(zstd.compress(mcap_bytes(RECORDS)))
    monkeypatch.setattr("posefusion_ros.drives.bags.storage.SPARE_DISK_BYTES", 2**62)
    with pytest.raises(PosefusionError, match=r"no room to unpack.*TMPDIR"):
        open_drive(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "does not start as"),
        (mcap_bytes([], is_closed=False) + b"\6" + struct.pack("<Q", 2**40), "past the limit of 512 MB"),
    ],
    ids=["empty", "huge"],
)
def test_a_file_with_nothing_to_use_is_refused(tmp_path, content, message):
    (tmp_path / "run.mcap").write_bytes(content)
    with pytest.raises(PosefusionError, match=f"before its first message.*{message}"):
        open_drive(tmp_path / "run.mcap")


def test_ros1_bags_from_other_peoples_robots():
    if not SAMPLES.exists():
        pytest.skip("the sample bags are not beside this checkout")
    drive = open_drive(SAMPLES / "aruco_images.bag")
    assert [frame.image.shape for frame in drive.frames()] == [(drive.camera.height, drive.camera.width)]
    with pytest.raises(PosefusionError, match=r"several cameras.*hand_color.*hand_mono"):
        open_drive(SAMPLES / "compressed.bag")
    options = DriveOptions(image_topic="/spot/camera/hand_color/image/compressed")
    assert next(open_drive(SAMPLES / "compressed.bag", options, needs_camera=False).frames()).image.std() > 5


@pytest.mark.parametrize(
    "wheels",
    [
        {"/odom": bags.poses("Odometry", "odom", "base_link", odom_from_base)},
        {"/tf": bags.tf("odom", "base_link", odom_from_base)},
    ],
)
def test_a_bag_with_wheel_odometry_and_no_reference(tmp_path, wheels):
    drive = open_drive(write_mcap(tmp_path / "run.mcap", in_time_order({**CAMERA, **wheels})))
    assert not drive.has_reference()
    assert np.allclose(drive.wheel_odometry().poses[50], odom_from_base(2))
    assert np.allclose(drive.base_from_camera, BASE_FROM_OPTICAL)


def test_unclear_references_are_not_taken_for_none(tmp_path):
    rivals = {topic: bags.poses("Odometry", "map", "base_link", map_from_base) for topic in ("/lidar", "/uwb")}
    drive = open_drive(write_mcap(tmp_path / "run.mcap", in_time_order({**CAMERA, **rivals})))
    assert drive.wheel_odometry() is None
    with pytest.raises(PosefusionError, match="several sources"):
        drive.has_reference()


def test_a_bag_takes_the_base_poses_of_an_offline_slam_from_a_table(tmp_path):
    write_trajectory(tmp_path / "slam.txt", Trajectory.of((bags.stamp_at(t - 2), map_from_base(t)) for t in SECONDS))
    options = DriveOptions(poses=str(tmp_path / "slam.txt"), pose_frame="base_link", clock_offset=2.0)
    poses, known = open_drive(write_mcap(tmp_path / "run.mcap", in_time_order(CAMERA)), options).reference().at(np.array(STAMPS))
    assert known.all()
    assert np.allclose(poses, [map_from_base(t) @ BASE_FROM_OPTICAL for t in SECONDS], atol=1e-5)
