"""The papers' optimisers, and Muon, which gets further in a short run."""

import torch
from torch import nn
from ultralytics.optim.muon import zeropower_via_newtonschulz5

MOMENTUM = 0.95
WEIGHT_DECAY = 0.05


class ConvolutionMuon(torch.optim.Optimizer):
    """Muon with weight decay, for convolution kernels. PyTorch's own takes only matrices."""

    def __init__(self, kernels: list[torch.Tensor]) -> None:
        super().__init__(kernels, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in (k for k in group["params"] if k.grad is not None):
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            momentum.lerp_(kernel.grad, 1 - MOMENTUM)
            matrix = kernel.grad.lerp(momentum, MOMENTUM).flatten(1)
            update = zeropower_via_newtonschulz5(matrix).reshape(kernel.shape)
            adam_sized = 0.2 * max(matrix.shape) ** 0.5
            kernel.mul_(1 - group["lr"] * WEIGHT_DECAY).sub_(update, alpha=group["lr"] * adam_sized)


def paper_optimiser(model: nn.Module, kind: str) -> torch.optim.Optimizer:
    """Return SGD or AdamW with the papers' momentum, and their weight decay on kernels alone."""
    learnt = [p for p in model.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in learnt if p.ndim > 1], "weight_decay": 5e-4},
        {"params": [p for p in learnt if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if kind == "sgd":
        return torch.optim.SGD(groups, momentum=0.937, nesterov=True)
    return torch.optim.AdamW(groups, betas=(0.937, 0.999))


def optimisers(model: nn.Module, kind: str) -> dict[str, torch.optim.Optimizer]:
    """Return a model's optimisers by name. With Muon, AdamW takes all but the hidden kernels."""
    if kind != "muon":
        return {kind: paper_optimiser(model, kind)}
    hidden: list[torch.Tensor] = [
        layer.weight
        for layer in model.modules()
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)
        and layer.bias is None
        and min(layer.weight.shape[:2]) >= 8
    ]
    taken = set(hidden)
    rest = [p for p in model.parameters() if p.requires_grad and p not in taken]
    adam = torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0.0, fused=True)
    return {"muon": ConvolutionMuon(hidden), "adam": adam}
