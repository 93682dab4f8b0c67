"""The same training in PyTorch: run by run, or for the MLP as one hand-batched ensemble.

    python peer_torch.py MODEL DATA.npz RUNS_JSON MODE THREADS DEVICE

RUNS_JSON lists [lr, L2 penalty] for each group of 8 seeds. It prints seconds and mean test scores.
"""

import json
import math
import sys
import time

import numpy as np
import torch
from torch import nn

EPOCHS = 12


class Gru(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell, self.out = nn.GRU(3, 32, batch_first=True), nn.Linear(32, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.out(self.cell(x)[1][0])


def make(model: str) -> nn.Module:
    if model == "gru":
        return Gru()
    if model == "mlp":
        return nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))
    blocks = [(nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2)) for a, b in ((1, 8), (8, 16))]
    return nn.Sequential(*blocks[0], *blocks[1], nn.Flatten(), nn.Linear(64, 10))


def batches(n: int, size: int, device: torch.device) -> torch.Tensor:
    order = torch.randperm(n, device=device)
    return torch.cat([order, order[: -n % size]]).view(-1, size)


def train(model: str, data: dict[str, torch.Tensor], seed: int, lr: float, penalty: float) -> float:
    torch.manual_seed(seed)
    x, y, x_test, y_test = (data[name][seed] for name in ("x", "y", "x_test", "y_test"))
    net = make(model).to(x.device)
    optimizer = torch.optim.Adam(net.parameters(), lr, weight_decay=2 * penalty)
    loss = nn.functional.cross_entropy if model == "cnn" else nn.functional.mse_loss
    for _ in range(EPOCHS):
        for rows in batches(len(x), 64 if model == "cnn" else 128, x.device):
            optimizer.zero_grad()
            loss(net(x[rows]), y[rows]).backward()
            optimizer.step()
    with torch.no_grad():
        out = net(x_test)
        return float((out.argmax(1) == y_test).float().mean() if model == "cnn" else loss(out, y_test))


def ensemble(data: dict[str, torch.Tensor], lrs: list[float]) -> list[float]:
    """Every run of the MLP at once, with `baddbmm`; each learning rate is one parameter group."""
    x, y, x_test, y_test = (data[name].repeat(len(lrs), 1, 1) for name in ("x", "y", "x_test", "y_test"))
    shapes = [shape for a, b in ((8, 64), (64, 64), (64, 1)) for shape in ((a, a, b), (a, 1, b))]
    groups = [
        [
            ((2 * torch.rand(8, *shape, device=x.device) - 1) / math.sqrt(fan)).requires_grad_()
            for fan, *shape in shapes
        ]
        for _ in lrs
    ]
    optimizer = torch.optim.Adam(
        [{"params": p, "lr": lr} for p, lr in zip(groups, lrs, strict=True)], foreach=True
    )

    def forward(h: torch.Tensor) -> torch.Tensor:
        w1, b1, w2, b2, w3, b3 = (torch.cat(parts) for parts in zip(*groups, strict=True))
        return torch.baddbmm(b3, torch.baddbmm(b2, torch.baddbmm(b1, h, w1).relu(), w2).relu(), w3)

    for _ in range(EPOCHS):
        for rows in batches(x.shape[1], 128, x.device):
            optimizer.zero_grad()
            (forward(x[:, rows]) - y[:, rows]).square().mean((1, 2)).sum().backward()
            optimizer.step()
    with torch.no_grad():
        return (forward(x_test) - y_test).square().view(len(lrs), -1).mean(1).tolist()


def main(model: str, path: str, runs: str, mode: str, threads: str, device: str) -> None:
    torch.set_num_threads(int(threads))
    torch.backends.cudnn.allow_tf32 = False
    data = {name: torch.from_numpy(array).to(device) for name, array in np.load(path).items()}
    if model == "cnn":
        data = {k: v.movedim(-1, 2).contiguous() if k.startswith("x") else v.long() for k, v in data.items()}
    groups = json.loads(runs)
    part, parts = map(int, mode.split("/")) if "/" in mode else (0, 1)
    if mode != "cold":  # the first call pays for lazy imports and kernel selection
        ensemble(data, [0.01]) if mode == "ensemble" else train(model, data, 0, 0.01, 0)
    start = time.perf_counter()
    if mode == "ensemble":
        scores = ensemble(data, [lr for lr, _ in groups])
    else:
        scores = [np.mean([train(model, data, s, *group) for s in range(8)[part::parts]]) for group in groups]
    print(json.dumps({"seconds": time.perf_counter() - start, "scores": scores}))


if __name__ == "__main__":
    main(*sys.argv[1:])
