"""SOAP (Vyas et al., 2024): AdamW in the eigenbases of each kernel's gradient covariances.

Neighbouring pixels make a kernel's inputs strongly correlated, which Adam's weight-by-weight scaling cannot undo.
"""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from defnet_deploy.network.replay import Replayed, side_by_side

_MOMENTUM = 0.9
_DECAY = 0.99
_REFRESH_STEPS = 32
# A basis costs its side cubed, so a wide network's longest axes go without one.
_MAX_SIDE = 1024
_AXES = ("rows", "columns")

State = dict[str, Tensor]


class Soap(torch.optim.Optimizer):
    """For convolution kernels, each seen as a matrix of outputs by inputs."""

    def __init__(self, kernels: Iterable[Tensor], weight_decay: float) -> None:
        self._kernels = list(kernels)
        super().__init__(self._kernels, {"lr": 0.0, "weight_decay": weight_decay})
        device = self._kernels[0].device
        # A replay sees no new Python number, so those that change from step to step are tensors.
        self._rate, self._shrinking, self._unbiasing = torch.zeros(3, device=device)
        self._observe, self._move = (
            Replayed(partial(side_by_side, work, self._kernels), device) for work in (self._observe_one, self._move_one)
        )

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for kernel in self._kernels:
            state = self.state[kernel] = self.state[kernel] or _fresh_state(_gradient(kernel))
            state["step"] += 1
        step, (group,) = int(state["step"]), self.param_groups
        self._rate.fill_(group["lr"])
        self._shrinking.fill_(1 - group["lr"] * group["weight_decay"])
        self._unbiasing.fill_((1 - _DECAY**step) ** 0.5 / (1 - _MOMENTUM**step))

        self._observe()
        # The bases settle over the first few steps, and drift slowly afterwards.
        if step % _REFRESH_STEPS == 0 or step.bit_count() == 1:
            side_by_side(self._refresh_one, self._kernels)
        self._move()

    def _observe_one(self, kernel: Tensor) -> None:
        gradient = _gradient(kernel)
        for axis, lines in zip(_AXES, (gradient, gradient.T), strict=True):
            if (covariance := self.state[kernel].get(f"{axis}_covariance")) is not None:
                covariance.addmm_(lines, lines.T, beta=_DECAY)

    def _refresh_one(self, kernel: Tensor) -> None:
        state = self.state[kernel]
        for axis, square in zip(_AXES, (state["square"], state["square"].T), strict=True):
            if f"{axis}_basis" in state:
                _refresh(state[f"{axis}_basis"], state[f"{axis}_covariance"], square)

    def _move_one(self, kernel: Tensor) -> None:
        direction = _direction(_gradient(kernel), self.state[kernel], self._unbiasing)
        kernel.mul_(self._shrinking).addcmul_(direction.view(kernel.shape), self._rate, value=-1)


def _gradient(kernel: Tensor) -> Tensor:
    assert kernel.grad is not None
    return kernel.grad.flatten(1)


def _fresh_state(gradient: Tensor) -> State:
    state = {"step": torch.tensor(0.0), "mean": torch.zeros_like(gradient), "square": torch.zeros_like(gradient)}
    for axis, side in zip(_AXES, gradient.shape, strict=True):
        if side <= _MAX_SIDE:
            state[f"{axis}_covariance"] = gradient.new_zeros(side, side)
            state[f"{axis}_basis"] = torch.eye(side, device=gradient.device)
    return state


def _direction(gradient: Tensor, state: State, unbiasing: Tensor) -> Tensor:
    rows, columns = (state.get(f"{axis}_basis") for axis in _AXES)
    mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM)
    square = state["square"].lerp_(_rotated(gradient, rows, columns).square(), 1 - _DECAY)
    scaled = _rotated(mean, rows, columns) / (square.sqrt() + 1e-9)
    # The carried variances ignore correlations, so just after a refresh they can still be too small.
    return _rotated(scaled.mul_(unbiasing).clamp_(-1, 1), rows, columns, back=True)


def _refresh(basis: Tensor, covariance: Tensor, square: Tensor) -> None:
    """One step of subspace iteration, strongest direction first."""
    image = covariance @ basis
    order = (basis * image).sum(dim=0).argsort(descending=True, stable=True)
    fresh = torch.linalg.qr(image[:, order]).Q
    # Variances turn with the basis. Merely reordered, a strong direction's mean could meet a variance of nearly zero.
    square.copy_((fresh.T @ basis).square() @ square)
    basis.copy_(fresh)


def _rotated(matrix: Tensor, rows: Tensor | None, columns: Tensor | None, *, back: bool = False) -> Tensor:
    if rows is not None:
        matrix = (rows if back else rows.T) @ matrix
    if columns is not None:
        matrix = matrix @ (columns.T if back else columns)
    return matrix
