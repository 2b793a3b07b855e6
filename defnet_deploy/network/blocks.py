"""The paper's convolution blocks. Each can fold its batch norms for deployment."""

from typing import cast

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class ConvUnit(nn.Module):
    """Convolution, batch norm, ReLU."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return cast(Tensor, self.norm(self.conv(x))).relu_()

    def fold(self) -> None:
        self.conv = fuse_conv_bn_eval(self.conv, cast(nn.BatchNorm2d, self.norm))
        self.norm = nn.Identity()


class RecurrentUnit(nn.Module):
    """One kernel applied repeatedly to the input plus its last output, each time with its own batch norm."""

    def __init__(self, channels: int, recurrence: int) -> None:
        super().__init__()
        self.steps = nn.ModuleList(ConvUnit(channels, channels) for _ in range(recurrence))
        first, *others = self.steps
        for step in others:
            step.conv = first.conv

    def forward(self, x: Tensor) -> Tensor:
        first, *others = self.steps
        state: Tensor = first(x)
        for step in others:
            state = step(x + state)
        return state


class PlainBlock(nn.Sequential):
    """U-Net's stack of convolution units."""

    def __init__(self, inputs: int, outputs: int, units: int) -> None:
        super().__init__(*(ConvUnit(outputs if index else inputs, outputs) for index in range(units)))


class RCBlock(nn.Module):
    """Residual convolution block: detail."""

    def __init__(self, inputs: int, outputs: int, units: int) -> None:
        super().__init__()
        self.body = PlainBlock(inputs, outputs, units)
        self.shortcut = nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return cast(Tensor, self.body(x) + self.shortcut(x))


class RRCBlock(nn.Module):
    """Recurrent residual convolution block: context."""

    def __init__(self, inputs: int, outputs: int, units: int, recurrence: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(inputs, outputs, 1)
        self.body = nn.Sequential(*(RecurrentUnit(outputs, recurrence) for _ in range(units)))

    def forward(self, x: Tensor) -> Tensor:
        x = self.project(x)
        return cast(Tensor, x + self.body(x))
