"""The paper's RPR network: one LSTM reads the rows of the flow's u, another those of its v."""

import torch
from torch import Tensor, nn

from posefusion_ros.relative.lstm.dense_flow import GRID

UNITS = 50


class FlowLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.u, self.v = (nn.LSTM(GRID.width, UNITS, batch_first=True) for _ in "uv")
        self.translation, self.rotation = nn.Linear(2 * UNITS, 3), nn.Linear(2 * UNITS, 4)
        self.variances: Tensor
        self.register_buffer("variances", torch.ones(6))
        # Forget gates start open to all lengths of memory, or only the last few rows would reach the heads.
        for reader in (self.u, self.v):
            spans = torch.linspace(2, GRID.height, UNITS).log()
            reader.state_dict()["bias_hh_l0"][: 2 * UNITS] = torch.cat([-spans, spans])

    def forward(self, flow: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From flow (batch, 120, 160, 2): metres and a quaternion (x, y, z, w) in the previous camera's frame, and the
        step's variances, as they were in training.

        The constants only bring inputs and outputs near 1. The layers could absorb them, given far more steps.
        """
        flow = 0.1 * flow
        read = torch.cat([self.u(flow[..., 0])[0][:, -1], self.v(flow[..., 1])[0][:, -1]], 1)
        no_turn = torch.tensor([0.0, 0.0, 0.0, 1.0], device=flow.device)
        return 0.1 * self.translation(read), no_turn + 0.02 * self.rotation(read), self.variances
