"""Training an RPR network."""

from posefusion_ros.settings.rpr_training import RprTrainSettings
from posefusion_ros.training.rpr import gru, lstm
from posefusion_ros.training.task import Job, Task


def prepare(job: Job[RprTrainSettings]) -> Task:
    return {"flow-gru": gru.prepare, "flow-lstm": lstm.prepare}[job.settings.model](job)
