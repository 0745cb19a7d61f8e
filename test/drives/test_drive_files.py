import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from posefusion_ros.cli.main import main
from posefusion_ros.drives.calibration import read_calibration, write_calibration
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.drives.trajectory_file import read_trajectory, write_trajectory
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import from_quaternion, make_pose
from posefusion_ros.geometry.trajectory import Trajectory

FIRST, SECOND = "1700000000.123456789 1.5 -2 3 0 0.6 0 0.8", "1700000000.5 4 5 6 0.8 0 0.6 0"
TABLE = f"{FIRST}\n{SECOND}\n"
HEADER = "timestamp tx ty tz qx qy qz qw\n"
CAMERA = Camera(64, 48, 50, 51, 31, 23, (-0.1, 1e-05, 0, 0, 0))


def saved(folder, text, name="file.txt"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.fixture
def tum(tmp_path):
    folder = tmp_path / "drive"
    (folder / "rgb").mkdir(parents=True)
    for index in range(40):
        cv2.imwrite(str(folder / f"rgb/{index}.png"), np.full((48, 64, 3), index, np.uint8))
    saved(folder, "".join(f"{100 + index / 10} rgb/{index}.png\n" for index in range(40)), "rgb.txt")
    write_calibration(folder / "camera.yaml", CAMERA)
    return folder


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        (HEADER.upper() + TABLE).replace(" ", ","),
        TABLE.replace(" ", ", "),
        TABLE.replace(" ", "\t"),
        TABLE.replace(" ", ";").replace(".", ",") + ";;;;;;;\n",
        TABLE.replace(" ", "\t").replace(".", ","),
        "".join('"' + row.replace(" ", '","') + '"\n' for row in (FIRST, SECOND)),
        f"Run 3 of the hall\n\n# a note, with commas\n{SECOND}  # late\n\n  {FIRST}\n{FIRST}",
        f"index {HEADER.strip()} vx\n0 {FIRST} 9\n1 {SECOND} 9",
        "time x y z w x y z\n1700000000.123456789 1.5 -2 3 0.8 0 0.6 0\n1700000000.5 4 5 6 0 0.8 0 0.6",
        f"{HEADER}{FIRST}\n{HEADER}{SECOND}",
        "# t [s] x [m] y [m] z [m] qw qx qy qz\n1700000000.123456789 1.5 -2 3 0.8 0 0.6 0\n1.7000000005e9 4 5 6 0 0.8 0 0.6",
        "x,y,z,rot.x,rot.y,rot.z,rot.w,ns\n1.5,-2,3,0,0.6,0,0.8,1700000000123456789\n4,5,6,0.8,0,0.6,0,1700000000500000000",
    ],
)
def test_a_trajectory_reads_the_same_however_it_was_saved(tmp_path, text):
    trajectory = read_trajectory(saved(tmp_path, text))
    assert trajectory.stamps.tolist() == [1700000000_123456789, 1700000000_500000000]
    assert np.allclose(trajectory.poses, from_quaternion([[1.5, -2, 3], [4, 5, 6]], [[0, 0.6, 0, 0.8], [0.8, 0, 0.6, 0]]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + "1700000001 1 2", "line 3: 3 columns"),
        (TABLE + "1700000001 1 2 3 0 0 0 x", "line 3: could not convert"),
        (TABLE + "1700000001 nan 2 3 0 0 0 1", "line 3: not a finite position"),
        (TABLE + "1700000001 0 0 0 1 5 6 7", "line 3: .*unit quaternion"),
        ("nan 1 2 3 0 0 0 1\n" + TABLE, "line 1: 'nan' is not a time"),
        ("#REF! 1 2 3 0 0 0 1\n" + TABLE, "line 1: '#REF!' is not a time"),
        ("1700000000500 1 2 3 0 0 0 1", "give it in seconds"),
        ("".join(f"1.7E+09 {x} 2 3 0 0 0 1\n" for x in range(9)), "all their digits"),
        ("some\nother\nkind of\nfile", "no line that starts with a time"),
    ],
)
def test_a_doubtful_trajectory_is_refused(tmp_path, text, message):
    with pytest.raises(PosefusionError, match=message):
        read_trajectory(saved(tmp_path, text))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sets(st.integers(0, 2**62), max_size=6), st.integers(0, 100))
def test_a_written_trajectory_keeps_every_nanosecond(tmp_path_factory, stamps, seed):
    random = np.random.default_rng(seed)
    written = Trajectory.of(
        (stamp, make_pose(Rotation.from_rotvec(random.normal(size=3)).as_matrix(), random.normal(0, 99, 3))) for stamp in stamps
    )
    file = tmp_path_factory.getbasetemp() / "round_trip.txt"
    write_trajectory(file, written)
    read = read_trajectory(file)
    assert read.stamps.tolist() == sorted(stamps)
    assert np.allclose(read.poses, written.poses, rtol=0, atol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(0, len(TABLE)), st.integers(0, 5), st.text('0189e-+.,;"#\t\n\r\0 nai', max_size=6))
def test_a_mangled_trajectory_reads_or_gives_a_plain_error(tmp_path_factory, start, length, junk):
    try:
        trajectory = read_trajectory(saved(tmp_path_factory.getbasetemp(), TABLE[:start] + junk + TABLE[start + length :]))
    except PosefusionError:
        return
    assert np.isfinite(trajectory.poses).all()
    assert (np.diff(trajectory.stamps) > 0).all()


@pytest.mark.parametrize("camera", [CAMERA, Camera(64, 48, 30, 30, 32, 24, (0.1, 0, 0, 0.01), "equidistant")])
def test_a_calibration_reads_back_as_written(tmp_path, camera):
    write_calibration(tmp_path / "camera.yaml", camera)
    text = (tmp_path / "camera.yaml").read_text()
    assert read_calibration(tmp_path / "camera.yaml") == camera
    assert read_calibration(saved(tmp_path, "\ufeff" + text.replace("\n", "\r\n").replace("1.0e-05", "1e-05"))) == camera


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("image_width", "wide", "has no image_width"),
        ("50.0", "0", "no focal length"),
        ("-0.1", "-0,1", "as many numbers"),
        ("plumb_bob", "double_sphere", "not supported"),
        ("camera_name", "image_width", "gives image_width a second time"),
        ("[", "", "not a calibration"),
        ("]", "", "not valid YAML"),
    ],
)
def test_a_bad_calibration_is_named(tum, old, new, message):
    saved(tum, (tum / "camera.yaml").read_text().replace(old, new), "camera.yaml")
    with pytest.raises(PosefusionError, match=f"camera.yaml.*{message}"):
        open_drive(tum)


def test_a_calibration_from_ros_itself():
    sample = Path(__file__).parents[3] / "shared/data/samples/calibration/ros.yaml"
    if not sample.exists():
        pytest.skip("the sample calibrations are not beside this checkout")
    assert read_calibration(sample).fx == 1168.68


def test_a_tum_folder_saved_on_windows(tum):
    lines = (tum / "rgb.txt").read_text().replace("/", "\\").replace(" ", ",").splitlines()
    saved(tum, "\ufeffTime,File\r\n" + "\r\n".join(lines[::-1] + lines[:2]), "rgb.txt")
    drive = open_drive(tum)
    assert drive.stamps().tolist() == [(1000 + index) * 10**8 for index in range(40)]
    assert [frame.image[0, 0] for frame in drive.frames()] == list(range(40))


def test_image_names_with_spaces_and_a_further_column(tum):
    (tum / "rgb/5.png").rename(tum / "rgb/copy of 5.png")
    saved(tum, "1 rgb/copy of 5.png 1.01 depth/5.png", "rgb.txt")
    assert next(open_drive(tum).frames()).image[0, 0] == 5


def test_a_first_image_with_no_time_does_not_pass_for_a_header(tum):
    saved(tum, "n/a rgb/0.png\n1 rgb/1.png", "rgb.txt")
    with pytest.raises(PosefusionError, match="line 1: 'n/a' is not a time"):
        open_drive(tum)


def test_a_corrupt_or_missing_image_is_skipped_with_a_warning(tum, caplog):
    (tum / "rgb/0.png").write_bytes(b"")
    (tum / "rgb/7.png").unlink()
    drive = open_drive(tum)
    assert [frame.image[0, 0] for frame in drive.frames(only=drive.stamps()[3:5])] == [3, 4]
    assert not caplog.text
    assert len(list(drive.frames())) == 38
    assert "rgb/0.png: the image is corrupt" in caplog.text
    assert "rgb/7.png is missing" in caplog.text


def test_dropouts_in_the_reference_are_left_out(tum):
    saved(tum, TABLE + "1700000001 nan nan nan nan nan nan nan\n1700000002 0 0 0 0 0 0 0", "groundtruth.txt")
    assert len(open_drive(tum).reference()) == 2


@pytest.mark.parametrize(
    ("removed", "message"),
    [("", "does not exist"), ("camera.yaml", "--calibration"), ("rgb", "is missing")],
)
def test_what_is_missing_gives_one_line(tum, removed, message, capsys, caplog):
    (tum / removed).rename(tum.parent / "elsewhere")
    assert main(["info", str(tum)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not caplog.text


def test_info_describes_a_drive_with_or_without_reference_poses(tum, capsys):
    assert main(["info", str(tum)]) == 0
    assert "has no reference poses" in capsys.readouterr().out
    saved(tum, "100 0 0 1 -0.5 0.5 -0.5 0.5\n101 2 0 1 -0.5 0.5 -0.5 0.5", "groundtruth.txt")
    assert main(["info", str(tum)]) == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("40 in 3.9 s at 10.0 Hz", "64x48", "11 of 40 images", "2.0 m", " 0 degrees"))


def test_a_tum_folder_loads_no_bag_reader(tum):
    script = "import sys; from posefusion_ros.drives.opening import open_drive; list(open_drive(sys.argv[1]).frames())"
    assert subprocess.run([sys.executable, "-c", f"{script}; sys.exit('rosbags' in sys.modules)", tum]).returncode == 0
