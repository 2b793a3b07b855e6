"""Fits the grade's network to examples."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from defnet_deploy.grading.features import ABSOLUTE, INSIDE, MASK, PLANES, SIGNED
from defnet_deploy.training.grade.copies import Example
from defnet_deploy.training.grade.network import Grader, Logits
from defnet_deploy.training.grade.recipe import GradeRecipe
from defnet_deploy.training.learner import learning_rate, optimisers_for

logger = logging.getLogger(__name__)

_SORTING_POINT = 0.25  # of the schedule
_REPORTS = 8


class Examples(NamedTuple):
    """`Example`s stacked, each with the number of the photo that it was made from."""

    features: Tensor
    errors: Tensor
    damage: Tensor
    picture: Tensor
    photo: Tensor

    @classmethod
    def of(cls, photos: Iterable[list[Example]]) -> "Examples":
        rows = [(*example, number) for number, examples in enumerate(photos) for example in examples]
        return cls(*(torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True)))

    def at(self, places: Tensor) -> "Examples":
        return Examples(*(each[places] for each in self))


def fit(examples: Examples, is_held_out: Tensor, recipe: GradeRecipe) -> tuple[Grader, Tensor, float]:
    """Returns the network, the photos that were too unclear to learn from, and the final validation loss.

    A photo that was already damaged would teach that such damage is harmless. Part of the way through, the network
    knows enough to find those, and they are left out from then on.
    """
    torch.manual_seed(recipe.seed)
    network, schedule = Grader().to(memory_format=torch.channels_last), recipe.schedule  # type: ignore[call-overload]
    optimisers, unclear, score = optimisers_for(network, schedule), torch.zeros(0, dtype=torch.long), 0.0
    training, validation = ((is_held_out == role).nonzero().ravel() for role in (False, True))
    for step in range(schedule.steps):
        if step == int(_SORTING_POINT * schedule.steps):
            unclear = _least_clear(network, examples, recipe.unclear_share)
            training, validation = (each[~torch.isin(examples.photo[each], unclear)] for each in (training, validation))
        batch = _turned(examples.at(training[torch.randint(len(training), (schedule.batch_size,))]))
        network.train().zero_grad()
        _loss(network, batch).backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate(schedule, step / schedule.steps)
            optimiser.step()
        if (schedule.steps - 1 - step) % max(1, schedule.steps // _REPORTS) == 0:
            with torch.no_grad():
                score = float(np.mean([_loss(network.eval(), examples.at(each)) for each in validation.split(64)]))
            logger.info("Step %d: validation loss %.4f", step + 1, score)
    return network.eval(), unclear, score


@torch.no_grad()
def _least_clear(network: Grader, examples: Examples, share: float) -> Tensor:
    undamaged = (~examples.damage.any(dim=1) & (examples.picture == 0)).nonzero().ravel()
    errors = []
    for features in examples.features[undamaged].split(64):
        logits = network.eval().logits(features.float())
        errors.append(_mean(logits.lost.exp() + logits.gained.exp() + logits.widening.abs(), _inside(features)))
    photos, owners = examples.photo[undamaged].unique(return_inverse=True)
    means = owners.bincount(torch.cat(errors).log()) / owners.bincount()
    worst: Tensor = photos[means.topk(int(share * len(photos))).indices]
    return worst


def _turned(batch: Examples) -> Examples:
    """Mirrored, transposed or both. The planes that have a direction change places."""
    features, errors = batch.features, batch.errors
    # Of the filters, the second and third are diagonal, and the fourth and fifth lie across and down.
    for is_transposed, pair in ((False, [1, 2]), (True, [3, 4]), (False, [1, 2])):
        if torch.rand(()) < 0.5:
            order, parts = torch.arange(PLANES), torch.arange(PLANES)[MASK].view(4, 4)
            order[MASK] = (parts.T if is_transposed else parts.flip(1)).ravel()
            for start in (SIGNED.start, ABSOLUTE.start):
                order[[start + each for each in pair]] = start + torch.tensor(pair[::-1])
            features, errors = (each.mT if is_transposed else each.flip(3) for each in (features[:, order], errors))
    return batch._replace(features=features, errors=errors)


def _inside(features: Tensor) -> Tensor:
    return F.avg_pool2d(features[:, INSIDE].float() / 255, 2)[:, 0]


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """For each example."""
    return (values * weights).sum(dim=(1, 2)) / (weights.sum(dim=(1, 2)) + 1e-3)


def _loss(network: Grader, batch: Examples) -> Tensor:
    logits: Logits = network.logits(batch.features.float().contiguous(memory_format=torch.channels_last))
    lost, gained, trunks, hidden, widening, known = batch.errors.unbind(dim=1)
    inside = _inside(batch.features)

    loss = 0.5 * _mean(F.binary_cross_entropy_with_logits(logits.hidden, hidden.clamp(0, 1), reduction="none"), inside)
    # A Poisson loss estimates a mean, and is strictest where that is small, as it is near the grade's limit.
    for estimate, truth in ((logits.lost, lost), (logits.gained, gained), (logits.trunks, trunks)):
        loss += _mean(estimate.exp() - truth * (1 + estimate - (truth + 1e-6).log()), inside)
        loss += 8 * ((_mean(estimate.exp(), inside) + 0.01).sqrt() - (_mean(truth, inside) + 0.01).sqrt()) ** 2
    loss += 4 * _mean(F.smooth_l1_loss(logits.widening, widening, reduction="none", beta=0.1), known)
    loss += 20 * (_mean(logits.widening, known) - _mean(widening, known)) ** 2
    # Where there is an error, any of the damage that was done may be its cause.
    done = (logits.damage.log_softmax(dim=1) - 30 * ~batch.damage[..., None, None]).logsumexp(dim=1)
    harm = (lost + gained + widening.abs()).clamp(max=1) * inside
    loss += 0.1 * _mean(-done, harm) * (10 * _mean(harm, inside)).clamp(max=1)
    return (loss * (batch.picture == 0)).mean() + 0.3 * F.cross_entropy(logits.picture, batch.picture)
