"""Drives written to disk, whole or not at all."""

import heapq
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import cv2
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer
from tqdm import tqdm

from posefusion_ros.drives.bags.writing import BAG_VERSION, TYPES
from posefusion_ros.drives.calibration import write_calibration
from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.drives.tables.text import format_stamp
from posefusion_ros.drives.trajectory_file import write_trajectory
from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import staged
from posefusion_ros.geometry.pose import Array
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.simulation import bag_messages
from posefusion_ros.simulation.bag_messages import Record
from posefusion_ros.simulation.drive import SimulatedDrive
from posefusion_ros.simulation.scenario import BagSettings
from posefusion_ros.threads import ahead

T = TypeVar("T")
JPEG_QUALITY = 95
log = logging.getLogger(__name__)


def write_tum(drive: Drive, path: Path) -> None:
    """Write any drive as a TUM folder."""
    with staged(path) as folder:
        (folder / "rgb").mkdir(parents=True)
        write_calibration(folder / "camera.yaml", drive.camera)
        try:
            write_trajectory(folder / "groundtruth.txt", drive.reference())
        except PosefusionError as error:
            log.warning("%s gets no groundtruth.txt: %s", path, error)
        carried = isinstance(drive, SimulatedDrive) and drive.scenario.motion == "handheld"
        if not carried and (wheels := drive.wheel_odometry()) is not None:
            write_trajectory(folder / "odometry.txt", wheels)
            if drive.base_from_camera is not None:
                write_trajectory(folder / "mounting.txt", Trajectory.of([(0, drive.base_from_camera)]))
        with (folder / "rgb.txt").open("w", encoding="utf-8") as index:
            index.write("# timestamp filename\n")
            for stamp, jpeg in _each_frame(drive, _jpeg):
                name = f"rgb/{format_stamp(stamp)}.jpg"
                (folder / name).write_bytes(jpeg.tobytes())
                index.write(f"{format_stamp(stamp)} {name}\n")


def write_bag(drive: SimulatedDrive, path: Path, settings: BagSettings | None = None) -> None:
    """Write a rosbag2 folder. Unless the camera is handheld, it also holds the robot's TF tree and wheel odometry."""
    settings = settings or BagSettings()
    streams = [bag_messages.camera_records(drive), _image_records(drive, settings.images)]
    if drive.scenario.motion != "handheld":
        streams = [bag_messages.localization_records(drive), bag_messages.wheel_records(drive), *streams]
    connections, storage = {}, StoragePlugin[settings.storage.upper()]
    with staged(path) as folder, Writer(folder, version=BAG_VERSION, storage_plugin=storage) as bag:
        for stamp, topic, message in heapq.merge(*streams, key=lambda record: record[0]):
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, kind, typestore=TYPES, offered_qos_profiles=[_qos(topic)])
            bag.write(connections[topic], stamp, TYPES.serialize_cdr(message, kind))


def _qos(topic: str) -> Qos:
    # A TF listener asks for /tf_static as transient local, and gets nothing from a volatile publisher.
    durability = QosDurability.TRANSIENT_LOCAL if topic == "/tf_static" else QosDurability.VOLATILE
    unset = QosTime(0, 0)
    return Qos(QosHistory.KEEP_LAST, 10, QosReliability.RELIABLE, durability, unset, unset, QosLiveliness.AUTOMATIC, unset, False)


def _image_records(drive: Drive, images: str) -> Iterator[Record]:
    if images == "raw":
        return ((stamp, "/image", image) for stamp, image in _each_frame(drive, bag_messages.raw_image))
    return ((stamp, "/image/compressed", bag_messages.compressed_image(stamp, jpeg)) for stamp, jpeg in _each_frame(drive, _jpeg))


def _jpeg(frame: Frame) -> Array:
    return cv2.imencode(".jpg", frame.image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].ravel()


def _each_frame(drive: Drive, encode: Callable[[Frame], T]) -> Iterator[tuple[int, T]]:
    """Stamps and encoded frames in order. Threads work a few frames ahead, and render too if the drive is simulated."""

    def work(source: Any) -> tuple[int, T]:
        frame = drive.frame(source) if isinstance(drive, SimulatedDrive) else source
        return frame.stamp, encode(frame)

    sources = drive.stamps().tolist() if isinstance(drive, SimulatedDrive) else drive.frames()
    yield from tqdm(ahead(work, sources), "Writing", len(drive), unit="frame", disable=None, leave=False)
