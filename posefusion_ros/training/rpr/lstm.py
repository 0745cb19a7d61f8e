"""Training flow-lstm on single steps, with the paper's loss."""

import tempfile

import numpy as np
import torch
from torch import Tensor

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array, to_quaternion
from posefusion_ros.networks.rotations import length
from posefusion_ros.relative.lstm.dense_flow import GRID, DenseTracker
from posefusion_ros.relative.lstm.network import FlowLstm
from posefusion_ros.settings.rpr_training import RprTrainSettings
from posefusion_ros.training.rpr.examples import examples, load_start
from posefusion_ros.training.task import Export, Job, Task

BETA = 50
BATCH, JUDGED = 50, 500


def pose_loss(translations: Tensor, quaternions: Tensor, truth: Tensor) -> Tensor:
    """The paper's equation 3. `truth` holds a translation and a quaternion in each row."""
    turns = quaternions / length(quaternions)[:, None]
    return (length(truth[:, :3] - translations) + BETA * length(truth[:, 3:] - turns)).mean()


def record(job: Job[RprTrainSettings]) -> tuple[Array, Array, Array]:
    """The flows, the true steps and which are held back. The flows stay on disk, as ten minutes of them take 1 GB."""
    tracker, steps, held_back = DenseTracker(), [], []
    with tempfile.TemporaryFile() as spool:
        for example in examples(job):
            if (grid := tracker.track(example.flow)) is not None:
                spool.write(grid.astype(np.float16).data)
                steps.append(example.previous_from_camera)
                held_back.append(example.held_back)
        if all(held_back):
            raise PosefusionError("no frame of the drives can be tracked from the one before; record at a higher rate")
        spool.flush()
        flows = np.memmap(spool, np.float16, "r", shape=(len(steps), GRID.height, GRID.width, 2))
    quaternions = to_quaternion(np.array(steps))
    truth = np.column_stack([np.array(steps)[:, :3, 3], quaternions * np.sign(quaternions[:, 3:])])
    return flows, truth.astype(np.float32), np.array(held_back)


def prepare(job: Job[RprTrainSettings]) -> Task:
    network = FlowLstm()
    load_start(job, network)
    network.to(job.device)
    flows, truth, held_back = record(job)
    learned, unseen = np.flatnonzero(~held_back), np.flatnonzero(held_back)
    judged = unseen if len(unseen) else learned
    judged = judged[:: len(judged) // JUDGED + 1]

    def inputs(rows: Array) -> Tensor:
        return torch.from_numpy(flows[rows]).to(job.device).float()

    def predict(rows: Array) -> tuple[Tensor, Tensor, Tensor]:
        translations, quaternions, _ = network(inputs(rows))
        return translations, quaternions, torch.from_numpy(truth[rows]).to(job.device)

    def export() -> Export:
        translations, quaternions, true = predict(judged)
        turns = 2 * (quaternions[:, :3] / length(quaternions)[:, None] - true[:, 3:6])
        network.variances.copy_(torch.cat([translations - true[:, :3], turns], 1).square().mean(0) + 1e-12)
        return Export(network, [[inputs(judged[:1])]])

    return Task(
        network,
        lambda: pose_loss(*predict(job.random.choice(learned, job.settings.batch or BATCH))),
        (lambda: pose_loss(*predict(judged))) if len(unseen) else None,
        export,
        learning_rate=1e-4,
    )
