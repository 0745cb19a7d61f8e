"""Video files. Times count from the first frame, unless a list of them lies beside the file."""

import logging
import os
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from posefusion_ros.drives.drive import Frame
from posefusion_ros.drives.folders.base import TIME_FILES, FolderDrive
from posefusion_ros.drives.listing import videos_in
from posefusion_ros.drives.tables.text import read_table
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.camera import SIZE_LIMIT, is_too_large
from posefusion_ros.geometry.pose import Array
from posefusion_ros.settings.drives import DriveOptions

log = logging.getLogger(__name__)


class VideoDrive(FolderDrive):
    def __init__(self, path: Path, options: DriveOptions) -> None:
        videos = videos_in(path) if path.is_dir() else [path]
        if len(videos) > 1:
            raise PosefusionError(f"{path} holds several videos ({', '.join(each.name for each in videos[:10])}); give one")
        self.path, self._is_alone = videos[0], len(videos_in(videos[0].parent)) <= 1
        video = self._open()
        self._count, self._rate = max(int(video.get(cv2.CAP_PROP_FRAME_COUNT)), 0), video.get(cv2.CAP_PROP_FPS)
        super().__init__(self.path, options)
        times = None if options.image_rate else self._beside(*TIME_FILES)
        self._times = None if times is None else list(read_table(times).lines_by_stamp())

    def __len__(self) -> int:
        return self._count or len(self.stamps())

    def stamps(self) -> Array:
        return self._stamps

    def frames(self, only: Collection[int] | None = None) -> Iterator[Frame]:
        """Every frame is decoded on the way, since each builds on the last and seeking is not exact."""
        wanted = None if only is None else set(only)
        last = None if wanted is None else max(wanted, default=-1)
        for stamp, video in self._grabbed():
            if wanted is None or stamp in wanted:
                is_read, image = video.retrieve()
                if is_read:
                    yield Frame(stamp, cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
            if last is not None and stamp >= last:
                return

    @cached_property
    def _stamps(self) -> Array:
        return np.array([stamp for stamp, _ in self._grabbed()], np.int64)

    def _grabbed(self) -> Iterator[tuple[int, cv2.VideoCapture]]:
        video, count, stamp = self._open(), 0, -1
        while video.grab():
            if self._times is not None:
                if count == len(self._times):
                    raise PosefusionError(f"{self.path} has more frames than its {count} times; give one for each")
                stamp = self._times[count]
            elif self._options.image_rate:
                stamp = round(count * SECOND / self._options.image_rate)
            else:
                # Phones vary their rate, so each frame's own time counts. OpenCV gives 0 where it has none.
                own = round(video.get(cv2.CAP_PROP_POS_MSEC) * 1000) * 1000
                stamp = own if own > stamp else stamp + round(SECOND / (self._rate if self._rate > 0 else 30))
            count += 1
            yield stamp, video
        if not count:
            raise PosefusionError(f"no frame of {self.path} can be decoded; copy it again, or convert it to H.264")
        if self._times is not None and self._count <= count < len(self._times):
            raise PosefusionError(f"{self.path} has {count} frames but {len(self._times)} times; give one for each")
        if count < 0.99 * self._count - 1 and "_stamps" not in vars(self):
            log.warning("%s is cut short or damaged; using the first %d of its %d frames", self.path, count, self._count)

    def _open(self) -> cv2.VideoCapture:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg would print its own lines about damage.
        # An absolute path, or FFmpeg would take a name with a colon in it for a protocol.
        video = cv2.VideoCapture(os.fsencode(self.path.absolute()).decode(errors="replace"), cv2.CAP_FFMPEG)
        if not video.isOpened():
            raise PosefusionError(f"{self.path} is a damaged or unfinished video; copy it again, or mend it with ffmpeg")
        if is_too_large(int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))):
            raise PosefusionError(f"{self.path} is past the limit of {SIZE_LIMIT}; scale it down")
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)  # As with EXIF: a calibration describes the sensor's rows and columns.
        return video

    def _list_images(self) -> dict[int, str]:
        return {}

    def _beside(self, *names: str) -> Path | None:
        """run.poses.csv belongs to run.mp4. Several videos may share a camera, but not poses or times."""
        shared = [name for name in names if self._is_alone or name.startswith(("camera", "mounting"))]
        return super()._beside(*(f"{self.path.stem}.{name}" for name in names), *shared)
