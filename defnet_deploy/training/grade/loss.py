"""The loss of the grade's network."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from defnet_deploy.grading.features import INSIDE
from defnet_deploy.grading.reasons import BLURRED, DAMAGE, HAZY, TOO_DARK
from defnet_deploy.training.grade.examples import Examples
from defnet_deploy.training.grade.network import Logits

_REGION = 7  # cells, within which vessels that are lost and gained cancel
_HARMLESS = 0.07  # A clear photo's copy with a smaller error still counts as clear.
_DOUBT = 0.35  # the chance that a doubtful photo is unclear
_FOGGY = torch.tensor([each in (BLURRED, HAZY, TOO_DARK) for each in DAMAGE])


class Clarity(NamedTuple):
    """The recipe's two lists, with an entry for each photo."""

    is_unclear: Tensor
    is_doubtful: Tensor


def grade_loss(logits: Logits, batch: Examples, clarity: Clarity) -> Tensor:
    """An unclear photo is no reference: the differences from it would teach that its own damage is harmless."""
    is_unclear, is_doubtful = (each[batch.photo] for each in clarity)
    inside, is_fundus = F.avg_pool2d(batch.features[:, INSIDE].float() / 255, 2)[:, 0], batch.picture == 0
    lost, gained, *_, widening, _ = batch.errors.unbind(dim=1)
    # An error in one place also upsets shapes and regional values, so it counts for more than one spread evenly.
    change, retina = (F.avg_pool2d(each, _REGION) for each in (gained - lost, inside))
    regional = _mean((change / (retina + 0.05)) ** 2, retina).sqrt()
    error = torch.maximum(batch.columns.abs().amax(dim=1), regional).clamp(max=0.5)

    loss = (_of_maps(logits, batch, inside) + 8 * _root_distance(logits.error.exp(), error)) * ~is_unclear
    # Drawn fog looks like the real kind, so it is no example of a clear photo even where it does little harm.
    is_clear = ~is_unclear & ~is_doubtful & (error < _HARMLESS) & ~(batch.damage & _FOGGY).any(dim=1)
    weights, chances = 0.3 * is_clear + 0.2 * is_doubtful + 0.6 * is_unclear, is_unclear + _DOUBT * is_doubtful
    loss += F.binary_cross_entropy_with_logits(logits.unclear, chances, weights, reduction="none")

    # Where there is an error, any of the damage that was done may be its cause.
    causes = batch.damage | (is_unclear[:, None] & _FOGGY)
    done = (logits.damage.log_softmax(dim=1) - 30 * ~causes[..., None, None]).logsumexp(dim=1)
    harm = (lost + gained + widening.abs() + 0.1 * is_unclear[:, None, None]).clamp(max=1) * inside
    loss += 0.1 * _mean(-done, harm) * (10 * _mean(harm, inside)).clamp(max=1)
    return (loss * is_fundus).mean() + 0.3 * F.cross_entropy(logits.picture, batch.picture)


def _of_maps(logits: Logits, batch: Examples, inside: Tensor) -> Tensor:
    *shares, hidden, widening, known = batch.errors.unbind(dim=1)
    loss = 0.5 * _mean(F.binary_cross_entropy_with_logits(logits.hidden, hidden.clamp(0, 1), reduction="none"), inside)
    # A Poisson loss estimates a mean, and is strictest where that is small, as it is near the grade's limit.
    for estimate, truth, weight in zip(logits, shares, (1, 1, 0.5, 1), strict=False):
        by_cell = _mean(estimate.exp() - truth * (1 + estimate - (truth + 1e-6).log()), inside)
        loss += weight * (by_cell + 4 * _root_distance(_mean(estimate.exp(), inside), _mean(truth, inside)))
    loss += 4 * _mean(F.smooth_l1_loss(logits.widening, widening, reduction="none", beta=0.1), known)
    return loss + 20 * (_mean(logits.widening, known) - _mean(widening, known)) ** 2


def _root_distance(estimate: Tensor, truth: Tensor) -> Tensor:
    return ((estimate + 0.01).sqrt() - (truth + 0.01).sqrt()) ** 2


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """For each example."""
    return (values * weights).sum(dim=(1, 2)) / (weights.sum(dim=(1, 2)) + 1e-3)
