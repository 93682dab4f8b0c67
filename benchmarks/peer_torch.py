"""The same 24 runs in PyTorch, with the data ready.

    python peer_torch.py MODEL DATA.npz MODE THREADS DEVICE [PART/PARTS]

MODE is `loop` for one run after another, `compile` for that with `torch.compile`, or `vmap` for all
seeds of a rate at once. PART/PARTS trains only a share of the seeds.
"""

import copy
import functools
import json
import sys
import time

import numpy as np
import torch
from torch import nn

LRS = (0.001, 0.003, 0.01)
Data = dict[str, torch.Tensor]


class GRU(nn.Module):
    def __init__(self, by_hand: bool) -> None:
        super().__init__()
        self.cell, self.out, self.by_hand = nn.GRU(3, 32, batch_first=True), nn.Linear(32, 2), by_hand

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not self.by_hand:
            return self.out(self.cell(x)[1][0])
        cell, h = self.cell, x.new_zeros(len(x), 32)  # vmap and compile cannot take nn.GRU itself
        for given in nn.functional.linear(x, cell.weight_ih_l0, cell.bias_ih_l0).unbind(1):
            own = nn.functional.linear(h, cell.weight_hh_l0, cell.bias_hh_l0)
            reset, keep = (given[:, :64] + own[:, :64]).sigmoid().chunk(2, 1)
            h = torch.lerp((given[:, 64:] + reset * own[:, 64:]).tanh(), h, keep)
        return self.out(h)


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.position = nn.Embedding(33, 40), nn.Parameter(torch.zeros(13, 40))
        self.block = nn.TransformerEncoderLayer(40, 2, 80, dropout=0, batch_first=True, norm_first=True)
        self.out = nn.Sequential(nn.LayerNorm(40), nn.Linear(40, 16))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.out(self.block(self.embed(tokens).sum(2) + self.position)[:, -1])


def make(model: str, mode: str) -> nn.Module:
    if model == "MLP":
        return nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))
    if model == "CNN":
        convolutions = (nn.Conv2d(channels, 12, 3, padding=1) for channels in (1, 12))
        return nn.Sequential(
            *(own for c in convolutions for own in (c, nn.ReLU())), nn.Flatten(), nn.Linear(768, 10)
        )
    return GRU(mode in ("vmap", "compile")) if model == "GRU" else Transformer()


def loss(out: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return nn.functional.mse_loss(out, y) if y.is_floating_point() else nn.functional.cross_entropy(out, y)


def score(out: torch.Tensor, y: torch.Tensor) -> float:
    return float(loss(out, y) if y.is_floating_point() else (out.argmax(-1) == y).float().mean())


class Trainer:
    def __init__(self, model: str, path: str, mode: str, device: str) -> None:
        arrays = dict(np.load(path))
        self.steps, self.size = arrays.pop("budget").tolist()
        data = {
            name: torch.from_numpy(a.astype(int) if a.dtype.kind == "i" else a) for name, a in arrays.items()
        }
        self.data = {
            k: (v.movedim(-1, 2) if v.ndim == 5 else v).contiguous().to(device) for k, v in data.items()
        }
        self.make, self.mode, self.net = (
            lambda: make(model, mode).to(device),
            mode,
            make(model, mode).to(device),
        )
        self.objective = lambda x, y: loss(self.net(x), y)
        if mode == "compile":
            self.objective = torch.compile(self.objective)

    def batches(self, steps: int) -> torch.Tensor:
        n, device = self.data["x"].shape[1], self.data["x"].device
        order = torch.cat([torch.randperm(n, device=device) for _ in range(-(-steps * self.size // n))])
        return order[: steps * self.size].view(steps, self.size)

    def one(self, seed: int, lr: float, steps: int) -> float:
        self.net.load_state_dict(self.make().state_dict())
        optimizer = torch.optim.Adam(self.net.parameters(), lr, fused=self.mode == "compile" or None)
        x, y = self.data["x"][seed], self.data["y"][seed]
        for rows in self.batches(steps):
            optimizer.zero_grad()
            self.objective(x[rows], y[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            return score(self.net(self.data["x_test"][seed]), self.data["y_test"][seed])

    def together(self, seeds: range, lr: float, steps: int) -> float:
        params = torch.func.stack_module_state([self.make() for _ in seeds])[0]
        forward = torch.func.vmap(functools.partial(torch.func.functional_call, copy.deepcopy(self.net)))
        optimizer = torch.optim.Adam(params.values(), lr, fused=True)
        x, y, x_test, y_test = (self.data[name][list(seeds)] for name in ("x", "y", "x_test", "y_test"))
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):  # the fused one has no rule for vmap
            for rows in self.batches(steps):
                optimizer.zero_grad()
                (
                    len(seeds) * loss(forward(params, x[:, rows]).flatten(0, 1), y[:, rows].flatten(0, 1))
                ).backward()
                optimizer.step()
            with torch.no_grad():
                return score(forward(params, x_test), y_test)

    def mean_score(self, seeds: range, lr: float, steps: int) -> float:
        if self.mode == "vmap":
            return self.together(seeds, lr, steps)
        return float(np.mean([self.one(seed, lr, steps) for seed in seeds]))


def main(model: str, path: str, mode: str, threads: str, device: str, share: str = "0/1") -> None:
    torch.set_num_threads(int(threads))
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    (part, parts), trainer = map(int, share.split("/")), Trainer(model, path, mode, device)
    # The first call pays for lazy imports, kernel selection and compilation.
    trainer.mean_score(range(part, 8, parts), 0.01, 3)
    start = time.perf_counter()
    scores = [trainer.mean_score(range(part, 8, parts), lr, trainer.steps) for lr in LRS]
    print(json.dumps({"seconds": time.perf_counter() - start, "scores": scores}))


if __name__ == "__main__":
    main(*sys.argv[1:])
