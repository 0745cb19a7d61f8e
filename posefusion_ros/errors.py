"""The errors and warnings that users are meant to read."""

WARNING_PREFIX = "posefusion: "


class PosefusionError(Exception):
    """Bad input or set-up. The message is one line that names the cause and the mend."""


class DiskFullError(PosefusionError):
    """No other work can be saved either."""
