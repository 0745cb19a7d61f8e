"""The settings of mapping."""

from dataclasses import astuple, dataclass

from posefusion_ros.errors import PosefusionError
from posefusion_ros.settings.declaration import Settings, setting

SCALE_OPTIONS = "--camera-height, --wheel-odometry or --positions"


@dataclass(frozen=True)
class MapSettings(Settings):
    keyframe_spacing: float = setting(
        0.1, "Change of view between keyframes: radians turned plus distance moved over the scene's depth.", (0.01, 1.0)
    )
    feature: str = setting("sift", "What the search of the whole map matches.", choices=("sift", "orb"))
    spatial_consistency: float = setting(
        0.0, "Keep a match only if the matches within this many pixels of it move with it; 0 is off.", (0.0, 300.0)
    )
    floor_overlap: float = setting(0.0, "Match two keyframes only if they share this much of the floor they face.", (0.0, 1.0))
    three_point: bool = setting(False, "Keep a match only if a third keyframe matches both of its ends.")
    min_matches: int = setting(2, "Keyframes that must see a point.", (2, 20))
    cluster_separation: float = setting(
        0.0, "Split a point in two if its mean error is over this many pixels; 0 is off.", (0.0, 20.0)
    )
    exclusion_limit: float = setting(0.0, "Drop a point if its mean error is over this many pixels; 0 is off.", (0.0, 20.0))
    gibbs_removal: float = setting(
        0.0, "Drop a point's worst sighting if that cuts its error by this share; 0 is off.", (0.0, 1.0)
    )
    deviation_cut: float = setting(
        0.0, "Drop a point whose error is this many standard deviations over the mean; 0 is off.", (0.0, 10.0)
    )
    hard_limit: float = setting(0.0, "Drop this share of the points, those seen least often first.", (0.0, 0.9))
    min_neighbours: int = setting(0, "Drop a point with fewer other points than this within neighbour_radius.", (0, 100))
    neighbour_radius: float = setting(0.05, "For min_neighbours, as a share of the scene's depth.", (0.001, 1.0))
    site_bounds: str = setting("", "Drop points outside this box: 'xmin ymin zmin xmax ymax zmax' in the map frame.")
    fixed_references: bool = setting(False, "Keep the reference poses and the calibration as given, whatever the images show.")
    fixed_rotations: bool = setting(False, "Keep the keyframes' rotations at the references' until the last adjustment.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.box()

    def box(self) -> tuple[list[float], list[float]]:
        """The lowest and the highest corner of `site_bounds`."""
        try:
            numbers = [float(word) for word in self.site_bounds.replace(",", " ").split() or ["-inf"] * 3 + ["inf"] * 3]
        except ValueError:
            numbers = []
        if len(numbers) != 6 or not all(low < high for low, high in zip(numbers[:3], numbers[3:], strict=True)):
            raise PosefusionError(f"site_bounds is {self.site_bounds!r}; give six numbers: xmin ymin zmin xmax ymax zmax")
        return numbers[:3], numbers[3:]


@dataclass(frozen=True)
class ScaleSettings(Settings):
    """Images alone give no scale. Naming a source of it maps without reference poses."""

    camera_height: float = setting(0.0, "Map from images alone, scaled by the camera's metres above the floor.", (0.0, 100.0))
    wheel_odometry: bool = setting(False, "Map from images alone, scaled by the drives' wheel odometry.")
    positions: str = setting(
        "", "Map from images alone, fitted to this table of surveyed camera positions: a time or an image's name, then x y z."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.camera_height and self.wheel_odometry:
            raise PosefusionError("only one source can measure the steps; give --camera-height or --wheel-odometry")

    @property
    def given(self) -> bool:
        return any(astuple(self))
