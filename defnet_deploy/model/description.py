"""The content of model.json, and of each graph's metadata."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import write_atomically
from defnet_deploy.model.kinds import KINDS, VESSELS, Kind
from defnet_deploy.settings import Architecture, Preprocessing, Settings, read_versioned

FORMAT = 4
"""Earlier formats lack some settings, whose defaults are how they behave."""
DESCRIPTION_FILE = "model.json"
USABLE_F1 = 0.5
"""Below this validation F1, training has failed."""

Channels = Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class Provenance(Settings, frozen=True, omit_defaults=True):
    validation_f1: float
    training_photos: dict[str, int]
    validation_photos: dict[str, int]
    steps: int
    minutes: float
    device: str
    versions: dict[str, str]
    recipe: dict[str, Any]
    bundled_f1: float | None = None
    """The bundled vessel model's F1 on the same validation photos. Anatomy models and formats below 4 have none."""


class Description(Settings, frozen=True, omit_defaults=True):
    format: int
    architecture: Architecture
    preprocessing: Preprocessing
    threshold: Annotated[float, msgspec.Meta(gt=0, lt=1)]
    weights_sha256: str
    provenance: Provenance
    inputs: Channels = VESSELS.inputs
    """The names of the network's input channels, in order."""
    outputs: Channels = VESSELS.outputs

    @property
    def kind(self) -> Kind:
        for kind in KINDS.values():
            if (kind.inputs_with(self.preprocessing), kind.outputs) == (self.inputs, self.outputs):
                return kind
        channels = f"{', '.join(self.inputs)} to {', '.join(self.outputs)}"
        raise DefnetError(f"this release has no use for a model that maps {channels}; upgrade defnet")

    def shareable(self) -> "Description":
        """Earlier releases recorded the recipe whole."""
        provenance = msgspec.structs.replace(self.provenance, recipe=without_photo_names(self.provenance.recipe))
        return msgspec.structs.replace(self, provenance=provenance)

    def save(self, folder: Path) -> None:
        write_atomically(folder / DESCRIPTION_FILE, msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def without_photo_names(recipe: dict[str, Any]) -> dict[str, Any]:
    """Models get shared, and a photo's name is often a patient's number."""
    if not (data := recipe.get("data", {})).get("validation_photos"):
        return recipe
    return recipe | {"data": {key: value for key, value in data.items() if key != "validation_photos"}}


def parse_description(content: bytes, name: str) -> Description:
    return read_versioned(content, Description, FORMAT, name)
