"""Trains the tutorial's network in PyTorch, and exports it as digits.onnx. It takes about a minute."""

import torch
from samples import draw
from torch import nn

STEPS = 1500

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 16, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(16, 32, 3, stride=2, padding=1),
    nn.ReLU(),
    nn.Conv2d(32, 32, 3, stride=2, padding=1),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(512, 10),
)
optimiser = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=STEPS)
for step in range(STEPS):
    images, labels = map(torch.from_numpy, draw(64, seed=100 + step))
    optimiser.zero_grad()
    nn.functional.cross_entropy(model(images), labels).backward()
    optimiser.step()
    schedule.step()
torch.onnx.export(model.eval(), (images[:1],), "digits.onnx", input_names=["image"], output_names=["scores"], dynamo=False)
