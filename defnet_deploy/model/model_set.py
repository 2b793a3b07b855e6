"""A vessel model, and the anatomy models that build on it."""

import logging
from collections.abc import Iterable
from os import PathLike
from typing import TypeAlias

from defnet_deploy.errors import DefnetError
from defnet_deploy.model.folder import BUNDLED_ANATOMY, Model, describe_model, load_model
from defnet_deploy.model.kinds import KINDS, VESSELS, Kind

logger = logging.getLogger(__name__)

ModelSource: TypeAlias = str | PathLike[str] | Model
ModelSet: TypeAlias = dict[Kind, Model]


def load_model_set(vessels: ModelSource | None, anatomy: Iterable[ModelSource] = ()) -> ModelSet:
    """Each anatomy model takes the place of the bundled one of its kind, which is read only once it runs."""
    anatomy = [anatomy] if isinstance(anatomy, str | PathLike | Model) else anatomy
    first, *others = (each if isinstance(each, Model) else load_model(each) for each in (vessels, *anatomy))
    if (kind := first.description.kind) != VESSELS:
        raise DefnetError(f"{first.name} marks the {' and '.join(kind.outputs)}, not vessels; it is for --anatomy")
    models = {VESSELS: first}
    for model in others:
        if (kind := model.description.kind) == VESSELS:
            raise DefnetError(f"{model.name} marks vessels, not anatomy; it is for --model")
        if kind in models:
            raise DefnetError(
                f"{models[kind].name} and {model.name} both mark the {' and '.join(kind.outputs)}; give one"
            )
        if model.has_failed:
            logger.warning("The training of %s failed, so do not trust its results", model)
        models[kind] = model
    return {kind: models.get(kind) or describe_model(BUNDLED_ANATOMY[name]) for name, kind in KINDS.items()}
