"""What to simulate. Kept apart from the renderer, so that the command line can list it without importing numba."""

from dataclasses import dataclass

from posefusion_ros.errors import PosefusionError
from posefusion_ros.settings import Settings, setting

SEEDS = (0, 2**32 - 1)
SIZES = {"hall": (10.0, 200.0), "aisles": (12.0, 200.0), "room": (3.5, 8.0)}


@dataclass(frozen=True)
class Scenario(Settings):
    site_seed: int = setting(1, "Seed of the building and its stock.", SEEDS)
    drive_seed: int = setting(1, "Seed of the route, the conditions and the noise.", SEEDS)
    route_seed: int = setting(0, "Above 0, the seed of another route through the same conditions.", SEEDS)
    layout: str = setting("hall", "Open floor with racks around it, identical aisles, or desk scale.", choices=tuple(SIZES))
    size: float = setting(0.0, "Length of the building in metres; 0 lets the site seed choose.", (0.0, 200.0))
    look_alike: int = setting(0, "Above 0, the seed of other signs and stock in the same building: a look-alike site.", SEEDS)
    point_cloud: str = setting("", "A coloured PLY file, in metres with z up, to drive through in place of a seeded building.")

    seconds: float = setting(30.0, "Length of the drive.", (0.1, 7200.0))
    rate: float = setting(23.0, "Images a second.", (1.0, 60.0))
    motion: str = setting(
        "robot",
        "A mapping drive, a route with stops and turns on the spot, one at constant speed, or a shaky walk.",
        choices=("survey", "robot", "steady", "handheld"),
    )
    speed: float = setting(1.0, "Cruising speed in metres a second; a quarter of it in a room.", (0.1, 3.0))
    gait: str = setting("calm", "How a handheld camera is carried; brisk sways wider and faster.", choices=("calm", "brisk"))

    width: int = setting(640, "Image width in pixels.", (64, 2048))
    height: int = setting(480, "Image height in pixels.", (64, 2048))
    field_of_view: float = setting(65.0, "Horizontal field of view in degrees, before distortion.", (30.0, 120.0))
    distortion: float = setting(
        0.0, "Share by which the lens moves the image's corners outwards; barrel is below 0.", (-0.2, 0.2)
    )
    fisheye: float = setting(0.0, "Above 0, the horizontal field of view of a fisheye lens, in degrees.", (0.0, 220.0))
    exposure: float = setting(0.0, "Seconds the shutter is open, which blurs along the camera's motion.", (0.0, 0.05))
    readout: float = setting(0.0, "Seconds that a rolling shutter takes from the first row to the last.", (0.0, 0.05))
    noise: float = setting(1.5, "Standard deviation of the sensor's noise at mid-grey, in grey levels.", (0.0, 30.0))
    quick: bool = setting(False, "Render several times as fast, with 4 samples a pixel in place of 16.")

    focal_error: float = setting(0.0, "Share by which the stated calibration overstates the focal length.", (-0.5, 0.5))
    centre_error_x: float = setting(0.0, "Pixels that the stated principal point is right of the true one.", (-100.0, 100.0))
    centre_error_y: float = setting(0.0, "Pixels that the stated principal point is below the true one.", (-100.0, 100.0))
    distortion_error: float = setting(0.0, "What the stated calibration adds to the true distortion, as a share.", (-0.1, 0.1))

    mount_x: float = setting(0.0, "Metres that the camera sits ahead of the base.", (-0.5, 0.5))
    mount_y: float = setting(0.0, "Metres that the camera sits left of the base.", (-0.5, 0.5))
    mount_z: float = setting(0.7, "The camera's height in metres; rooms and handheld motion add to it.", (0.2, 1.5))
    mount_roll: float = setting(0.0, "The camera's roll in degrees.", (-180.0, 180.0))
    mount_pitch: float = setting(-5.0, "Degrees that the camera looks down; a room adds 25.", (-60.0, 60.0))
    mount_yaw: float = setting(0.0, "Degrees that the camera looks left; 180 faces backwards.", (-180.0, 180.0))
    wheel_scale_error: float = setting(0.02, "Share by which wheel odometry overstates distance.", (-0.5, 0.5))
    wheel_heading_drift: float = setting(1.0, "Degrees that wheel odometry turns left for each metre driven.", (-20.0, 20.0))

    stock_changed: float = setting(0.0, "Share of the stock that is swapped or taken away.", (0.0, 1.0))
    light: float = setting(1.0, "Brightness, as a multiple of the site's own.", (0.05, 2.0))
    uneven_light: float = setting(0.0, "Most that the light changes from place to place, as a share.", (0.0, 0.9))
    absorbers: int = setting(0, "Number of free-standing black walls.", (0, 12))
    hoarding: float = setting(0.0, "Height in metres of black walls that hide all the racks.", (0.0, 10.0))
    objects: int = setting(0, "Number of crates that stand on the floor.", (0, 40))
    labyrinth: bool = setting(False, "Stand an L-shaped corridor of low walls on an open floor.")
    moving_objects: int = setting(0, "Number of objects that move about the floor.", (0, 20))
    kidnaps: int = setting(0, "Number of jumps to another place, evenly spaced in time.", (0, 100))
    blackout_start: float = setting(0.0, "Seconds into the drive at which the image goes black.", (0.0, 7200.0))
    blackout_seconds: float = setting(0.0, "How long the image stays black.", (0.0, 7200.0))

    trouble_start: float = setting(0.0, "Seconds into the drive for pushed stock, a poster, a screen or a freeze.", (0.0, 7200.0))
    forklift: float = setting(0.0, "Share of the view that a forklift covers while it is straight ahead.", (0.0, 0.8))
    forklift_path: str = setting("crossing", "How the forklift moves.", choices=("crossing", "ahead"))
    stock_pushed: float = setting(0.0, "Metres that stock in view is slowly pushed aside during the drive.", (0.0, 5.0))
    rack_moved: float = setting(0.0, "Metres that a rack in view has been moved, with its stock.", (0.0, 5.0))
    poster: float = setting(0.0, "Share of the view that a standing picture of another place covers from 2 m.", (0.0, 1.0))
    screen: float = setting(0.0, "Share of the view that a film of another drive covers.", (0.0, 1.0))
    flicker: float = setting(0.0, "Share by which the light swings at 100 Hz; with a readout it makes bands.", (0.0, 1.0))
    exposure_jumps: float = setting(0.0, "Most stops by which the exposure is off; it jumps about twice a second.", (0.0, 4.0))
    low_light: float = setting(1.0, "Times less light, which the sensor's gain makes up for, with more shot noise.", (1.0, 500.0))
    shake: int = setting(0, "Pixels of blur from vibration, in a new direction for each image.", (0, 63))
    nodding: float = setting(0.0, "Degrees that the mast nods each way; with a readout the image wobbles.", (0.0, 2.0))
    smudge: float = setting(0.0, "Share of the lens under grease; it also gets specks of dirt.", (0.0, 1.0))
    jpeg_quality: int = setting(0, "Above 0, the quality of the JPEG that the camera itself makes.", (0, 100))
    dots: int = setting(0, "Number of dots from a depth camera's projector.", (0, 20000))
    repeats: float = setting(0.0, "Share of the images that the driver replaces with the one before.", (0.0, 0.9))
    freeze_seconds: float = setting(0.0, "How long the driver sends one image again and again.", (0.0, 7200.0))

    def __post_init__(self) -> None:
        super().__post_init__()
        least, most = SIZES[self.layout]
        if self.size and not least <= self.size <= most:
            raise PosefusionError(f"size is {self.size}; for the {self.layout} layout give {least} to {most}, or 0")
        if self.fisheye and (self.fisheye < 60 or self.distortion or self.readout):
            raise PosefusionError("a fisheye takes 60 degrees or more, and neither distortion nor readout; leave those at 0")
        if self.point_cloud and (self.size or self.look_alike or self.stock_changed or self.layout == "aisles"):
            raise PosefusionError(
                "a point cloud has its own size and stock; leave out size, look_alike, stock_changed and aisles"
            )
        if self.point_cloud and (self.stock_pushed or self.rack_moved or self.hoarding):
            raise PosefusionError("a point cloud has no stock or racks; leave out stock_pushed, rack_moved and hoarding")
        if self.layout == "room" and (self.rack_moved or self.forklift):
            raise PosefusionError("a room has no racks, and no space for a forklift; use the hall or aisles layout")
        if self.trouble_start >= self.seconds:
            raise PosefusionError(f"trouble_start is {self.trouble_start}; give a time within the drive's {self.seconds} s")
        if self.labyrinth and self.layout == "aisles":
            raise PosefusionError("a labyrinth needs an open floor; use the hall or room layout")
        if self.kidnaps >= self.frame_count:
            raise PosefusionError(f"{self.kidnaps} kidnaps do not fit between {self.frame_count} images; simulate more seconds")
        if self.blackout_seconds and self.blackout_start >= self.seconds:
            raise PosefusionError(f"blackout_start is {self.blackout_start}; give a time within the drive's {self.seconds} s")

    @property
    def frame_count(self) -> int:
        return max(1, round(self.seconds * self.rate))


@dataclass(frozen=True)
class BagSettings(Settings):
    storage: str = setting("mcap", "A bag's storage format.", choices=("mcap", "sqlite3"))
    images: str = setting("compressed", "A bag's images: JPEG or mono8.", choices=("compressed", "raw"))
