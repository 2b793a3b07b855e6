"""The training loss, over the pixels whose label is known."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from defnet_deploy.training.recipe import Loss


def segmentation_loss(answers: Sequence[Tensor], targets: Tensor, weights: Loss) -> Tensor:
    """The mean over a network's answers.

    `targets` holds 8-bit planes: the wanted outputs, how far each is known, and for vessels the centre lines.
    """
    planes = (targets.contiguous() / 255).split(answers[0].shape[1], dim=1)
    return torch.stack([_loss(logits, weights, *planes) for logits in answers]).mean()


def _loss(logits: Tensor, weights: Loss, wanted: Tensor, known: Tensor, *centre_lines: Tensor) -> Tensor:
    logits = logits.float()
    loss: Tensor = F.binary_cross_entropy_with_logits(logits, wanted, known, reduction="sum") / (known.sum() + 1)
    probability = logits.sigmoid() * known
    if weights.dice:
        overlap = 2 * (probability * wanted).sum() + 1
        loss = loss + weights.dice * (1 - overlap / (probability.sum() + (wanted * known).sum() + 1))
    if weights.skeleton:
        recall = ((probability * centre_lines[0]).sum() + 1) / ((centre_lines[0] * known).sum() + 1)
        loss = loss + weights.skeleton * (1 - recall)
    return loss
