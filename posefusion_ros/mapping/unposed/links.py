"""Pairs of keyframes whose matches fit one motion. Aisles look alike, so time links first, then place, and likeness last."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from posefusion_ros.geometry.pose import Array, Pose, invert, separation
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.mapping.matching import Matcher, Pair, nearby_views, pairs_of, rays_of, relative_pose
from posefusion_ros.mapping.survey import Workspace
from posefusion_ros.mapping.unposed.look_alikes import shared_texture
from posefusion_ros.threads import ahead

FOLLOWERS = (1, 2, 4, 7)
PARTNERS = 6
MIN_PARALLAX = 0.002
MIN_INLIERS, MIN_ALIKE_INLIERS, MIN_INLIER_SHARE = 20, 40, 0.4
MIN_ALIKE_SHARE = 0.4
"""Of the matches between consecutive keyframes. A twin aisle shares its racks and walls but not its stock, and has half that."""
MIN_SHARED_TEXTURE = 0.6
"""Twin aisles share under half of it, and like views of one place nearly all."""
MAX_TURN_ERROR = np.radians(5)
WORDS = 2048


class Link(NamedTuple):
    second_from_first: Pose
    matches: Array


class Linker:
    def __init__(self, keyframes: Sequence[Keyframe], runs: Array, workspace: Workspace) -> None:
        """Consecutive keyframes with the same number in `runs` follow each other in time. A still's is negative."""
        self._keyframes, self._runs, self._workspace, self.matcher = keyframes, runs, workspace, Matcher(keyframes)

    def by_time(self) -> dict[Pair, Link]:
        count = len(self._runs)
        following = [(view, view + step) for view in range(count) for step in FOLLOWERS if view + step < count]
        return self._verified([pair for pair in following if self._runs[pair[0]] == self._runs[pair[1]]], MIN_INLIERS)

    def by_place(self, views: Array, poses: Pose, depth: float, known: Mapping[Pair, Link]) -> dict[Pair, Link]:
        """The revisits that the `views`' poses show."""
        motions = {
            (int(views[one]), int(views[other])): invert(poses[other]) @ poses[one]
            for one, other in pairs_of(nearby_views(poses, depth, PARTNERS))
        }
        found = self._verified([pair for pair in motions if pair not in known], MIN_INLIERS)
        return {pair: link for pair, link in found.items() if separation(link[0], motions[pair])[1] < MAX_TURN_ERROR}

    def by_likeness(self, known: Mapping[Pair, Link], need_parallax: bool) -> dict[Pair, Link]:
        """Between the pieces that `known` leaves apart. A link with no parallax passes on the heading, but not the scale."""
        joining = [pair for pair, link in known.items() if not need_parallax or self._parallax(pair, link) > MIN_PARALLAX]
        ends, count = np.array(joining, int).reshape(-1, 2), len(self._runs)
        pieces, piece = connected_components(sparse.coo_matrix((np.ones(len(ends)), ends.T), (count, count)), directed=False)
        typical = np.median([len(link.matches) for (one, other), link in known.items() if other == one + 1] or [0])
        least = max(MIN_ALIKE_INLIERS, round(MIN_ALIKE_SHARE * typical))
        alike = self._verified(self._alike_in_other_pieces(piece), least) if pieces > 1 else {}
        return self._without_twins(alike)

    def _without_twins(self, alike: Mapping[Pair, Link]) -> dict[Pair, Link]:
        """A still's link must rival the best ones of both its ends, and their pictures must agree besides the matches."""
        best = np.zeros(len(self._runs))
        for pair, link in alike.items():
            np.maximum.at(best, list(pair), len(link.matches))

        def is_one_place(pair: Pair) -> bool:
            (one, other), matches = pair, alike[pair].matches
            if min(self._runs[one], self._runs[other]) >= 0:
                return True
            if len(matches) < MIN_ALIKE_SHARE * max(best[one], best[other]):
                return False
            ends = self.matcher.ends(pair, matches)
            return shared_texture(self._keyframes[one], self._keyframes[other], ends) >= MIN_SHARED_TEXTURE

        return dict(compress(alike.items(), ahead(is_one_place, alike)))

    def _verified(self, pairs: Sequence[Pair], min_inliers: int) -> dict[Pair, Link]:
        def verify(matched: tuple[Pair, Array]) -> Link | None:
            pair, matches = matched
            if len(matches) < min_inliers:
                return None
            pose, inliers = relative_pose(self.matcher.ends(pair, matches), self._keyframes[pair[0]].camera.fx)
            return Link(pose, matches[inliers]) if inliers.sum() >= max(min_inliers, MIN_INLIER_SHARE * len(matches)) else None

        found = self._workspace.shown(ahead(verify, zip(pairs, self.matcher.match(pairs), strict=True)), "Matching", len(pairs))
        return {pair: link for pair, link in zip(pairs, found, strict=True) if link}

    def _parallax(self, pair: Pair, link: Link) -> float:
        """The median angle between matched rays that no rotation explains."""
        rays, other_rays, _ = rays_of(self.matcher.ends(pair, link.matches), np.eye(4))
        return float(np.median(np.linalg.norm(rays - Rotation.align_vectors(rays, other_rays)[0].apply(other_rays), axis=1)))

    def _alike_in_other_pieces(self, piece: Array) -> list[Pair]:
        """By a bag of words, whose words are a sample of the site's own descriptors."""
        keyframes, runs = self._keyframes, self._runs
        pool = np.vstack([keyframe.features.descriptors[::8] for keyframe in keyframes[:: len(keyframes) // 200 + 1]])
        if not len(pool):
            return []
        words = pool[np.random.default_rng(0).permutation(len(pool))[:WORDS]]
        found = ahead(lambda keyframe: (keyframe.features.descriptors @ words.T).argmax(1), keyframes)
        bags = np.array([np.bincount(own, minlength=len(words)) > 0 for own in found], np.float32)
        bags *= np.log(len(bags) / bags.sum(0).clip(min=1))
        bags /= np.linalg.norm(bags, axis=1, keepdims=True) + 1e-9
        partners = []
        for view, bag in enumerate(bags):
            order = np.argsort(-(bags @ bag))
            following = (runs[order] == runs[view]) & (np.abs(order - view) <= 2 * FOLLOWERS[-1])
            partners.append(order[(piece[order] != piece[view]) & ~following][:PARTNERS])
        return pairs_of(partners)
