"""Each way to make, change and export a Site, in a small simulated hall."""

import hashlib
import io
import json
import shutil
import zipfile
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.cli.main import main
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import from_step, invert, separation
from posefusion_ros.geometry.steps import steps_between
from posefusion_ros.mapping import site_archive
from posefusion_ros.mapping.exchange.coverage import WEAK, measure_coverage
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.mapping.site import load_site
from posefusion_ros.mapping.unposed.colmap_mapper import Reconstruction
from posefusion_ros.mapping.unposed.guesses import Guesses
from posefusion_ros.mapping.unposed.reconstruction import _in_metres
from posefusion_ros.mapping.unposed.scale import scale_sources
from posefusion_ros.settings.mapping import ScaleSettings
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
from posefusion_ros.simulation.recording import write_tum
from posefusion_ros.upkeep.locating import locate

HALL = Scenario(site_seed=1, size=12.0, motion="survey", seconds=10.0, rate=10.0, width=320, height=240, mount_pitch=8.0)


def run(*words):
    return main([str(word) for word in words])


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    write_tum(SimulatedDrive(HALL), path := tmp_path_factory.mktemp("small") / "drive")
    return path


@pytest.fixture(scope="module")
def site(drive):
    assert run("map", drive, "--out", drive.with_name("site")) == 0
    return drive.with_name("site")


def shape_error(site, drive):
    """In metres, of the keyframes as seen from the middle one."""
    truth, middle = open_drive(drive).reference().at(site.stamps)[0], len(site.stamps) // 2
    return np.median(separation(invert(site.keyframes[middle]) @ site.keyframes, invert(truth[middle]) @ truth)[0])


def test_images_and_the_camera_height_give_a_level_map_in_metres(drive, tmp_path, capsys):
    pytest.importorskip("pycolmap")
    bare = shutil.copytree(drive, tmp_path / "bare", ignore=shutil.ignore_patterns("groundtruth.txt"))
    assert run("map", bare, "--out", tmp_path / "site") == 1
    assert "--camera-height" in capsys.readouterr().err
    assert run("map", bare, "--camera-height", HALL.mount_z, "--out", tmp_path / "site") == 0
    built = load_site(tmp_path / "site")
    assert shape_error(built, drive) < 0.05
    assert np.abs(built.keyframes[:, 2, 3] - HALL.mount_z).max() < 0.03


@settings(derandomize=True, max_examples=3, deadline=None)
@given(st.integers(0, 1000), st.floats(0.01, 100))
@pytest.mark.parametrize("source", ["camera_height", "wheel_odometry", "positions"])
def test_each_source_of_scale_undoes_any_similarity(site, drive, source, seed, scale):
    true, table = load_site(site), site.with_name("positions.csv")
    rows = [[true.stamps[view] / 1e9, *true.keyframes[view, :3, 3]] for view in range(0, len(true.stamps), 10)]
    np.savetxt(table, rows, "%.6f", ",", header="time,x,y,z")
    value = {"camera_height": HALL.mount_z, "wheel_odometry": True, "positions": str(table)}[source]
    unscaled = true.moved(from_step(np.random.default_rng(seed).normal(0, 2, 6)), scale)
    restored = scale_sources([open_drive(drive)], ScaleSettings(**{source: value}))[0].apply(unscaled, [true.stamps])
    assert restored.depth / true.depth == pytest.approx(1 + HALL.wheel_scale_error * (source == "wheel_odometry"), abs=0.012)
    assert np.abs(restored.keyframes[:, 2] - true.keyframes[:, 2]).max() < 0.03
    if source == "positions":
        assert np.abs(restored.points - true.points).max() < 1e-3


@pytest.mark.parametrize("source", [{"camera_height": HALL.mount_z}, {"wheel_odometry": True}])
def test_measured_steps_mend_a_scale_that_collapses_on_the_way(source):
    drive = SimulatedDrive(replace(HALL, motion="robot", rate=2.5, mount_x=0.5, wheel_scale_error=0.0))
    keyframes = [Keyframe(frame.stamp, drive.camera, partial(np.copy, frame.image), None) for frame in drive.frames()]
    truth, half = drive.reference().poses, len(drive) // 2
    shrunk = truth.copy()
    shrunk[half:, :3, 3] = 0.3 * truth[half:, :3, 3] + 0.7 * truth[half, :3, 3]
    shrunk = from_step(np.arange(6.0)) @ shrunk
    lengths = scale_sources([drive], ScaleSettings(**source))[0].steps(0, keyframes, shrunk)
    assert np.isfinite(lengths).mean() > 0.8
    assert np.nanmedian(np.abs(lengths - separation(truth[1:], truth[:-1])[0])) < 0.01
    mended = _in_metres(Reconstruction(np.arange(len(truth)), shrunk, 5.0), lengths, (), []).poses
    assert separation(invert(mended[0]) @ mended, invert(truth[0]) @ truth)[0].max() < 0.15
    assert np.ptp(mended[:, 2, 3]) < 0.05


@pytest.mark.parametrize(("linked", "length"), [({(9, 10)}, 0.2), ((), 2000.2)])
def test_an_unmeasured_leap_is_closed_if_its_views_are_linked(linked, length):
    poses = np.array([from_step(np.array([0, 0, 0.2 * view + 2000 * (view > 9), 0, 0, 0])) for view in range(20)])
    lengths = np.where(np.arange(19) == 9, np.nan, 0.2)
    mended = _in_metres(Reconstruction(np.arange(20), poses, 5.0), lengths, linked, []).poses
    assert separation(mended[1:], mended[:-1])[0] == pytest.approx(np.nan_to_num(lengths, nan=length))


@settings(derandomize=True, max_examples=5, deadline=None)
@given(st.integers(0, 1000))
def test_guesses_let_a_whole_chain_turn_and_shift_for_free(seed):
    random = np.random.default_rng(seed)
    poses = np.array([from_step(step) for step in random.normal(size=(6, 6))])
    steps = steps_between(poses, from_step(random.normal(0, 1e-6, 6)) @ poses)
    costs = Guesses(poses, 5.0).equations(poses)[0] @ steps.ravel()
    assert np.abs(costs[6:]).max() < 1e-3 * np.abs(costs[:6]).max()


def test_a_map_with_no_floor_gets_no_scale_from_the_height(site, drive):
    true = load_site(site)
    floorless = true.keep(true.feature_points[:, 2] > 0.15, true.patches.points[:, 2] > 0.15)
    with pytest.raises(PosefusionError, match="no floor"):
        scale_sources([open_drive(drive)], ScaleSettings(camera_height=0.7))[0].apply(floorless, [true.stamps])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["1700000001 0 0 0", "1700000002 1 1 0", "1700000003 2 2 0"], "not in one line"),
        (["1700000001 0 0 0", "5 1 0 0"], "line 2: 0 images match"),
        (["1700000001 0 0"], "not a position"),
    ],
)
def test_unusable_positions_are_refused_before_mapping(drive, tmp_path, rows, cause):
    (tmp_path / "positions.txt").write_text("\n".join(rows))
    with pytest.raises(PosefusionError, match=cause):
        scale_sources([open_drive(drive)], ScaleSettings(positions=str(tmp_path / "positions.txt")))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["D", "--camera-height", "1", "--wheel-odometry"], "only one source"),
        (["D", "--study", "s"], "give --tune"),
        (["--colmap", "model"], "has no unit"),
        (["D", "--tune", "3", "--wheel-odometry"], "leave out"),
        ([], "one thing to map"),
    ],
)
def test_options_that_clash_are_named(tmp_path, capsys, options, cause):
    assert run("map", *options, "--out", tmp_path / "site") == 1
    assert cause in capsys.readouterr().err


def test_an_orb_site_localizes(drive, tmp_path):
    assert run("map", drive, "--feature", "orb", "--no-check", "--out", tmp_path / "site") == 0
    built, frames = load_site(tmp_path / "site"), open_drive(drive)
    located = locate(built, frames, frames.frames(set(frames.stamps()[40:60].tolist())))
    assert built.feature == "orb" and len(located) >= 10
    assert np.median(separation(located.poses, frames.reference().at(located.stamps)[0])[0]) < 0.03


def test_an_update_follows_the_stock_and_leaves_the_old_site(site, tmp_path):
    write_tum(SimulatedDrive(replace(HALL, stock_changed=0.6)), tmp_path / "changed")
    old_path = shutil.copytree(site, tmp_path / "old")
    (old_path / "models").mkdir()
    (old_path / "models" / "rpr.pt").write_bytes(b"tuned")
    assert run("map", tmp_path / "changed", "--update", old_path, "--no-check", "--out", tmp_path / "new") == 0
    assert (old_path / "map.npz").read_bytes() == (site / "map.npz").read_bytes()
    assert (tmp_path / "new" / "models" / "rpr.pt").read_bytes() == b"tuned"
    old, new = load_site(site), load_site(tmp_path / "new")
    gaps = np.linalg.norm(old.patches.points[:, None] - new.patches.points, axis=2)
    retired, added = gaps.min(1) > 1e-4, gaps.min(0) > 1e-4
    assert retired.mean() > 0.1 and added.mean() > 0.1
    on_floor = old.patches.points[:, 2] < 0.05
    assert on_floor.sum() > 30 and retired[on_floor].mean() < 0.1
    assert shape_error(new, tmp_path / "changed") < 0.02


def test_tuning_resumes_from_its_study(drive, tmp_path, capsys):
    pytest.importorskip("optuna")
    for trials in (1, 2):
        options = ["--tune", trials, "--study", tmp_path / "study", "--keyframe-spacing", 0.6, "--no-check"]
        assert run("map", drive, *options, "--out", tmp_path / f"site-{trials}") == 0
        (line,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Trial")]
        assert line.startswith(f"Trial {trials - 1}:") and ("--spatial-consistency" in line) == (trials == 2)
    (tmp_path / "notes").write_text("mine")
    assert run("map", drive, "--tune", 1, "--study", tmp_path / "notes", "--no-check", "--out", tmp_path / "site") == 1
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_colmap_export_reads_in_colmap_and_imports_again(site, drive, tmp_path):
    colmap = pytest.importorskip("pycolmap")
    assert run("export", site, "--colmap", tmp_path / "model", "--drive", drive, "--ply", tmp_path / "cloud.ply") == 0
    model, cloud, built = colmap.Reconstruction(tmp_path / "model" / "sparse"), colmap.Reconstruction(), load_site(site)
    model.update_point_3d_errors()
    assert model.num_points3D() == len(built.points) and model.compute_mean_reprojection_error() < 0.01
    cloud.import_PLY(tmp_path / "cloud.ply")
    assert np.allclose([cloud.point3D(index).xyz for index in sorted(cloud.point3D_ids())], built.points, atol=1e-4)
    assert run("map", "--colmap", tmp_path / "model", "--in-metres", "--out", tmp_path / "again") == 0
    again = load_site(tmp_path / "again")
    assert separation(again.keyframes, built.keyframes[again.stamps // 10**9 - 1])[0].max() < 0.005
    assert np.allclose(again.cameras[0], built.cameras[0])


def test_the_report_shows_weak_headings_and_keeps_names_as_text(site, tmp_path):
    weak = measure_coverage(load_site(site)).counts < WEAK
    assert weak.any(1).all() and not weak.all()
    assert run("export", shutil.copytree(site, tmp_path / "<b>"), "--report", tmp_path / "map.html") == 0
    page = (tmp_path / "map.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page and "facing" in page and page.count("<img") == 3


def rewritten(site, folder, name, shape, data=b"", kind="<f4"):
    """A copy with one array's header and data replaced, and a checksum to match."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": kind, "fortran_order": False, "shape": shape})
    folder.mkdir()
    with zipfile.ZipFile(site / "map.npz") as old, zipfile.ZipFile(folder / "map.npz", "w") as new:
        for entry in old.namelist():
            new.writestr(entry, header.getvalue() + data if entry == f"{name}.npy" else old.read(entry))
    checksum = hashlib.sha256((folder / "map.npz").read_bytes()).hexdigest()
    (folder / "site.json").write_text(json.dumps({"version": 2, "sha256": checksum}))
    return folder


@pytest.mark.parametrize(
    ("name", "shape", "data", "cause"),
    [
        ("patch_points", (10**11, 3), b"", "points, and the limit is 10,000,000"),
        ("descriptors", (10**11, 48), b"", "bytes when unpacked, and the limit"),
        ("patch_points", (1, 3), bytes(12), "do not make a Site"),
    ],
)
def test_a_site_is_judged_by_its_headers_before_it_is_unpacked(site, tmp_path, name, shape, data, cause):
    with pytest.raises(PosefusionError, match=cause):
        load_site(rewritten(site, tmp_path / "site", name, shape, data))


def test_an_oversized_site_is_neither_read_nor_written(site, tmp_path, monkeypatch):
    built = load_site(site)
    monkeypatch.setattr(site_archive, "MAX_FILE_BYTES", 1000)
    for attempt in (lambda: load_site(site), lambda: built.save(tmp_path / "site")):
        with pytest.raises(PosefusionError, match="the limit is 1,000"):
            attempt()
