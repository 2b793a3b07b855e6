"""What a model can be for. Its input and output channels say which it is."""

from typing import Literal, NamedTuple, TypeAlias

from defnet_deploy.settings import Preprocessing

KindName: TypeAlias = Literal["vessels", "arteries", "landmarks"]


class Kind(NamedTuple):
    name: KindName
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    marks_spots: bool = False
    """Such masks are so small that a few pixels decide them. So two views are averaged, and masks compared pooled."""

    def inputs_with(self, preprocessing: Preprocessing) -> tuple[str, ...]:
        return ("red", "green", "blue") if preprocessing.is_colour else self.inputs


VESSELS = Kind("vessels", ("enhanced",), ("vessels",))
ARTERIES = Kind("arteries", ("vessels", "red contrast", "green contrast", "blue contrast"), ("arteries", "veins"))
LANDMARKS = Kind(
    "landmarks", ("vessels", "red shade", "green shade", "blue shade"), ("disc", "fovea"), marks_spots=True
)
KINDS = {kind.name: kind for kind in (VESSELS, ARTERIES, LANDMARKS)}
