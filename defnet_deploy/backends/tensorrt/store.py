"""Which engines this user has built. An engine is executable code, so finding a file is no reason to load it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import platformdirs

from defnet_deploy.files import sha256, write_atomically
from defnet_deploy.model.profile import Shapes


class Origin(msgspec.Struct, frozen=True):
    """What an engine was built from and for. It is also stored inside the engine, as its name."""

    graph_sha256: str
    library: str
    gpu: str

    def __str__(self) -> str:
        return f"defnet graph {self.graph_sha256}, {self.library}, {self.gpu}"


class Receipt(msgspec.Struct, frozen=True):
    origin: Origin
    shapes: Shapes
    path: str
    engine_sha256: str

    def read(self) -> bytes | None:
        """The engine, unless it has gone or changed since it was built."""
        with suppress(OSError):
            if sha256(content := Path(self.path).read_bytes()) == self.engine_sha256:
                return content
        return None


def engine_key(origin: Origin, shapes: Shapes) -> str:
    return sha256(msgspec.json.encode((origin, shapes)))[:16]


def _folder() -> Path:
    return platformdirs.user_state_path("defnet") / "engines"


def save_engine(path: Path, content: bytes, origin: Origin, shapes: Shapes) -> None:
    write_atomically(path, content)
    receipt = Receipt(origin, shapes, str(path.resolve()), sha256(content))
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(_folder() / f"{sha256(receipt.path.encode())[:16]}.json", msgspec.json.encode(receipt))


def receipts(origin: Origin) -> Iterator[Receipt]:
    for path in sorted(_folder().glob("*.json")):
        with suppress(OSError, msgspec.DecodeError):
            if (receipt := msgspec.json.decode(path.read_bytes(), type=Receipt)).origin == origin:
                yield receipt


def find_engines(origins: list[Origin], tile_side: int) -> Iterator[bytes]:
    """The intact engines that take such tiles, starting with the one tuned for the nearest size."""
    fitting = (receipt for origin in origins for receipt in receipts(origin) if receipt.shapes.max_side >= tile_side)
    ranked = sorted(fitting, key=lambda receipt: (abs(receipt.shapes.side - tile_side), -receipt.shapes.max_batch))
    return filter(None, (receipt.read() for receipt in ranked))
