"""What a grader can ask for."""

from typing import Annotated, Literal, TypeAlias

import msgspec

from defnet_deploy.imaging.decoding.photo import Eye
from defnet_deploy.results.corrections import Grade
from defnet_deploy.reviewing.markings import Verdict

_Pixels: TypeAlias = Annotated[float, msgspec.Meta(ge=-1e5, le=1e5)]


class _Edit(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="action"):
    version: str
    """It names the view on which the edit was made."""


class Classify(_Edit, frozen=True, tag="classify"):
    """It names the vessel by a place on its line, which stays true whatever was saved in the meantime."""

    x: _Pixels
    y: _Pixels
    verdict: Verdict | Literal["swap"]
    with_branches: bool = False


class Draw(_Edit, frozen=True, tag="draw"):
    """It adds a vessel that runs through these places."""

    points: Annotated[list[tuple[_Pixels, _Pixels]], msgspec.Meta(min_length=1, max_length=50)]
    verdict: Literal["artery", "vein"]


class Erase(_Edit, frozen=True, tag="erase"):
    """It erases a piece of the mask that is no part of a vessel."""

    x: _Pixels
    y: _Pixels


class PlaceDisc(_Edit, frozen=True, tag="disc"):
    circle: tuple[_Pixels, _Pixels, Annotated[float, msgspec.Meta(gt=0, le=1e5)]] | None
    """It holds x, y and the radius. None says that there is no disc in view."""


class PlaceFovea(_Edit, frozen=True, tag="fovea"):
    place: tuple[_Pixels, _Pixels] | None
    """None says that there is no fovea in view."""


class Overrule(_Edit, frozen=True, tag="grade"):
    column: Literal["quality", "calibre_quality"]
    grade: Grade


class SetEye(_Edit, frozen=True, tag="eye"):
    eye: Eye | None


class Exclude(_Edit, frozen=True, tag="exclude"):
    reason: Annotated[str, msgspec.Meta(max_length=200)]
    """An empty one takes the photo in again."""


class Accept(_Edit, frozen=True, tag="accept"):
    saw_photo: bool = True
    """It is false if the page showed a notice in the photo's place."""


class Revert(_Edit, frozen=True, tag="revert"):
    """It goes back to the model's result."""


class Undo(_Edit, frozen=True, tag="undo"):
    pass


class Redo(_Edit, frozen=True, tag="redo"):
    pass


Marking: TypeAlias = Classify | Draw | Erase
Correction: TypeAlias = Marking | PlaceDisc | PlaceFovea | SetEye | Overrule
Edit: TypeAlias = Correction | Exclude | Accept | Revert | Undo | Redo
