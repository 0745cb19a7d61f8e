"""The settings of fusion."""

from dataclasses import dataclass, replace

from posefusion_ros.settings.absolute import AbsoluteSettings
from posefusion_ros.settings.declaration import DeviceSettings, setting

CELLS = ("trnn", "lstm", "gru", "mgu", "ran", "sru", "qrnn", "cfn")
COMPARISON_NETWORKS = (
    *("fcn", "tcn", "resnet", "rescnn", "inceptiontime", "xceptiontime", "omniscalecnn", "lstm-fcn", "gru-fcn", "mlstm-fcn"),
    *("tst", "tsit", "tsperceiver", "tssequencerplus", "mwdn", "xcm", "gmlp"),
)
FUSION_MODELS = (*CELLS, *COMPARISON_NETWORKS, "kalman", "pgo")
MAX_LATENESS = 2_000_000_000
"""Nanoseconds by which an input may lag the newest and still be folded in."""
ANY_UNCERTAINTY = 1e6


def model_stem(name: str) -> str:
    """Of a fusion model's file, in a Site and among the shipped ones."""
    return "fusion" if name == "trnn" else f"fusion-{name}"


@dataclass(frozen=True)
class FusionSettings(DeviceSettings):
    fusion: str = setting(
        "trnn",
        "Fusion method. Offline, pgo looks ahead and pgo-causal does not; none passes the absolute poses through.",
        choices=(*FUSION_MODELS, "pgo-causal", "none"),
    )
    fusion_model: str = setting("", "Fusion model file; empty takes the Site's own, or else the shipped one.")
    max_coast_time: float = setting(2.0, "Seconds without an absolute pose after which the pose is lost.", (0.0, 60.0))
    max_wheel_coast_time: float = setting(10.0, "The same limit while wheel odometry carries the pose.", (0.0, 600.0))
    max_uncertainty: float = setting(
        0.15, "Position standard deviation in metres past which no pose goes out.", (0.01, ANY_UNCERTAINTY)
    )

    def given(self, absolute: AbsoluteSettings) -> "FusionSettings":
        """Whoever asks for APR's raw poses with no fusion wants to see them all, unless they set a limit."""
        raw = (absolute.absolute, absolute.apr_output, self.fusion) == ("apr", "raw", "none")
        unlimited = raw and self.max_uncertainty == FusionSettings.max_uncertainty
        return replace(self, max_uncertainty=ANY_UNCERTAINTY) if unlimited else self

    @property
    def model_name(self) -> str:
        """Both forms of PGO take one model."""
        return self.fusion.removesuffix("-causal")
