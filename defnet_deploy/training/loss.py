"""The training loss, over the field of view only."""

from torch import Tensor
from torch.nn import functional as F

from defnet_deploy.training.recipe import Loss


def vessel_loss(logits: Tensor, targets: Tensor, weights: Loss) -> Tensor:
    """`targets` holds vessels, field of view and centre lines as 8-bit planes."""
    vessels, fov, centre_lines = (targets.contiguous() / 255).unbind(dim=1)
    logits = logits.float().squeeze(1)
    loss = F.binary_cross_entropy_with_logits(logits, vessels, fov, reduction="sum") / (fov.sum() + 1)
    probability = logits.sigmoid() * fov
    if weights.dice:
        overlap = 2 * (probability * vessels).sum() + 1
        loss = loss + weights.dice * (1 - overlap / (probability.sum() + (vessels * fov).sum() + 1))
    if weights.skeleton:
        recall = ((probability * centre_lines).sum() + 1) / ((centre_lines * fov).sum() + 1)
        loss = loss + weights.skeleton * (1 - recall)
    return loss
