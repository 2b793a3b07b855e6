"""What a grader can ask for."""

from typing import Annotated, TypeAlias

import msgspec

from defnet_deploy.imaging.decoding.photo import Eye
from defnet_deploy.reviewing.vessels import Verdict

_Pixels: TypeAlias = Annotated[float, msgspec.Meta(ge=-1e5, le=1e5)]


class _Edit(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="action"):
    version: str
    """It names the view on which the edit was made."""


class Classify(_Edit, frozen=True, tag="classify"):
    vessel: Annotated[int, msgspec.Meta(ge=0)]
    verdict: Verdict
    with_branches: bool = False


class PlaceDisc(_Edit, frozen=True, tag="disc"):
    circle: tuple[_Pixels, _Pixels, Annotated[float, msgspec.Meta(gt=0, le=1e5)]] | None
    """It holds x, y and the radius. None says that there is no disc in view."""


class PlaceFovea(_Edit, frozen=True, tag="fovea"):
    x: _Pixels
    y: _Pixels


class SetEye(_Edit, frozen=True, tag="eye"):
    eye: Eye | None


class Exclude(_Edit, frozen=True, tag="exclude"):
    reason: Annotated[str, msgspec.Meta(max_length=200)]
    """An empty one takes the photo in again."""


class Accept(_Edit, frozen=True, tag="accept"):
    pass


class Revert(_Edit, frozen=True, tag="revert"):
    """It goes back to the model's result."""


class Undo(_Edit, frozen=True, tag="undo"):
    pass


Correction: TypeAlias = Classify | PlaceDisc | PlaceFovea | SetEye
Edit: TypeAlias = Correction | Exclude | Accept | Revert | Undo
