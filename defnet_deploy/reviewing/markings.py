"""What a grader has marked on a photo's vessels. The corrected masks are a function of this and of the masks before it.

So a vessel keeps its number and its pixels whatever it touches, and taking a mark back restores every pixel.
"""

from typing import Literal, TypeAlias

import msgspec

from defnet_deploy.results.corrections import Corrections

Verdict: TypeAlias = Literal["artery", "vein", "none"]


class AddedVessel(msgspec.Struct, frozen=True, array_like=True):
    """One that the mask lacked. Lengths are in the field's pixels."""

    line: tuple[tuple[float, float], ...]
    width: float


class Markings(msgspec.Struct, frozen=True, omit_defaults=True):
    base: tuple[str | None, str | None, str | None, str | None]
    """The drawings of the mask, the arteries, the veins and the disc before the first mark."""
    vessels_digest: str = ""
    """That of the vessels which were traced in those, so that their numbers are never applied to others."""
    verdicts: dict[int, Verdict] = {}
    """By number. The added vessels follow the traced ones."""
    added: tuple[AddedVessel, ...] = ()
    erased: tuple[tuple[int, int], ...] = ()
    """A pixel of the field in each erased speck."""
    gives: tuple[str | None, str | None, str | None] = (None, None, None)
    """The drawings that it resulted in. It holds only while they are in force."""

    @classmethod
    def none_on(cls, made: Corrections) -> "Markings":
        return cls((made.mask, made.arteries, made.veins, made.disc))

    @classmethod
    def of(cls, made: Corrections) -> "Markings":
        stored = msgspec.json.decode(made.markings, type=cls) if made.markings else None
        return stored if stored and stored.gives == (made.mask, made.arteries, made.veins) else cls.none_on(made)

    @property
    def is_empty(self) -> bool:
        return not (self.verdicts or self.erased)
