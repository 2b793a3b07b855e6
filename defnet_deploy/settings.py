"""The settings that travel with a model's weights, and the strict reading of settings files."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

from defnet_deploy.errors import DefnetError, FormatError, NewerFormatError

SIDE_STEP = 32
"""Tile sides are multiples of this: it suits every network's pooling, and keeps the shapes few."""
MIN_TILE, MAX_TILE = 64, 4096

Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Encoder = Literal["plain", "rc", "rrc"]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Immutable and typed; a wrong key is an error."""


class Architecture(Settings, frozen=True):
    """DEF-Net or one of its ablations. The defaults are the compact network."""

    channels: Annotated[tuple[Count, ...], Meta(min_length=2, max_length=5)] = (16, 16, 32, 32)
    units: tuple[Count, ...] = (2, 2, 2, 2)
    """Convolution units per block, level by level."""
    recurrence: Count = 2
    """Applications of each recurrent kernel."""
    encoders: Annotated[tuple[Encoder, ...], Meta(min_length=1)] = ("rc", "rrc")
    fusion: bool = True
    fusion_window: Count = 96
    """Pixels across which the fusion blocks pool outside training."""
    cell: Literal[1, 2, 4] = 2
    """Each `cell` x `cell` square of pixels enters and leaves the network as channels."""
    merge: Literal["concatenate", "add"] = "concatenate"
    """How the decoder joins a skip connection to the level below. Adding halves the decoder's work."""
    decoder_units: tuple[Count, ...] = ()
    """For each level but the deepest. By default, as in the encoders."""
    refinements: Annotated[int, Meta(ge=0, le=8)] = 0
    """Lighter networks that follow, each of which sees the answer before it and corrects it."""

    def __post_init__(self) -> None:
        if len(self.units) != len(self.channels):
            raise ValueError("`units` and `channels` need one entry per level each")
        if len(self.decoder_units) not in (0, len(self.channels) - 1):
            raise ValueError("`decoder_units` needs one entry for each level but the deepest")
        if self.alignment > SIDE_STEP:
            raise ValueError("with this `cell`, the network has too many levels")

    @property
    def alignment(self) -> int:
        """Pixels per position of the deepest level; tile sides are multiples of it."""
        return self.cell << (len(self.channels) - 1)


class Preprocessing(Settings, frozen=True):
    """How a photo becomes the network's input, in training and inference alike."""

    diameter: Annotated[int, Meta(ge=256, le=4096)] | Literal["native"] = 768
    channel: Literal["grey", "green", "colour"] = "green"
    """One channel is enhanced as in the paper, by the settings below. Colours enter the network as they are."""
    clahe_clip: Annotated[float, Meta(gt=0)] = 2.0
    clahe_grid: Annotated[int, Meta(ge=1, le=64)] = 8
    gamma: Annotated[float, Meta(gt=0)] = 1.2

    @property
    def scaled_to(self) -> int | None:
        return None if self.diameter == "native" else self.diameter

    @property
    def is_colour(self) -> bool:
        return self.channel == "colour"


class Versioned(msgspec.Struct):
    format: int


S = TypeVar("S", bound=msgspec.Struct)


def read_versioned(content: bytes, kind: type[S], newest: int, name: str) -> S:
    """Decode JSON that states its format. The version is read first, so that a newer file is not called damaged."""
    try:
        text = content.decode("utf-8-sig")
        if (version := msgspec.json.decode(text, type=Versioned).format) > newest:
            raise NewerFormatError(f"{name} has format {version}, newer than this release's {newest}; upgrade defnet")
        return msgspec.json.decode(text, type=kind)
    except UnicodeDecodeError:
        raise FormatError(f"{name} is not UTF-8 text; save it as UTF-8") from None
    except msgspec.DecodeError as error:
        raise FormatError(f"{name} is damaged: {error}") from None


def read_toml(path: Path, kind: type[S], defaults: S | None = None, fixed: tuple[str, ...] = ()) -> S:
    """Keys that the file leaves out come from `defaults`, or else from `kind`. It may not change the `fixed` ones."""
    try:
        given = msgspec.toml.decode(path.read_text(encoding="utf-8-sig"))
        for name, default in (msgspec.json.decode(msgspec.json.encode(defaults)) or {}).items():
            if isinstance(given.setdefault(name, default), dict) and isinstance(default, dict):
                given[name] = default | given[name]
            if name in fixed and given[name] != default:
                raise DefnetError(f"--from takes {', '.join(fixed)} from the model; remove them from {path}")
        return msgspec.convert(given, kind)
    except UnicodeDecodeError:
        raise DefnetError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, msgspec.DecodeError) as error:
        raise DefnetError(f"cannot read {path}: {error}") from None
