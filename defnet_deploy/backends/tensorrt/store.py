"""Which engines may be loaded. An engine is executable code, so finding a file is no reason to load it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import platformdirs

from defnet_deploy.backends.tensorrt.sharing import UntrustedError, require_trusted, shared_folder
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


def engine_key(origin: Origin, shapes: Shapes) -> str:
    return sha256(msgspec.json.encode((origin, shapes)))[:16]


def _folder(*, shared: bool) -> Path:
    return shared_folder() if shared else platformdirs.user_state_path("defnet") / "engines"


def save_engine(path: Path, content: bytes, origin: Origin, shapes: Shapes, *, shared: bool) -> None:
    write_atomically(path, content)
    receipt, folder = Receipt(origin, shapes, str(path.resolve()), sha256(content)), _folder(shared=shared)
    folder.mkdir(mode=0o755 if shared else 0o700, parents=True, exist_ok=True)
    write_atomically(folder / f"{sha256(receipt.path.encode())[:16]}.json", msgspec.json.encode(receipt))


def has_receipt(path: Path, *, shared: bool) -> bool:
    search = Search()
    return any(Path(each.path) == path.resolve() and search.read(each) for each in search.receipts(shared=shared))


class Search:
    """Passes over what is gone or damaged, and notes the obstacles that a user or an administrator can remove."""

    def __init__(self) -> None:
        self.obstacles: list[str] = []
        self.altered: list[str] = []
        """The engines that no longer match their receipts."""

    def engines(self, origins: Sequence[Origin], tile_side: int) -> list[bytes]:
        """The intact engines that take such tiles, starting with the one tuned for the nearest size."""

        def rank(receipt: Receipt) -> tuple[int, ...]:
            return abs(receipt.shapes.side - tile_side), -receipt.shapes.max_batch, origins.index(receipt.origin)

        receipts = *self.receipts(shared=False), *self.receipts(shared=True)
        matching = [each for each in receipts if each.origin in origins]
        fitting = [each for each in matching if each.shapes.max_side >= tile_side]
        if matching and not fitting:
            longest = max(each.shapes.max_side for each in matching)
            self.obstacles.append(f"it takes tiles up to {longest} pixels, as with --tile {longest}")
        return list(filter(None, map(self.read, sorted(fitting, key=rank))))

    def receipts(self, *, shared: bool) -> Iterator[Receipt]:
        with self._passing_over():
            for path in sorted(each for each in _folder(shared=shared).iterdir() if each.suffix == ".json"):
                with self._passing_over():
                    if shared:
                        require_trusted(path)
                    yield msgspec.json.decode(path.read_bytes(), type=Receipt)

    def read(self, receipt: Receipt) -> bytes | None:
        """The very bytes that were hashed, so it does not matter who can write where the engine lies."""
        with self._passing_over():
            if sha256(content := Path(receipt.path).read_bytes()) == receipt.engine_sha256:
                return content
            self.altered.append(receipt.path)
        return None

    @contextmanager
    def _passing_over(self) -> Iterator[None]:
        try:
            yield
        except UntrustedError as error:
            self.obstacles.append(f"a shared receipt does not count, since {error}")
        except PermissionError as error:
            self.obstacles.append(f"you have no permission to read {error.filename}")
        except (OSError, msgspec.DecodeError):
            pass
