"""The first layer of a network that takes plain colours: each pixel's contrast against the retina around it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from defnet_deploy.network.fusion import sliding_mean, upsample

_FINE, _COARSE = 4, 8  # pixels to a position of the two grids on which the surroundings are read
_BACKGROUND_REACH, _SPREAD_REACH = 2, 7  # coarse positions
_BLACK = 12  # levels, which damp the noise of a dark colour
_LARGEST_COUNTED, _LEAST_SPREAD = 0.15, 0.01  # The disc must not dim its vessels, nor noise be raised to theirs.
_SPREADS_TO_SATURATE = 6


class LocalContrast(nn.Module):
    """Maps RGB pixels (N, 3, H, W), black outside the retina, to cells of contrasts between -1 and 1.

    A contrast is relative to its colour's background, and in units of the green contrasts nearby. So exposure, tint and
    haze drop out, while the colours keep their ratios. A cell holds all its green pixels, and red and blue at half the
    resolution, which is all that a JPEG keeps of them. Nothing here is learnt.
    """

    def __init__(self, cell: int) -> None:
        super().__init__()
        self.cell = cell
        kernels = [_averaging(colour, side, cell) for colour, side in enumerate((min(cell, 2), 1, min(cell, 2)))]
        colours = torch.eye(3).repeat_interleave(torch.tensor([len(each) for each in kernels]), dim=0)
        self.channels = len(colours)
        self.gather = nn.Buffer(torch.cat(kernels), persistent=False)
        self.to_cells = nn.Buffer(colours[..., None, None], persistent=False)
        means = (colours / colours.sum(dim=0)).T[..., None, None] * (cell / _FINE) ** 2
        self.to_colours = nn.Buffer(means.repeat(1, 1, _FINE // cell, _FINE // cell), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        # Contrasts are small differences of large numbers, so they need FP32 whatever the rest runs in.
        exact = torch.promote_types(pixels.dtype, torch.float32)
        with torch.autocast(pixels.device.type, enabled=False):
            cells = F.conv2d(pixels, self.gather, stride=self.cell).to(exact)
            background, gain = _surroundings(F.conv2d(cells, self.to_colours.to(exact), stride=_FINE // self.cell))
            scale, offset = (
                upsample(F.conv2d(each, self.to_cells.to(exact)), _COARSE // self.cell)
                for each in (gain, -gain * background)
            )
            return torch.tanh(cells * scale + offset).to(pixels.dtype)


def _averaging(colour: int, side: int, cell: int) -> Tensor:
    """Kernels that each take the mean of one square of that side from a cell."""
    count = cell // side
    squares = torch.kron(torch.eye(count**2).view(-1, 1, count, count), torch.full((1, 1, side, side), 1 / side**2))
    return squares * torch.eye(3)[colour].view(1, 3, 1, 1)


def _surroundings(colours: Tensor) -> tuple[Tensor, Tensor]:
    """From the colours on the fine grid to their background and the gain of their contrasts, on the coarse one."""
    green, ratio = colours[:, 1:2], _COARSE // _FINE
    inside = -F.max_pool2d(-green.clamp(max=1), 3, stride=1, padding=1)  # Squares that the rim cuts are too dark.
    known = F.avg_pool2d(inside, ratio)

    def mean_inside(values: Tensor, reach: int) -> Tensor:
        return sliding_mean(F.avg_pool2d(values * inside, ratio), reach) / (sliding_mean(known, reach) + 1e-4)

    background = mean_inside(colours, _BACKGROUND_REACH)
    behind = upsample(background[:, 1:2], ratio)
    spread = mean_inside(((green - behind).abs() / (behind + _BLACK)).clamp(max=_LARGEST_COUNTED), _SPREAD_REACH)
    return background, 1 / ((background + _BLACK) * ((spread + _LEAST_SPREAD) * _SPREADS_TO_SATURATE))
