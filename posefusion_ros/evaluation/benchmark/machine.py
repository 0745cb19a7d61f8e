"""What a benchmark ran on."""

import os
import platform
import re
from pathlib import Path

import cv2
import torch

from posefusion_ros.networks.devices import cuda_fault


def describe_machine(device: str) -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    gpu = "no GPU" if device == "cpu" or cuda_fault() else torch.cuda.get_device_name()
    return (
        f"{len(os.sched_getaffinity(0))} cores of {named[1] if named else platform.machine()}, {gpu}; "
        f"Python {platform.python_version()}, torch {torch.__version__}, OpenCV {cv2.__version__}."
    )
