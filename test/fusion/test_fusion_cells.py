"""Each cell against its published equations, written out in NumPy with the cell's own weights."""

import numpy as np
import pytest
import torch
from scipy.special import expit as sigmoid

from posefusion_ros.fusion.cells import CELL_TYPES
from posefusion_ros.fusion.regression.networks import RecurrentPoseNetwork
from posefusion_ros.settings.fusion import CELLS

UNITS = 3


def gates(w, name, count, *inputs):
    return np.split(w[f"{name}.weight"] @ np.concatenate(inputs) + w[f"{name}.bias"], count)


def trnn(w, x, last_x, h, c):
    z, f = w["candidate.weight"] @ x, sigmoid(gates(w, "forget", 1, x)[0])
    return f * h + (1 - f) * z, c


def lstm(w, x, last_x, h, c):
    i, f, g, o = np.split(w["cell.weight_ih"] @ x + w["cell.weight_hh"] @ h + w["cell.bias_ih"] + w["cell.bias_hh"], 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def gru(w, x, last_x, h, c):
    of_x = np.split(w["cell.weight_ih"] @ x + w["cell.bias_ih"], 3)
    of_h = np.split(w["cell.weight_hh"] @ h + w["cell.bias_hh"], 3)
    r, z = sigmoid(of_x[0] + of_h[0]), sigmoid(of_x[1] + of_h[1])
    return z * h + (1 - z) * np.tanh(of_x[2] + r * of_h[2]), c


def mgu(w, x, last_x, h, c):
    f = sigmoid(gates(w, "forget", 1, h, x)[0])
    return (1 - f) * h + f * np.tanh(gates(w, "candidate", 1, f * h, x)[0]), c


def ran(w, x, last_x, h, c):
    i, f = sigmoid(gates(w, "gates", 2, h, x))
    c = i * (w["candidate.weight"] @ x) + f * c
    return np.tanh(c), c


def sru(w, x, last_x, h, c):
    f, r = sigmoid(gates(w, "gates", 2, x))
    c = f * c + (1 - f) * (w["candidate.weight"] @ x)
    return r * np.tanh(c) + (1 - r) * (x if len(x) == UNITS else w["highway.weight"] @ x), c


def qrnn(w, x, last_x, h, c):
    z, f, o = gates(w, "convolution", 3, last_x, x)
    c = sigmoid(f) * c + (1 - sigmoid(f)) * np.tanh(z)
    return sigmoid(o) * c, c


def cfn(w, x, last_x, h, c):
    theta, eta = sigmoid(gates(w, "gates", 2, h, x))
    return theta * np.tanh(h) + eta * np.tanh(w["candidate.weight"] @ x), c


EQUATIONS = {equations.__name__: equations for equations in (trnn, lstm, gru, mgu, ran, sru, qrnn, cfn)}


def expected_outputs(name, cell, sequence):
    weights = {key: value.numpy() for key, value in cell.state_dict().items()}
    units = len(cell(torch.zeros(1, sequence.shape[1]), torch.zeros(1, cell.width))[0][0])
    h, c, last_x, outputs = np.zeros(units), np.zeros(units), 0 * sequence[0], []
    for x in sequence:
        (h, c), last_x = EQUATIONS[name](weights, x, last_x, h, c), x
        outputs.append(h)
    return np.array(outputs)


@pytest.mark.parametrize("inputs", [UNITS, 5])
@pytest.mark.parametrize("name", CELLS)
@torch.no_grad()
def test_a_cell_follows_its_published_equations(name, inputs):
    torch.manual_seed(0)
    cell, sequence = CELL_TYPES[name](inputs, UNITS), 2 * torch.randn(6, inputs)
    state = torch.zeros(1, cell.width)
    for frame, expected in zip(sequence, expected_outputs(name, cell, sequence.numpy()), strict=True):
        output, state = cell(frame[None], state)
        assert output[0].numpy() == pytest.approx(expected, abs=1e-5)


@torch.no_grad()
def test_the_papers_stack_is_fourteen_units_and_then_r_u():
    torch.manual_seed(0)
    network, window = RecurrentPoseNetwork("qrnn", 7, units=10, layers=2), torch.randn(6, 14)
    first = expected_outputs("qrnn", network.cells[0], window.numpy())
    last = expected_outputs("qrnn", network.cells[1], first)[-1]
    assert (first.shape, last.shape) == ((6, 14), (10,))
    assert network(window[None])[0].numpy() == pytest.approx(network.head(torch.tensor(last).float()).numpy(), abs=1e-5)
