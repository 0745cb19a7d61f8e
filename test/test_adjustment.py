import numpy as np

from posefusion_ros.mapping.structure.adjustment import cut_tracks
from posefusion_ros.mapping.structure.bundle import Bundle


def test_cut_tracks_keep_every_sighting_and_tie_only_neighbouring_views():
    random = np.random.default_rng(0)
    point, view = random.permutation(np.array([[0] * 40 + [2] * 5, [*range(40), *range(5)]]), axis=1)
    whole = Bundle(random.normal(size=(3, 3)), point, view, np.column_stack([point, view]), np.zeros((45, 2, 2)))
    cut = cut_tracks(whole, 16)
    assert cut.view_counts().tolist() == [16, 16, 8, 5]
    assert np.array_equal(cut.points[cut.point], whole.points[cut.seen[:, 0]])
    assert np.array_equal(cut.view, cut.seen[:, 1])
    assert max(np.ptp(cut.view[cut.point == each]) for each in range(4)) == 15
