"""Mangles each file that a parser of this package reads. It must be read sensibly or refused plainly.

FUZZ_EXAMPLES=2000 searches for longer, from fresh seeds.
"""

import os
from contextlib import suppress

import numpy as np
import pytest
import test_drive_folders as folders
from hypothesis import given, settings
from hypothesis import strategies as st
from test_bag_files import RECORDS, mcap_bytes, write_db3, write_ros1
from test_calibration import KALIBR, ORDINARY, store

from posefusion_ros.drives.calibration import write_calibration
from posefusion_ros.drives.opening import DriveOptions, open_drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Rectifier

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "0"))
WORDS = [
    "nan",
    "inf",
    "1e999",
    "1e300",
    "-1",
    "0",
    "9" * 30,
    "\u00b2",
    "\u0663",
    "[]",
    "{}",
    "*a",
    "? ",
    "- ",
    ": ",
    "../",
    "a.png",
    "\r",
]
JUNK = st.one_of(
    st.binary(max_size=4), st.sampled_from([each.encode() for each in (*WORDS, *' ,;"#\t\n.e[]<>\0')] + [b"\xff" * 8])
)
EDITS = st.lists(st.tuples(st.integers(0, 2**20), st.sampled_from([None, 0, 1, 3, 16, 10**9]), JUNK), min_size=1, max_size=3)


def images_with(table):
    def make(root):
        for index in range(3):
            folders.put(root / f"{index}.png", index)
        folders.put(root / "poses.csv", table)
        write_calibration(root / "camera.yaml", folders.CAMERA)
        return root

    return make


def with_calibration(name, write):
    def make(root):
        write(root / name)
        return images_with("")(root)

    return make


def bag(write):
    return lambda root: (write(root / "run.bag"), root / "run.bag")[1]


NAMED = images_with("File,Time [ms],x,y,z,qw,qx,qy,qz\n" + "".join(f"{i}.png,{i}00,{i},2,3,1,0,0,0\n" for i in range(3)))
TARGETS = {
    "poses.csv": NAMED,
    "0.png": NAMED,
    "camera.yaml": NAMED,
    "lens.xml": with_calibration("lens.xml", lambda path: store(path, ORDINARY)),
    "lens.yaml": with_calibration("lens.yaml", lambda path: path.write_text(KALIBR)),
    "mav0/cam0/data.csv": folders.make_euroc,
    "mav0/vicon0/sensor.yaml": folders.make_euroc,
    "sequences/04/calib.txt": folders.make_kitti,
    "sequences/04/times.txt": folders.make_kitti,
    "poses/04.txt": folders.make_kitti,
    "TrainSplit.txt": folders.make_seven_scenes,
    "seq-01/frame-000001.pose.txt": folders.make_seven_scenes,
    "dataset_test.txt": folders.make_cambridge,
    "reconstruction.nvm": folders.make_cambridge,
    "run.bag mcap": bag(lambda path: path.write_bytes(mcap_bytes(RECORDS[:9], "zstd", 3, is_closed=False))),
    "run.bag sqlite": bag(lambda path: write_db3(path, RECORDS[:9])),
    "run.bag ros1": bag(
        lambda path: write_ros1(path, [record for index, record in enumerate(RECORDS[:20]) if index < 5 or "tf" in record[0]])
    ),
}


def use(path, options):
    drive = open_drive(path, options)
    assert (np.diff(drive.stamps()) > 0).all()
    assert np.isfinite(Rectifier(drive.camera).pinhole.matrix).all()
    with suppress(PosefusionError):
        assert all(frame.image.dtype == np.uint8 and frame.image.ndim == 2 for frame in drive.frames())
    rotations = drive.reference().at(drive.stamps())[0][:, :3, :3]
    assert np.isfinite(drive.reference().poses).all()
    assert np.allclose(rotations @ rotations.swapaxes(1, 2), np.eye(3))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("target", TARGETS)
def test_a_mangled_file_is_read_or_refused_plainly(tmp_path, target):
    path, file = TARGETS[target](tmp_path), tmp_path / target.split()[0]
    options = DriveOptions(calibration=str(file), camera_name="cam1") if target.startswith("lens") else None
    whole = file.read_bytes()

    @settings(derandomize=not EXAMPLES, max_examples=EXAMPLES or 15, deadline=None, database=None)
    @given(EDITS)
    def mangle(edits):
        content = bytearray(whole)
        for place, length, junk in edits:
            start = place * 7919 % (len(content) + 1)
            content[start : start + (len(junk) if length is None else length)] = junk
        file.write_bytes(content)
        with suppress(PosefusionError):
            use(path, options)

    mangle()
