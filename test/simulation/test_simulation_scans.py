"""What the simulator offers for pre-training: the fisheye rig, point clouds, and the paper's clutter."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from posefusion_ros.cli.main import main
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import invert, transform
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive

pytest.importorskip("trimesh")

SMALL = Scenario(seconds=20, rate=1, width=160, height=120, noise=0)
CORNER = np.array([5e5, 5e6, 40])


def write_ply(path, points, colours, text=False):
    columns = [(name, "<f8") for name in "xyz"] + [(name, "u1") for name in ("red", "green", "blue")][: colours.shape[1]]
    header = f"ply\nformat {'ascii' if text else 'binary_little_endian'} 1.0\nelement vertex {len(points)}\n"
    header += "".join(f"property {'uchar' if kind == 'u1' else 'double'} {name}\n" for name, kind in columns) + "end_header\n"
    rows = np.rec.fromarrays([*points.T, *colours.T], dtype=columns)
    if text:
        path.write_bytes(
            (header + "".join(" ".join(map(str, row)) + "\n" for row in rows.tolist())).replace("\n", "\r\n").encode()
        )
    else:
        path.write_bytes(header.encode() + rows.tobytes())
    return str(path)


@pytest.fixture(scope="module")
def scan():
    """A 10 x 8 m room with a pillar, far from the origin. Its grey level rises along x."""
    x, y, z = np.mgrid[:101, :81, :31]
    pillar = np.maximum(abs(x - 50), abs(y - 40)) == 10
    points = np.argwhere((x % 100 == 0) | (y % 80 == 0) | (z % 30 == 0) | pillar) / 10
    return points + CORNER, np.repeat(20 + 20 * points[:, :1], 3, axis=1).round().astype(np.uint8)


def test_a_drive_through_a_cloud_keeps_its_coordinates_and_sees_its_colours(scan, tmp_path):
    drive = SimulatedDrive(replace(SMALL, point_cloud=write_ply(tmp_path / "scan.ply", *scan)))
    poses = drive.reference().poses
    places = poses[:, :3, 3] - CORNER
    assert places[:, 2] == pytest.approx(0.7, abs=0.01) and np.ptp(places, axis=0).max() > 3
    assert (abs(places[:, :2] - (5, 4)) < (4.8, 3.8)).all() and abs(places[:, :2] - (5, 4)).max(1).min() > 1.2
    rays = drive.pinhole.rays(np.dstack(np.meshgrid(np.arange(160), np.arange(120))))
    for frame, pose in zip(drive.frames(), poses, strict=True):
        seen = transform(pose, rays * drive.depth(frame.stamp)[..., None]) - CORNER
        assert np.median(abs(frame.image - 20 - 20 * seen[..., 0])) < 3


def test_a_cloud_saved_as_text_is_the_same(scan, tmp_path):
    paths = (write_ply(tmp_path / f"{text}.ply", *scan, text) for text in (False, True))
    assert np.array_equal(*(next(SimulatedDrive(replace(SMALL, point_cloud=path)).frames()).image for path in paths))


@pytest.mark.parametrize("cause", ["no colours", "metres", "damaged", "cut short", "not a PLY"])
def test_a_bad_cloud_names_the_cause(cause, scan, tmp_path):
    points, colours, path = scan[0][::9], scan[1][::9], tmp_path / "scan.ply"
    write_ply(
        path, points * (1000 if cause == "metres" else 1), colours[:, : 0 if cause == "no colours" else 3], cause == "cut short"
    )
    whole = path.read_bytes()
    path.write_bytes(
        {"damaged": whole[:-100], "cut short": whole[: whole.rfind(b"\n", 0, 9000) + 1], "not a PLY": b"\xff"}.get(cause, whole)
    )
    with pytest.raises(PosefusionError, match=cause):
        SimulatedDrive(replace(SMALL, point_cloud=str(path)))


def test_the_fisheye_rigs_cameras_agree_where_their_views_overlap(tmp_path):
    options = "--size 14 --seconds 1 --rate 1 --width 320 --height 240 --noise 0 --fisheye 190 --cameras 3"
    assert main(["simulate", *options.split(), "--out", str(tmp_path / "rig")]) == 0
    front, *sides = (open_drive(tmp_path / "rig" / name) for name in ("front", "left", "right"))
    rays = front.camera.bearings(np.dstack(np.meshgrid(np.arange(320), np.arange(240))))
    for side, sign in zip(sides, (-1, 1), strict=True):
        side_from_front = invert(side.reference().poses[0]) @ front.reference().poses[0]
        assert sign * side_from_front[2, 0] > 0.99
        turned = np.nan_to_num(transform(side_from_front, rays), nan=-1)
        pixels, both = side.camera.distort(turned).astype(np.float32), (turned[..., 2] > 0.1) & (rays[..., 2] > 0.1)
        warped = cv2.remap(next(side.frames()).image, pixels, None, cv2.INTER_LINEAR)
        both &= side.camera.contains(pixels, 1)
        assert both.mean() > 0.2 and cv2.absdiff(warped, next(front.frames()).image)[both].mean() < 2


def test_the_route_goes_round_crates_and_the_labyrinth():
    clear = Scenario(size=20, seconds=60, width=64, height=64)
    drive = SimulatedDrive(replace(clear, objects=6, labyrinth=True))
    added = drive.scene.fixtures[len(SimulatedDrive(clear).scene.fixtures) :]
    gaps = [(abs(drive.reference().poses[:, :2, 3] - box.centre[:2]) - np.array(box.size[:2]) / 2).max(1).min() for box in added]
    assert len(gaps) == 6 + 4 and 0.15 < min(gaps) < 1


def test_a_brisk_gait_sways_more():
    calm, brisk = (SimulatedDrive(replace(SMALL, size=14, motion="handheld", gait=gait)) for gait in ("calm", "brisk"))
    assert brisk.reference().poses[:, 2, 3].std() > 1.1 * calm.reference().poses[:, 2, 3].std()
