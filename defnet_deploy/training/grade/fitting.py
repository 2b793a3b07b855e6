"""Fits the grade's network to examples."""

import logging

import numpy as np
import torch
from torch import Tensor

from defnet_deploy.training.grade.examples import Examples
from defnet_deploy.training.grade.loss import Clarity, grade_loss
from defnet_deploy.training.grade.network import Grader
from defnet_deploy.training.grade.recipe import GradeRecipe
from defnet_deploy.training.learner import learning_rate, optimisers_for

logger = logging.getLogger(__name__)

_REPORTS = 8


def fit(examples: Examples, clarity: Clarity, is_held_out: Tensor, recipe: GradeRecipe) -> tuple[Grader, float]:
    """Returns the network and its final validation loss. `is_held_out` has an entry for each photo."""
    torch.manual_seed(recipe.seed)
    network = Grader(recipe.width).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    schedule, score = recipe.schedule, 0.0
    optimisers = optimisers_for(network, schedule)
    training, validation = ((is_held_out[examples.photo] == role).nonzero().ravel() for role in (False, True))

    def loss_on(batch: Examples) -> Tensor:
        with torch.autocast("cpu", enabled=schedule.bfloat16 and network.training):
            logits = network.logits(batch.features.contiguous(memory_format=torch.channels_last).float())
        return grade_loss(logits, batch, clarity)

    for step in range(schedule.steps):
        network.train().zero_grad()
        loss_on(examples.at(training[torch.randint(len(training), (schedule.batch_size,))]).turned()).backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate(schedule, step / schedule.steps)
            optimiser.step()
        if (schedule.steps - 1 - step) % max(1, schedule.steps // _REPORTS) == 0:
            network.eval()
            with torch.no_grad():
                score = float(np.mean([loss_on(examples.at(each)) for each in validation.split(64)]))
            logger.info("Step %d: validation loss %.4f", step + 1, score)
    return network.eval(), score
