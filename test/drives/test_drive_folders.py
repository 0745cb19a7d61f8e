"""Each dataset's folder, laid out as its own documentation says."""

import struct
import zlib

import cv2
import numpy as np
import pytest
from bag_making import pose
from scipy.spatial.transform import Rotation

from posefusion_ros.drives.calibration import write_calibration
from posefusion_ros.drives.images import SensorDepth, decode_grey
from posefusion_ros.drives.opening import DriveOptions, open_drive
from posefusion_ros.drives.trajectory_file import read_trajectory
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import BODY_FROM_OPTICAL, invert, to_quaternion

COUNT = 12
POSES = np.array([pose(index, 2 - index / 3, 1, 0.3, -0.2, index / 5) for index in range(COUNT)])
CAMERA = Camera(64, 48, 50, 51, 31, 23, (-0.1, 0.02, 0, 0, 0))
EPOCH = 1403636579763555584


def put(path, content):
    """Text, or a flat image whose grey tells its number."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_bytes(content.encode())
    else:
        cv2.imencode(path.suffix.lower(), np.full((48, 64), 20 * content, np.uint8))[1].tofile(path)


def words(*values, between=" "):
    return between.join(f"{value:.9e}" for value in np.hstack([np.ravel(each) for each in values]))


def xyzw(matrix, between=" "):
    return words(matrix[:3, 3], to_quaternion(matrix), between=between)


def wxyz(matrix, between=" "):
    return words(matrix[:3, 3], np.roll(to_quaternion(matrix), 1), between=between)


def assert_is_the_drive(drive, is_sequence=True):
    assert [round(frame.image.mean() / 20) for frame in drive.frames()] == list(range(COUNT))
    assert (len(drive), drive.is_sequence) == (COUNT, is_sequence)
    assert [frame.stamp for frame in drive.frames(drive.stamps()[[2, 7]].tolist())] == drive.stamps()[[2, 7]].tolist()
    poses, known = drive.reference().at(drive.stamps())
    assert known.all()
    assert np.allclose(poses, POSES, atol=1e-5)


def make_euroc(root):
    body_from = {"cam0": pose(-0.02, -0.06, 0.01, yaw=1.56), "vicon0": pose(0.07, -0.03, -0.1, 2, 1, 0.3)}
    sensor = "%YAML:1.0\nT_BS:\n  cols: 4\n  rows: 4\n  data: [{}]\n"
    lens = "resolution: [64, 48]\ncamera_model: pinhole\nintrinsics: [50, 51, 31, 23] #fu, fv, cu, cv\n"
    lens += "distortion_model: radial-tangential\ndistortion_coefficients: [-0.1, 0.02, 0, 0]\n"
    put(root / "mav0/cam0/sensor.yaml", sensor.format(words(body_from["cam0"], between=", ")) + lens)
    put(root / "mav0/vicon0/sensor.yaml", sensor.format(words(body_from["vicon0"], between=", ")))
    stamps = [EPOCH + 50_000_000 * index for index in range(COUNT)]
    put(root / "mav0/cam0/data.csv", "#timestamp [ns],filename\r\n" + "".join(f"{each},{each}.png\r\n" for each in stamps))
    header = (
        "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z [], v_RS_R_x [m s^-1]\n"
    )
    markers = POSES @ invert(body_from["cam0"]) @ body_from["vicon0"]
    rows = (f"{stamp},{wxyz(marker, ',')},0.1\n" for stamp, marker in zip(stamps, markers, strict=True))
    put(root / "mav0/vicon0/data.csv", header + "".join(rows))
    for index, stamp in enumerate(stamps):
        put(root / f"mav0/cam0/data/{stamp}.png", index)
    return root


def make_kitti(root):
    matrix, offset = np.array([[50, 0, 31], [0, 50, 23], [0, 0, 1]]), np.array([0.06, -0.001, 0.004])
    projections = matrix @ np.eye(3, 4), matrix @ np.column_stack([np.eye(3), offset])
    put(root / "sequences/04/calib.txt", f"P0: {words(projections[0])}\nP2: {words(projections[1])}\n")
    put(root / "sequences/04/times.txt", "".join(f"{0.1037 * index:e}\n" for index in range(COUNT)))
    put(root / "poses/04.txt", "".join(words((each @ pose(*offset))[:3]) + "\n" for each in POSES))
    for index in range(COUNT):
        put(root / f"sequences/04/image_2/{index:06d}.png", index)
    return root / "sequences/04"


def make_seven_scenes(root):
    put(root / "TrainSplit.txt", "sequence1\r\nsequence3\r\n")
    for index, each in enumerate(POSES):
        frame = root / f"seq-0{1 + 2 * (index // 6)}/frame-{index % 6:06d}"
        put(frame.with_suffix(".color.png"), index)
        put(frame.with_suffix(".depth.png"), 0)
        put(frame.with_suffix(".pose.txt"), "".join(words(row, between="\t ") + "\t\r\n" for row in each))
    return root / "TrainSplit.txt"


def make_cambridge(root):
    names = [f"seq{9 + index // 6}/frame{index:05d}" for index in range(COUNT)]
    rotations = np.roll(Rotation.from_matrix(POSES[:, :3, :3]).inv().as_quat(), 1, axis=1)
    rows = [f"{name}.png {words(POSES[index, :3, 3], rotations[index])}\n" for index, name in enumerate(names)]
    put(
        root / "dataset_test.txt",
        "Visual Landmark Dataset V1\nImageFile, Camera Position [X Y Z W P Q R]\n\n" + "".join(rows[::-1]),
    )
    cameras = [f"{name}.jpg\t{49 + index % 3} 1 0 0 0 0 0 0 -0.02 0\n" for index, name in enumerate(names)]
    put(root / "reconstruction.nvm", f"NVM_V3\n\n{COUNT}\n{''.join(cameras)}\n0\n")
    for index, name in enumerate(names):
        put(root / f"{name}.png", index)
    return root / "dataset_test.txt"


def test_euroc_poses_move_from_the_marker_to_the_camera(tmp_path):
    for path in (make_euroc(tmp_path), tmp_path / "mav0"):
        drive = open_drive(path)
        assert_is_the_drive(drive)
        assert (drive.stamps()[0], drive.camera) == (EPOCH, Camera(64, 48, 50, 51, 31, 23, (-0.1, 0.02, 0, 0)))
    with pytest.raises(PosefusionError, match="no cam1; give --camera-name one of cam0"):
        open_drive(tmp_path, DriveOptions(camera_name="cam1"))


def test_kitti_poses_move_from_camera_0_to_the_colour_camera(tmp_path):
    drive = open_drive(make_kitti(tmp_path))
    assert_is_the_drive(drive)
    assert drive.camera == Camera(64, 48, 50, 50, 31, 23)
    (drive.path / "image_2/000003.png").unlink()
    assert {frame.stamp: frame.image[0, 0] for frame in open_drive(drive.path).frames()}[414_800_000] == 80


def test_seven_scenes_as_a_split_or_a_sequence(tmp_path, caplog):
    split = open_drive(make_seven_scenes(tmp_path))
    assert_is_the_drive(split)
    assert "focal length of 525" in caplog.text
    assert open_drive(tmp_path / "seq-03").stamps().tolist() == split.stamps()[6:].tolist()
    with pytest.raises(PosefusionError, match=r"whole scene; give .*TrainSplit.txt"):
        open_drive(tmp_path)


def test_cambridge_rotations_are_w_first_and_from_the_map(tmp_path):
    drive = open_drive(make_cambridge(tmp_path))
    assert_is_the_drive(drive, is_sequence=False)
    assert drive.camera == Camera(64, 48, 50, 50, 31.5, 23.5, (0.02, 0, 0, 0))


def rows(row):
    return "".join(f"{row(index, each)}\n" for index, each in enumerate(POSES))


@pytest.mark.parametrize(
    ("name", "table", "options", "is_sequence"),
    [
        ("IMG_{}.JPG", rows(lambda i, p: f"IMG_{i}.JPG {xyzw(p)}"), {}, False),
        ("images/a b {}.png", rows(lambda i, p: f"a b {i}.png {xyzw(p)}"), {}, False),
        (
            "{}.png",
            "X;Y;Z;QW;QX;QY;QZ;File\n" + rows(lambda i, p: f"{wxyz(p, ';').replace('.', ',')};C:\\run\\{i}.png"),
            {},
            False,
        ),
        ("{}.png", rows(lambda i, p: words(p[:3])), {}, False),
        ("{}.png", rows(lambda i, p: words(p)), {"image_rate": 10.0}, True),
        ("{}.png", rows(lambda i, p: f"{i / 10} {xyzw(p)}"), {}, True),
        ("{}.png", "file,time_ms,x,y,z,qx,qy,qz,qw\n" + rows(lambda i, p: f"{i}.png,{100 * i},{xyzw(p, ',')}"), {}, True),
        ("17000000{:02d}.25.png", rows(lambda i, p: f"17000000{i:02d}250000000 {xyzw(p)}"), {}, True),
        ("17000000{:02d}250.png", rows(lambda i, p: f"{i} {xyzw(p)}"), {"clock_offset": 1700000000.25}, True),
        ("{}.png", rows(lambda i, p: f"{i}.png {wxyz(p)}"), {"quaternion_order": "wxyz"}, False),
        ("{}.png", rows(lambda i, p: xyzw(invert(p))), {"pose_direction": "camera_from_map"}, False),
        ("{}.png", rows(lambda i, p: xyzw(p @ invert(BODY_FROM_OPTICAL))), {"camera_axes": "body"}, False),
        ("{}.png", rows(lambda i, p: xyzw(p @ invert(POSES[3]))), {"pose_frame": "base_link"}, False),
    ],
    ids=range(13),
)
def test_a_folder_of_images_with_a_pose_table(tmp_path, name, table, options, is_sequence):
    for index in range(COUNT):
        put(tmp_path / name.format(index), index)
    put(tmp_path / "._0.png", "what macOS leaves behind")
    put(tmp_path / "poses.csv", table)
    put(tmp_path / "mounting.txt", xyzw(POSES[3]))
    write_calibration(tmp_path / "camera.yaml", CAMERA)
    assert_is_the_drive(open_drive(tmp_path, DriveOptions(**options)), is_sequence)


@pytest.fixture
def stills(tmp_path):
    for index in range(COUNT):
        put(tmp_path / f"{index}.png", index)
    write_calibration(tmp_path / "camera.yaml", CAMERA)
    return tmp_path


def test_a_still_has_no_pose_from_its_neighbours(stills):
    drive = open_drive(stills)
    assert not drive.has_reference()
    put(stills / "poses.txt", f"1.png {xyzw(POSES[1])}\n3.png {xyzw(POSES[3])}")
    assert np.flatnonzero(open_drive(stills).reference().at(drive.stamps())[1]).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (f"{xyzw(POSES[0])}\n{xyzw(POSES[1])}", "2 poses for the 12 images"),
        (f"a.png {xyzw(POSES[0])}", "names 1 images that .* lacks, such as a.png"),
        (rows(lambda i, p: words(2 * p[:3])), "line 1: .*a rotation"),
        ("frame x y z qx qy qz qw\n" + rows(lambda i, p: f"{i} {xyzw(p)}"), "unclear which column has the time"),
        (f"shot #1.png {xyzw(POSES[0])}\n1.png {xyzw(POSES[1])}", "line 1: 1 columns"),
    ],
    ids=range(5),
)
def test_a_table_that_does_not_fit_its_images_is_refused(stills, table, message):
    put(stills / "poses.txt", table)
    with pytest.raises(PosefusionError, match=message):
        open_drive(stills).has_reference()


def test_wheel_odometry_beside_a_folder(stills):
    assert (open_drive(stills).wheel_odometry(), open_drive(stills).base_from_camera) == (None, None)
    put(stills / "odometry.txt", rows(lambda i, p: f"{i} {xyzw(p)}"))
    put(stills / "mounting.txt", f"0 {xyzw(POSES[3])}")
    assert np.allclose(open_drive(stills).wheel_odometry().poses, POSES)
    assert np.allclose(open_drive(stills).base_from_camera, POSES[3])


@pytest.mark.parametrize(
    "text",
    [
        "timestamp [ns],x,y,z,qx,qy,qz,qw\n12500000000,1,2,3,0,0,0,1",
        "Time (ms)\tX (mm)\tY (mm)\tZ (mm)\tQX\tQY\tQZ\tQW\n12500\t1000\t2000\t3000\t0\t0\t0\t1",
        "t_us,x_m,y_m,z_m,q_w,q_x,q_y,q_z\n12500000,1,2,3,1,0,0,0",
        "%time,field.header.stamp,field.header.frame_id,field.pose.position.x,field.pose.position.y,field.pose.position.z,"
        "field.pose.orientation.x,field.pose.orientation.y,field.pose.orientation.z,field.pose.orientation.w\n"
        "12600000000,12500000000,map,1,2,3,0,0,0,1",
    ],
    ids=["ns", "ms and mm", "us", "rostopic"],
)
def test_the_units_in_a_header_are_believed(tmp_path, text):
    put(tmp_path / "poses.csv", text)
    trajectory = read_trajectory(tmp_path / "poses.csv")
    assert trajectory.stamps.tolist() == [12_500_000_000]
    assert np.allclose(trajectory.poses, pose(1, 2, 3))


def make_video(path, codec="mp4v"):
    video = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), 10, (64, 48))
    for index in range(COUNT):
        video.write(np.full((48, 64, 3), 20 * index, np.uint8))
    video.release()
    write_calibration(path.parent / "camera.yaml", CAMERA)
    return path


@pytest.mark.parametrize(("name", "codec"), [("run.mp4", "mp4v"), ("run.avi", "MJPG"), ("run.mkv", "mp4v")])
def test_a_video_by_its_own_times_or_a_list_of_them(tmp_path, name, codec):
    put(tmp_path / "run.poses.csv", rows(lambda i, p: f"{i / 10} {xyzw(p)}"))
    assert_is_the_drive(open_drive(make_video(tmp_path / name, codec)))
    put(tmp_path / "run.poses.csv", rows(lambda i, p: f"{100 + i**2} {xyzw(p)}"))
    put(tmp_path / "times.txt", rows(lambda i, p: 100 + i**2))
    assert_is_the_drive(open_drive(tmp_path))
    put(tmp_path / "times.txt", "1\n2")
    with pytest.raises(PosefusionError, match="more frames than its 2 times"):
        open_drive(tmp_path).stamps()


def test_a_video_that_is_cut_short(tmp_path, caplog):
    for file in make_video(tmp_path / "a.avi", "MJPG"), make_video(tmp_path / "b.mp4"):
        whole = file.read_bytes()
        file.write_bytes(whole[: whole.find(b"moov") - 4 if b"moov" in whole else whole.rfind(b"idx1") - 1000])
    assert 3 < len(list(open_drive(tmp_path / "a.avi").frames())) < COUNT
    assert "cut short" in caplog.text
    with pytest.raises(PosefusionError, match="unfinished video"):
        open_drive(tmp_path / "b.mp4")


def test_a_playlist_is_not_a_video(tmp_path):
    make_video(tmp_path / "real.mp4")
    put(tmp_path / "list.mp4", "ffconcat version 1.0\nfile real.mp4\n")
    with pytest.raises(PosefusionError, match="not a drive"):
        open_drive(tmp_path / "list.mp4")


def test_half_a_jpeg_is_corrupt_even_with_a_whole_thumbnail():
    noise = np.random.default_rng(0).integers(0, 255, (48, 64), np.uint8)
    thumbnail, picture = (cv2.imencode(".jpg", image)[1].tobytes() for image in (noise[:8, :8], noise))
    whole = picture[:2] + b"\xff\xe5" + struct.pack(">H", len(thumbnail) + 2) + thumbnail + picture[2:]
    assert decode_grey(np.frombuffer(whole + bytes(99), np.uint8), SensorDepth()).shape == (48, 64)
    for padding in (b"", bytes(9000)):
        with pytest.raises(PosefusionError, match="cut short"):
            decode_grey(np.frombuffer(whole[:-1000] + padding, np.uint8), SensorDepth())


@pytest.mark.parametrize("size", [(9000, 9000), (20000, 40), (30000, 30000)])
def test_an_image_past_the_limit_is_refused_from_its_header(size):
    header = b"IHDR" + struct.pack(">IIBBBBB", *size, 8, 0, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    with pytest.raises(PosefusionError, match="past the limit of 16384 pixels a side and at most 80 megapixels"):
        decode_grey(np.frombuffer(png, np.uint8), SensorDepth())


@pytest.mark.parametrize(("name", "limit"), [("poses.txt", 256), ("camera.yaml", 2), ("0.png", 512)])
def test_a_file_past_the_limit_is_refused_unread(stills, name, limit):
    with (stills / name).open("wb") as sparse:
        sparse.truncate(2**20 * limit + 1)
    with pytest.raises(PosefusionError, match=f"limit of {limit} MB"):
        list(open_drive(stills).frames([10**9]))
