"""Nodes as child processes that keep to this machine and never outlive their parent."""

import ctypes
import os
import random
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import yaml

from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import CONFIG

DOMAINS = range(32, 102)
"""Above the ids that people pick, and with ports below Linux's ephemeral range."""
PR_SET_PDEATHSIG = 1
STOP_TIMEOUT = 10.0
ENDINGS = (signal.SIGINT, signal.SIGTERM)
PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
NETWORK_VARIABLES = ("ROS_LOCALHOST_ONLY", "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "RMW_IMPLEMENTATION", "CYCLONEDDS_URI")


@contextmanager
def isolated_environment() -> Iterator[dict[str, str]]:
    """This process's environment, changed so that ROS stays on localhost in a domain that nothing else uses."""
    with _free_domain() as domain:
        humble = os.environ.get("ROS_DISTRO") == "humble"
        yield {
            **{name: value for name, value in os.environ.items() if name not in NETWORK_VARIABLES + PROFILE_VARIABLES},
            **({"ROS_LOCALHOST_ONLY": "1"} if humble else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}),
            "ROS_DOMAIN_ID": str(domain),
        }


def camera_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """With room in shared memory for raw images. Only their publisher needs it, and a container may have just 64 MB."""
    if any(name in environment for name in PROFILE_VARIABLES):
        return dict(environment)
    local = environment.get("ROS_LOCALHOST_ONLY") == "1" or environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    # Fast DDS 3 renamed the variable, and complains if both are set.
    variable = PROFILE_VARIABLES[environment.get("ROS_DISTRO") in ("humble", "iron", "jazzy")]
    return {**environment, variable: str(CONFIG / ("fastdds_localhost.xml" if local else "fastdds.xml"))}


@contextmanager
def _free_domain() -> Iterator[int]:
    for domain in random.SystemRandom().sample(DOMAINS, len(DOMAINS)):
        if domain == int(os.environ.get("ROS_DOMAIN_ID") or 0):
            continue
        # DDS gives a domain 250 ports. Its first participant takes number 10; number 9 is unused, and marks our claim.
        ports = 7400 + 250 * domain
        with socket.socket(type=socket.SOCK_DGRAM) as claim:
            try:
                claim.bind(("127.0.0.1", ports + 9))
                with socket.socket(type=socket.SOCK_DGRAM) as probe:
                    probe.bind(("127.0.0.1", ports + 10))
            except OSError:
                continue
            yield domain
            return
    raise PosefusionError("every ROS domain on this machine is in use; stop some ROS programs")


class NodeProcess:
    """One module of `nodes`, with its parameter file and its log in `folder`."""

    def __init__(
        self,
        name: str,
        parameters: Mapping[str, object],
        folder: Path,
        environment: Mapping[str, str],
        ros_arguments: Sequence[str] = (),
    ) -> None:
        self.name, self.log = name, folder / f"{name}.log"
        parameter_file = folder / f"{name}.yaml"
        parameter_file.write_text(_parameter_text(parameters), encoding="utf-8")
        command = [sys.executable, "-m", f"posefusion_ros.nodes.{name}", "--ros-args", "--params-file", str(parameter_file)]
        logging = {"ROS_LOG_DIR": str(folder), "RCUTILS_CONSOLE_OUTPUT_FORMAT": "{severity} {message}"}
        with self.log.open("wb") as log, _endings_held():
            self.process = subprocess.Popen(
                [*command, *ros_arguments],
                env={**environment, **logging, "RCUTILS_COLORIZED_OUTPUT": "0"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=partial(_end_with, os.getpid(), ctypes.CDLL(None).prctl) if sys.platform == "linux" else None,
            )

    def said(self, prefix: str = "") -> list[str]:
        """The rest of each line of its log that starts so."""
        lines = self.log.read_text(encoding="utf-8", errors="replace").splitlines()
        return [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]

    def failure(self) -> PosefusionError:
        """Why the node has ended, in its own words if it gave any."""
        lines, fatal = self.said(), self.said("FATAL ")
        last_words = f": {lines[-1]}" if lines else ""
        return PosefusionError(
            fatal[0] if fatal else f"the {self.name} node ended with status {self.process.returncode}{last_words}"
        )


@contextmanager
def _endings_held() -> Iterator[None]:
    """Python ignores a KeyboardInterrupt raised in its fork hooks, so a signal that came during a fork would be lost."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDINGS if sys.platform == "linux" else ())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _end_with(parent: int, prctl: Callable[[int, int], int]) -> None:
    """Have the kernel end this child even if its parent is killed outright, as it may have been already."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDINGS)
    prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != parent:
        os._exit(1)


def stop(nodes: Sequence[NodeProcess]) -> None:
    try:
        for node in nodes:
            node.process.terminate()
        for node in nodes:
            with suppress(subprocess.TimeoutExpired):
                node.process.wait(STOP_TIMEOUT)
    finally:
        for node in nodes:
            node.process.kill()
            node.process.wait()


class _Quoted(yaml.SafeDumper):
    """ROS reads a bare `007` or `y` as a number or a truth value, where PyYAML may not expect it to."""


_Quoted.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"'))


def _parameter_text(parameters: Mapping[str, object]) -> str:
    return yaml.dump({"/**": {"ros__parameters": {"use_sim_time": False, **parameters}}}, Dumper=_Quoted)
