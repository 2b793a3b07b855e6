"""The grade's examples as tensors."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from defnet_deploy.grading.features import ABSOLUTE, MASK, PLANES, SIGNED
from defnet_deploy.training.grade.copies import Example


class Examples(NamedTuple):
    """`Example`s stacked, each with the number of the photo that it was made from."""

    features: Tensor
    errors: Tensor
    columns: Tensor
    damage: Tensor
    picture: Tensor
    photo: Tensor

    @classmethod
    def of(cls, photos: Iterable[list[Example]]) -> "Examples":
        rows = [(*example, number) for number, examples in enumerate(photos) for example in examples]
        return cls(*(torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True)))

    def at(self, places: Tensor) -> "Examples":
        return Examples(*(each[places] for each in self))

    def turned(self) -> "Examples":
        """Mirrored, transposed or both. The planes that have a direction change places."""
        features, errors = self.features, self.errors
        # Of the filters, the second and third are diagonal, and the fourth and fifth lie across and down.
        for is_transposed, pair in ((False, [1, 2]), (True, [3, 4]), (False, [1, 2])):
            if torch.rand(()) < 0.5:
                order, parts = torch.arange(PLANES), torch.arange(PLANES)[MASK].view(4, 4)
                order[MASK] = (parts.T if is_transposed else parts.flip(1)).ravel()
                for start in (SIGNED.start, ABSOLUTE.start):
                    order[[start + each for each in pair]] = start + torch.tensor(pair[::-1])
                features, errors = (each.mT if is_transposed else each.flip(3) for each in (features[:, order], errors))
        return self._replace(features=features, errors=errors)
