"""Whether a network runs on the CPU or on CUDA, and what happens when CUDA fails."""

import logging
import warnings
from functools import cache

import torch

from posefusion_ros.errors import PosefusionError

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def choose_device(name: str, faster_on_cuda: bool = True) -> torch.device:
    """`auto` leaves CUDA untouched for work that is no faster there, as starting it takes seconds and much memory."""
    if name == "cpu" or (name == "auto" and not faster_on_cuda):
        return CPU
    if fault := cuda_fault():
        return leave_cuda(name, fault)
    # By default cuDNN rounds float32 to 10 bits, which is centimetres across a hall.
    torch.backends.cudnn.allow_tf32 = False
    return CUDA


def cuda_fault() -> str:
    """Why CUDA cannot be used, or nothing if it can."""
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            return "torch finds no CUDA device" + "".join(f" ({first_line(each.message)})" for each in complaints[:1])
    try:
        # A device that is listed may still be full, or too old for this build of torch.
        torch.ones(1, device=CUDA).item()
    except RuntimeError as error:
        return f"CUDA does not start ({first_line(error)})"
    return ""


def leave_cuda(name: str, fault: str) -> torch.device:
    """The CPU, unless the user asked for CUDA."""
    if name == "cuda":
        raise PosefusionError(f"device is cuda, but {fault}; use auto or cpu")
    _warn_once(fault)
    return CPU


@cache
def _warn_once(fault: str) -> None:
    logging.warning(f"{fault}, so the network runs on the CPU, more slowly; set device to cpu to say that this is meant")


def first_line(error: object) -> str:
    """Of the cause, which TorchScript puts after a traceback of its own."""
    return str(error).rpartition("\nRuntimeError: ")[2].strip().partition("\n")[0][:200]
