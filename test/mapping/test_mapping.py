import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from small_hall import SMALL_HALL

from posefusion_ros.cli.main import main
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import from_step, invert, make_pose, separation, transform
from posefusion_ros.geometry.projection import project
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.builder import build_site
from posefusion_ros.mapping.site import load_site
from posefusion_ros.mapping.structure.adjustment import adjust
from posefusion_ros.mapping.structure.bundle import Bundle, triangulate
from posefusion_ros.mapping.structure.references import References
from posefusion_ros.settings import MapSettings
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive


def adjusted(reference_error):
    random = np.random.default_rng(0)
    points = random.uniform((-4, -3, 4), (4, 3, 10), (300, 3))
    truth = np.array([from_step(random.normal(0, [1, 0.5, 0.5, 0.05, 0.05, 0.05])) for _ in range(25)])
    references = np.array([pose @ from_step(reference_error * random.normal(0, [1, 1, 1, 0.2, 0.2, 0.2])) for pose in truth])
    seen = np.vstack([project(transform(invert(pose), points))[0] for pose in truth]) + random.normal(0, 5e-4, (7500, 2))
    bundle = Bundle(
        0 * points, np.tile(np.arange(300), 25), np.arange(25).repeat(300), seen, np.tile(np.eye(2) / 5e-4, (7500, 1, 1))
    )
    stamps = np.arange(25) * 10**9
    bundle, poses, priors = (
        triangulate(bundle, references),
        references,
        References([Trajectory(stamps, references)], [stamps], 7.0),
    )
    for tolerance in (20, 8, 3, 2):
        bundle, poses = adjust(bundle, poses, priors, tolerance)
    return np.median(separation(poses, truth)[0]), np.median(separation(references, truth)[0]), np.median(bundle.errors(poses))


def test_adjustment_corrects_noisy_references():
    error, reference_error, reprojection = adjusted(0.03)
    assert error < 0.4 * reference_error
    assert reprojection < 1.3


def test_adjustment_leaves_exact_references_alone():
    assert adjusted(0)[0] < 2e-4


def test_patches_lie_on_the_simulated_surfaces(site_path):
    site, drive = load_site(site_path), SimulatedDrive(Scenario(**SMALL_HALL, motion="survey", seconds=40.0, rate=5.0))
    reference, errors = drive.reference(), []
    for keyframe in range(0, len(site.keyframes), 20):
        frame = np.add(*separation(reference.poses, site.keyframes[keyframe])).argmin()
        local = transform(invert(reference.poses[frame]), site.patches.points[site.patches_seen[keyframe].indices])
        column, row = drive.pinhole.project(local).round().astype(int).T
        errors += list(np.abs(local[:, 2] / drive.depth(int(reference.stamps[frame]))[row, column] - 1))
    assert len(errors) > 500
    assert np.median(errors) < 0.01


def test_a_site_far_from_the_origin_is_stored_to_a_millimetre(site_path, tmp_path):
    site, offset = load_site(site_path), np.array([6e5, 5.4e6, 300])
    patches = replace(site.patches, points=site.patches.points + offset)
    far = replace(
        site,
        keyframes=make_pose(np.eye(3), offset) @ site.keyframes,
        feature_points=site.feature_points + offset,
        patches=patches,
    )
    far.save(tmp_path / "far")
    loaded = load_site(tmp_path / "far")
    assert np.abs(loaded.points - far.points).max() < 1e-3
    assert np.abs(loaded.patches.pictures - far.patches.pictures.astype(float)).mean() < 0.5
    assert (loaded.patches_seen != far.patches_seen).nnz == 0


def test_a_short_straight_drive_can_be_mapped():
    site = build_site([SimulatedDrive(Scenario(**SMALL_HALL, motion="steady", seconds=4.0, rate=10.0))], MapSettings())
    assert len(site.patches) > 300


def test_inverted_reference_poses_give_no_site():
    class Inverted(SimulatedDrive):
        def reference(self):
            true = super().reference()
            return Trajectory(true.stamps, invert(true.poses))

    with pytest.raises(PosefusionError, match="optical frame in the map frame"):
        build_site([Inverted(Scenario(**SMALL_HALL, motion="survey", seconds=12.0, rate=5.0))], MapSettings())


def truncate(path):
    path.write_bytes(path.read_bytes()[:-20])


def date_ahead(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))


@pytest.mark.parametrize(
    ("name", "harm", "cause"),
    [
        ("map.npz", truncate, "checksum"),
        ("map.npz", Path.unlink, "missing"),
        ("site.json", truncate, "damaged"),
        ("site.json", Path.unlink, "not a Site"),
        ("site.json", date_ahead, "format 99"),
    ],
)
def test_a_damaged_site_gives_one_line_and_no_output(site_path, query_drive, tmp_path, capsys, name, harm, cause):
    site = shutil.copytree(site_path, tmp_path / "site")
    harm(site / name)
    assert main(["localize", str(site), str(query_drive), "--out", str(tmp_path / "poses.txt")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and ";" in line
    assert list(tmp_path.iterdir()) == [site]


def test_mapping_never_replaces_a_site(site_path, mapping_drive, capsys):
    before = (site_path / "map.npz").read_bytes()
    assert main(["map", str(mapping_drive), "--out", str(site_path)]) == 1
    assert "choose another name" in capsys.readouterr().err
    assert (site_path / "map.npz").read_bytes() == before


def test_a_failure_while_saving_leaves_nothing(query_drive, tmp_path, monkeypatch, capsys, site_path):
    def fill_the_disk(path, **_):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("posefusion_ros.mapping.builder.map_drives", lambda *_: (load_site(site_path), []))
    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    assert main(["map", str(query_drive), "--no-check", "--out", str(tmp_path / "site")]) == 1
    assert "No space left" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
