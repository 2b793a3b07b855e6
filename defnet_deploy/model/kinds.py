"""What a model can be for. Its input and output channels say which it is."""

from typing import Literal, NamedTuple, TypeAlias

KindName: TypeAlias = Literal["vessels", "arteries", "landmarks"]


class Kind(NamedTuple):
    name: KindName
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    marks_spots: bool = False
    """Such masks are so small that a few pixels decide them. So two views are averaged, and masks compared pooled."""


VESSELS = Kind("vessels", ("enhanced",), ("vessels",))
ARTERIES = Kind("arteries", ("vessels", "red contrast", "green contrast", "blue contrast"), ("arteries", "veins"))
LANDMARKS = Kind(
    "landmarks", ("vessels", "red shade", "green shade", "blue shade"), ("disc", "fovea"), marks_spots=True
)
KINDS = {kind.name: kind for kind in (VESSELS, ARTERIES, LANDMARKS)}
