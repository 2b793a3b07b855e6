"""DEF-Net (Li et al., 2022): two encoders, multi-scale fusion and a decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from defnet_deploy.network.blocks import PlainBlock, RCBlock, RRCBlock
from defnet_deploy.network.contrast import LocalContrast
from defnet_deploy.network.fusion import Fusion, upsample
from defnet_deploy.network.refinement import Refinement
from defnet_deploy.settings import Architecture, Encoder

INPUT_STEP = 1 / 64
"""What one grey level is worth inside the network."""


def _block(kind: Encoder, inputs: int, outputs: int, units: int, recurrence: int) -> nn.Module:
    if kind == "rrc":
        return RRCBlock(inputs, outputs, units, recurrence)
    return RCBlock(inputs, outputs, units) if kind == "rc" else PlainBlock(inputs, outputs, units)


class EncoderPath(nn.Module):
    """One block per level, with max-pooling between them."""

    def __init__(self, kind: Encoder, architecture: Architecture, inputs: int) -> None:
        super().__init__()
        widths = (inputs, *architecture.channels[:-1])
        shapes = zip(widths, architecture.channels, architecture.units, strict=True)
        self.blocks = nn.ModuleList(_block(kind, *shape, architecture.recurrence) for shape in shapes)

    def forward(self, x: Tensor) -> list[Tensor]:
        features: list[Tensor] = []
        for block in self.blocks:
            features.append(block(F.max_pool2d(features[-1], 2) if features else x))
        return features


class Cells(nn.Module):
    """Centres and scales pixels, and turns each cell's pixels into channels."""

    def __init__(self, cell: int, inputs: int) -> None:
        super().__init__()
        self.cell, self.channels = cell, inputs * cell**2
        self.gather = nn.Buffer(INPUT_STEP * torch.eye(self.channels).view(-1, inputs, cell, cell), persistent=False)
        self.centre = nn.Buffer(torch.full((self.channels,), -2.0), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            # The same numbers as a convolution, which ONNX Runtime does in a tenth of a transposition's time.
            return F.conv2d(pixels, self.gather, self.centre, stride=self.cell)
        return F.pixel_unshuffle(pixels * INPUT_STEP - 2, self.cell).to(memory_format=torch.channels_last)


class DEFNet(nn.Module):
    """Maps pixels (N, inputs, H, W, from 0 to 255) to logits (N, outputs, H, W).

    If `is_colour`, the inputs are a photo's plain red, green and blue, which it enhances itself.
    """

    def __init__(self, architecture: Architecture, inputs: int = 1, outputs: int = 1, is_colour: bool = False) -> None:
        super().__init__()
        channels, encoders = architecture.channels, architecture.encoders
        self.cell, self.outputs = architecture.cell, outputs
        self.cells = LocalContrast(self.cell) if is_colour else Cells(self.cell, inputs)
        self.encoders = nn.ModuleList(EncoderPath(kind, architecture, self.cells.channels) for kind in encoders)
        window = architecture.fusion_window // architecture.alignment
        self.fusion = Fusion(channels, window) if architecture.fusion else None
        # A single-encoder ablation is built of its own block throughout.
        kind = encoders[0] if len(encoders) == 1 else "rc"
        units = architecture.decoder_units or architecture.units
        self.adds = architecture.merge == "add"
        self.decoder, self.narrowings = nn.ModuleList(), nn.ModuleList()
        for level in reversed(range(len(channels) - 1)):
            width, below = channels[level : level + 2]
            merged = width if self.adds else width + below
            self.decoder.append(_block(kind, merged, width, units[level], architecture.recurrence))
            self.narrowings.append(nn.Conv2d(below, width, 1) if self.adds else nn.Identity())
        self.head = nn.Conv2d(channels[0], outputs * self.cell**2, 1)
        self.refinements = nn.ModuleList(
            Refinement(channels, self.head.out_channels) for _ in range(architecture.refinements)
        )

    def forward(self, pixels: Tensor) -> Tensor:
        return self._pixels(self._answers_in_cells(pixels)[-1])

    def answers(self, pixels: Tensor) -> list[Tensor]:
        """The logits before each refinement, and the final ones. Training holds all of them to the label."""
        return [self._pixels(logits) for logits in self._answers_in_cells(pixels)]

    def _answers_in_cells(self, pixels: Tensor) -> list[Tensor]:
        x = self.cells(pixels)
        paths = [encoder(x) for encoder in self.encoders]
        features = [sum(others, first) for first, *others in zip(*paths, strict=True)]
        skips = self.fusion(features) if self.fusion else features[:-1]
        x = features[-1]
        for block, narrow, skip in zip(self.decoder, self.narrowings, reversed(skips), strict=True):
            below = upsample(narrow(x))
            x = block(skip + below if self.adds else torch.cat([skip, below], dim=1))

        answers: list[Tensor] = [self.head(x)]
        for refinement in self.refinements:
            x, logits = refinement(x, answers[-1])
            answers.append(logits)
        return answers

    def _pixels(self, logits: Tensor) -> Tensor:
        return F.pixel_shuffle(logits, self.cell) if self.cell > 1 else logits
