"""The training loss, over the pixels whose label is known."""

from torch import Tensor
from torch.nn import functional as F

from defnet_deploy.training.recipe import Loss


def segmentation_loss(logits: Tensor, targets: Tensor, weights: Loss) -> Tensor:
    """`targets` holds 8-bit planes: the wanted outputs, how far each is known, and for vessels the centre lines."""
    wanted, known, *centre_lines = (targets.contiguous() / 255).split(logits.shape[1], dim=1)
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
