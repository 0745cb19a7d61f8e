"""The processes that torchrun starts. They hold the same weights and average their gradients. Without it there is one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor, distributed

from posefusion_ros.errors import PosefusionError

T = TypeVar("T")


def _launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def _is_joined() -> bool:
    # Some builds of torch, such as those for Jetsons, have nothing else in `distributed`.
    return distributed.is_available() and distributed.is_initialized()


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if _launched() else 0


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    if not _launched():
        yield
        return
    if not distributed.is_available():
        raise PosefusionError("this build of torch cannot join processes; train without torchrun")
    backend = "gloo"
    if device.type == "cuda":
        gpus = torch.cuda.device_count()
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
        # NCCL is the faster, but refuses processes that share a GPU.
        if distributed.is_nccl_available() and int(os.environ["LOCAL_WORLD_SIZE"]) <= gpus:
            backend = "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def from_leader(value: T) -> T:
    """The first process's value, so that the others need not see its disk."""
    values = [value]
    if _is_joined():
        distributed.broadcast_object_list(values)
    return values[0]


def average(tensors: Sequence[Tensor]) -> None:
    """In place, in one message. DistributedDataParallel would not allow a loss that calls parts of a network."""
    if _is_joined():
        joint = torch.cat([tensor.flatten() for tensor in tensors]) / distributed.get_world_size()
        distributed.all_reduce(joint)
        for tensor, mean in zip(tensors, joint.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(mean.view(tensor.shape))
