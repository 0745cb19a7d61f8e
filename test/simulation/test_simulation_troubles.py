"""Each of the simulator's troubles does what its setting says."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import invert, separation, transform
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive

CLEAN = Scenario(size=24, drive_seed=3, seconds=6, rate=5, width=240, height=180, noise=0, quick=True)


@cache
def drive(**changes):
    return SimulatedDrive(replace(CLEAN, **changes))


@cache
def film(**changes):
    return np.array([frame.image for frame in drive(**changes).frames()], float)


def depths(**changes):
    return np.array([drive(**changes).depth(stamp) for stamp in drive().stamps().tolist()])


def detail(images):
    return np.hypot(*np.gradient(images, axis=(-2, -1))) ** 2


@pytest.mark.parametrize("layout", ["hall", "aisles"])
def test_quick_images_are_close_to_the_fine_ones(layout):
    differences = film(layout=layout) - film(layout=layout, quick=False)
    assert abs(differences.mean()) < 0.05 and 0 < abs(differences).mean() < 1


def test_calibration_errors_change_what_is_stated_and_not_the_images():
    errors = {"focal_error": 0.03, "centre_error_x": 4.0, "centre_error_y": -2.0, "distortion_error": 0.02}
    stated, true = drive(**errors).camera, drive().camera
    assert drive(**errors).true_camera == true and np.array_equal(film(**errors), film())
    assert (stated.fx / true.fx, stated.fy / true.fy) == pytest.approx((1.03, 1.03))
    assert (stated.cx - true.cx, stated.cy - true.cy) == pytest.approx((4, -2))
    corner = np.array([true.width / true.fx / 2, true.height / true.fy / 2, 1])
    assert stated.distort(corner) - (stated.cx, stated.cy) == pytest.approx(1.02 * corner[:2] * (stated.fx, stated.fy))


@pytest.mark.parametrize("path", ["crossing", "ahead"])
@pytest.mark.parametrize("share", [0.3, 0.6])
def test_a_forklift_is_a_solid_that_covers_its_share_of_the_view(path, share):
    near = depths(forklift=share, forklift_path=path)
    covered = near < depths() - 0.01
    assert covered.mean(axis=(1, 2)).max() == pytest.approx(share, rel=0.25)
    best = covered.sum(axis=(1, 2)).argmax()
    assert np.ptp(near[best][covered[best]]) > 0.15
    middles = [np.nonzero(mask)[1].mean() for mask in covered if mask.any()]
    assert np.ptp(middles) > (0.5 if path == "crossing" else 0.1) * CLEAN.width


def test_stock_is_pushed_from_the_start_of_the_trouble():
    changed = (abs(film(stock_pushed=0.5, trouble_start=1.0) - film()) > 10).mean(axis=(1, 2))
    assert changed[:6].max() < 1e-4 and changed[10:].max() > 0.02


@pytest.mark.parametrize("layout", ["hall", "aisles"])
def test_one_rack_in_view_is_moved_whole(layout):
    before, after = drive(layout=layout).scene, drive(layout=layout, rack_moved=1.2).scene
    for part in ("racks", "fixtures", "stock"):
        shifts = np.subtract(*([box.centre for box in getattr(scene, part)] for scene in (after, before)))
        moved = shifts[shifts.any(axis=1)]
        assert 0 < len(moved) < len(shifts) and np.ptp(moved, axis=0).max() < 1e-9
        assert np.linalg.norm(moved[0]) == pytest.approx(1.2)
    assert np.mean(abs(film(layout=layout, rack_moved=1.2) - film(layout=layout)) > 10) > 0.01


def test_a_poster_stands_still_and_is_a_detailed_picture():
    troubled, near = drive(poster=0.5), depths(poster=0.5)
    covered, board = near < depths() - 0.01, troubled.scene.signs[-1]
    assert covered.mean(axis=(1, 2)).max() > 0.45 and troubled.scene.textures[board.texture].std() > 15
    for pose, depth, mask in zip(troubled.reference().poses, near, covered, strict=True):
        points = transform(pose, troubled.pinhole.rays(np.argwhere(mask)[:, ::-1]) * depth[mask][:, None])
        assert (abs((points - board.centre)[:, :2] @ (np.cos(board.yaw), np.sin(board.yaw))) < 0.011).all()


def test_a_screen_plays_another_drive_in_the_middle_of_the_view():
    shown = film(screen=0.25, trouble_start=2.0)
    differences = abs(shown - film())
    assert not differences[:10].any() and differences[10:, 45:135, 60:180].mean() > 10
    differences[:, 44:136, 59:181] = 0
    assert not differences.any() and abs(shown[10] - shown[-1])[45:135, 60:180].mean() > 5


def test_hoarding_hides_the_racks():
    for layout in ("hall", "aisles"):
        assert np.mean(abs(film(layout=layout, hoarding=8.0) - film(layout=layout, hoarding=8.0, stock_changed=1.0)) > 10) < 0.01
    assert np.mean(film(hoarding=3.0) < 10) > 0.2


def test_flicker_makes_a_band_for_each_cycle_of_the_readout_unless_the_exposure_spans_one():
    def gains(**camera):
        return np.median(film(flicker=0.3, light=0.6, **camera)[0] / film(light=0.6, **camera)[0].clip(1), axis=1)

    swings = abs(np.fft.rfft(gains(readout=0.03) - 1)) * 2 / CLEAN.height
    assert swings.argmax() == 3 and swings.max() == pytest.approx(0.3, abs=0.02)
    assert gains(readout=0.03, exposure=0.01) == pytest.approx(1, abs=0.01)


def test_the_exposure_jumps_within_its_stops():
    stops = np.log2(np.median(film(exposure_jumps=1.0, light=0.5) / film(light=0.5).clip(1), axis=(1, 2)))
    assert 0.5 < abs(stops).max() < 1.02 and 4 < np.sum(abs(np.diff(stops)) > 0.03) < 14


def test_low_light_adds_noise_that_grows_with_the_signal():
    noise = film(noise=1.5, low_light=64.0) - film()
    for level in (60, 150):
        assert noise[abs(film() - level) < 5].std() == pytest.approx(1.5 * np.sqrt(0.5 + 64 * level / 256), rel=0.05)


def test_shake_blurs_and_shifts_nothing():
    assert detail(film(shake=9)).mean() < 0.5 * detail(film()).mean()
    for sharp, shaken in zip(film()[::6], film(shake=9)[::6], strict=True):
        misses = {
            (y, x): np.mean((np.roll(shaken, (y - 1, x - 1), (0, 1)) - sharp)[9:-9, 9:-9] ** 2) for y, x in np.ndindex(3, 3)
        }
        assert min(misses, key=misses.get) == (1, 1)


def test_each_row_of_a_nodding_camera_is_read_at_its_own_pitch():
    rolling, stiff = drive(nodding=1.0, readout=0.03), drive(nodding=1.0)
    assert np.degrees(separation(rolling.reference().poses, drive().reference().poses)[1]).max() == pytest.approx(1, abs=0.05)
    stamp, rows = int(rolling.stamps()[7]), range(5, CLEAN.height, 10)
    truth = np.array([stiff.frame(stamp + round(3e7 * (row / CLEAN.height - 0.5))).image[row] for row in rows], float)
    misses = [abs(each.frame(stamp).image[rows] - truth).mean() for each in (rolling, stiff)]
    assert misses[0] < 0.5 * misses[1]


def test_the_reference_follows_the_nodding():
    nodded, still = drive(nodding=1.0), drive()
    turns = (invert(nodded.reference().poses) @ still.reference().poses)[:, :3, :3]
    index, matrix = abs(turns[:, 1, 2]).argmax(), still.camera.matrix
    expected = cv2.warpPerspective(film()[index], matrix @ turns[index] @ np.linalg.inv(matrix), (CLEAN.width, CLEAN.height))
    misses = [abs(image - film(nodding=1.0)[index])[9:-9, 9:-9].mean() for image in (expected, film()[index])]
    assert misses[0] < 0.3 * misses[1]


def test_a_smudge_blurs_its_share_of_the_lens():
    kept = cv2.blur(detail(film(smudge=0.5)).mean(0), (9, 9)) / cv2.blur(detail(film()).mean(0), (9, 9))
    assert np.mean(kept < 0.4) == pytest.approx(0.5, abs=0.15)


def test_heavy_jpeg_shows_its_blocks():
    steps = abs(np.diff(film(jpeg_quality=8) - film(), axis=2)).mean(axis=(0, 1))
    assert steps[7::8].mean() > 1.3 * steps[3::8].mean() > 0


def test_dots_keep_their_rows_and_only_brighten():
    dots = film(dots=12, light=0.4) - film(light=0.4)
    assert dots.min() == 0 and dots.max() > 60
    assert 0.1 < dots.any(axis=(0, 2)).mean() < 0.5 and dots.any(axis=0).sum() > 1.3 * dots.astype(bool).sum(axis=(1, 2)).max()


def test_repeats_and_a_freeze_send_old_images_while_the_robot_moves():
    def stale(**trouble):
        assert np.array_equal(drive(noise=2.0, **trouble).reference().poses, drive().reference().poses)
        return 1 + np.flatnonzero(~np.diff(film(noise=2.0, **trouble), axis=0).any(axis=(1, 2)))

    assert stale(freeze_seconds=1.1, trouble_start=2.0).tolist() == [11, 12, 13, 14, 15]
    assert 4 <= len(stale(repeats=0.3)) <= 14


def test_all_troubles_work_through_a_fisheye():
    troubles = dict.fromkeys(("forklift", "poster", "screen", "stock_pushed", "rack_moved", "flicker", "smudge", "nodding"), 0.3)
    assert film(fisheye=180.0, seconds=0.4, dots=99, shake=4, **troubles).std() > 10


@pytest.mark.parametrize(
    "changes",
    [{"layout": "room", "size": 0, "rack_moved": 1}, {"point_cloud": "a.ply", "size": 0, "hoarding": 2}, {"trouble_start": 6}],
)
def test_a_trouble_that_cannot_happen_is_refused(changes):
    with pytest.raises(PosefusionError, match=list(changes)[-1].replace("rack_moved", "racks")):
        replace(CLEAN, **changes)
