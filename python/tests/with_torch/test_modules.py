import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import kiln

QUICK = {"target": "mesh64", "device": "ideal", "evaluation_budget": 8, "progress": False}


class Sum(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, a, b, labels=None):
        return self.layer(a) - b


def test_a_module_in_training_is_compiled_for_inference_from_a_loader():
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Conv2d(3, 8, 3),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(288, 5),
    )
    x = 3 + torch.randn(100, 3, 8, 8)
    net(x)
    expected = net.eval()(x).detach()
    net.train()[2].eval()
    loader = DataLoader(TensorDataset(x, expected.argmax(1)), batch_size=16)
    result = kiln.pipeline(
        net, calibration=loader, verify=x[:4].requires_grad_(), evaluate=loader, **QUICK
    )
    assert [it.training for it in net] == [True, True, False, True, True, True]
    np.testing.assert_allclose(result.run(x), expected, atol=0.1 * expected.std().item())
    assert (
        result.report["evaluation"]["float_top1"] == 1
        and result.report["model"] == "Sequential.onnx"
    )


def test_inputs_may_be_named_in_any_order_or_given_as_an_example():
    torch.manual_seed(0)
    net, (a, b) = Sum(), torch.randn(2, 64, 4)
    batches = iter([{"b": b, "labels": torch.zeros(64), "a": a}])
    for given in [
        {"verify": batches},
        {"example": (a[:1], b[:1]), "verify": (a.double().numpy(), b)},
    ]:
        np.testing.assert_allclose(
            kiln.pipeline(net, **given, **QUICK).outputs, net(a, b).detach(), atol=0.1
        )


def test_a_module_that_cannot_be_exported_is_bad_input():
    with pytest.raises(kiln.BadInputError, match="example"):
        kiln.pipeline(Sum(), **QUICK)
    with pytest.raises(kiln.BadInputError, match="cannot export Linear"):
        kiln.pipeline(nn.Linear(4, 4), example=torch.zeros(1, 5), **QUICK)
