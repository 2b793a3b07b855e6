"""All that people have said of one photo."""

from typing import Literal, NamedTuple, TypeAlias

from defnet_deploy.imaging.decoding.photo import Eye
from defnet_deploy.results.naming import CORRECTABLE, Output

Fovea: TypeAlias = tuple[float, float] | Literal["none"] | None
"""Its place, or that a person sees none in view; None leaves it to the model."""
Grade: TypeAlias = Literal["good", "poor"]
Part: TypeAlias = Literal[
    "mask",
    "arteries",
    "veins",
    "disc",
    "excluded",
    "eye",
    "pixel_size_um",
    "fovea",
    "reviewed",
    "quality",
    "calibre_quality",
    "markings",
]
Changes: TypeAlias = dict[Part, str | float | tuple[float, float] | None]
"""New values for some parts of a photo's corrections. None leaves a part to the models again."""


class Corrections(NamedTuple):
    """The first four are the digests of drawings in corrections/."""

    mask: str | None = None
    arteries: str | None = None
    veins: str | None = None
    disc: str | None = None
    excluded: str | None = None
    eye: Eye | None = None
    pixel_size_um: float | None = None
    fovea: Fovea = None
    reviewed: str | None = None
    """What was reviewed, as `Row.review_mark` names it."""
    quality: Grade | None = None
    calibre_quality: Grade | None = None
    markings: str | None = None
    """The review's own account of how it came to the drawings."""

    @property
    def fovea_place(self) -> tuple[float, float] | None:
        return None if self.fovea == "none" else self.fovea

    def changed(self, changes: Changes) -> "Corrections":
        return self._replace(**changes)  # type: ignore[arg-type]

    @property
    def drawings(self) -> dict[Output, str]:
        return {output: digest for output, digest in zip(CORRECTABLE, self, strict=False) if digest}  # type: ignore[misc]

    def differences(self, changes: Changes) -> Changes:
        """Those of the changes that would change something."""
        return {part: value for part, value in changes.items() if value != getattr(self, part)}


NO_CORRECTIONS = Corrections()
