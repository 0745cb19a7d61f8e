"""A line fitted to noisy points: the smallest thing that the trainer can train. Run as a script, it is torchrun's worker."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import torch

from posefusion_ros.settings import TrainSettings
from posefusion_ros.training.task import Export, Task
from posefusion_ros.training.trainer import train


@dataclass(frozen=True)
class ToySettings(TrainSettings):
    kind = "toy"


def train_line(out, target=3.0, each_step=lambda: None, network=None, options=None, **settings):
    def prepare(job):
        line = (network or torch.nn.Linear(1, 1)).to(job.device)

        def next_loss():
            each_step()
            x = torch.randn(16, 1).to(job.device) + job.random.normal()
            with job.autocast():
                # On the CPU, as fusion's losses are.
                return (line(x) - target * x).square().mean().cpu()

        def validation_loss():
            return (line(torch.ones(1, device=job.device)) - target).square().sum()

        return Task(line, next_loss, validation_loss, lambda: Export(line, [[torch.ones(1)], [-torch.ones(1)]], traced=True), 0.1)

    return train(ToySettings(**{"steps": 100, "device": "cpu"} | settings), [], out, prepare=prepare, **options or {})


def slopes_under_torchrun(folder, processes, device):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(processes), "--local-addr", "127.0.0.1"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    subprocess.run([*torchrun, __file__, folder, device], check=True, env=os.environ | loopback)
    return [float(path.read_text()) for path in folder.glob("slope-*")]


if __name__ == "__main__":
    # The two processes pull towards 2 and 6, from different weights.
    torch.manual_seed(rank := int(os.environ["RANK"]))
    own = torch.nn.Linear(1, 1)
    train_line(Path(sys.argv[1]) / "line.pt", 2.0 + 4 * rank, network=own, max_gradient=0.0, steps=200, device=sys.argv[2])
    (Path(sys.argv[1]) / f"slope-{rank}").write_text(repr(own.weight.item()))
