"""Everything that is printed goes through here, so that a file's name is never read as markup or control codes."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from defnet_deploy.errors import DefnetError
from defnet_deploy.text import printable

STANDARD_OUTPUT = "-"
_OUR_RECORDS = ("model.json", "defnet-run.json", "defnet-found.json", "defnet-written.json", "defnet-withdrawn.json")
_FILES_SHOWN = 20

_quiet = threading.Event()


def be_quiet() -> None:
    """From now on, only warnings and errors are printed."""
    _quiet.set()


def say(message: str) -> None:
    if not _quiet.is_set():
        print("\n".join(map(printable, message.split("\n"))), flush=True)


def warn(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def say_files(label: str, files: Sequence[Path | str], most: int = _FILES_SHOWN) -> None:
    """Prints even when quiet, since the user has to look at them."""
    tell = warn if _quiet.is_set() else say
    for path in files[:most]:
        tell(f"{label}: {path}")
    if len(files) > most:
        tell(f"{label}: {len(files) - most:,} more beside those")


def say_set_aside(files: Sequence[Path]) -> None:
    say_files("Set aside rather than replaced", files)


class WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


def table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    if _quiet.is_set():
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table

    if title:
        say(f"\n{title}")
    grid = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in grid.columns:
        column.overflow = "fold"
    for row in rows:
        grid.add_row(*(printable(str(cell)) for cell in row))
    # In a pipe or a log, rows are not wrapped.
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 1000).print(grid)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, str], None]]:
    """Yields a function of the share that is done and a note. Without a terminal, it prints a line a minute."""
    if _quiet.is_set() or not sys.stderr.isatty():
        yield _log_lines(label)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (
        label,
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
    )
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with Progress(*columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False) as progress:
        task = progress.add_task("", total=1)
        yield lambda done, note: progress.update(task, completed=done, description=printable(note))


def _log_lines(label: str) -> Callable[[float, str], None]:
    last = time.monotonic()

    def log(done: float, note: str) -> None:
        nonlocal last
        if time.monotonic() - last >= 60 and not _quiet.is_set():
            last = time.monotonic()
            warn(f"{label} {done:.0%} {note}")

    return log


def expect_json(path: Path | None) -> Path | None:
    """Before any work. `--json a.jpg b.jpg` must not cost a photo."""
    if str(path) == STANDARD_OUTPUT:
        be_quiet()
    elif path and path.is_file() and not path.absolute().is_relative_to("/dev"):
        if path.resolve().name in _OUR_RECORDS:
            raise DefnetError(f"--json would replace {path}, which defnet needs; name another file")
        with path.open("rb") as file:
            if path.suffix.lower() != ".json" and file.read(1) not in (b"", b"{"):
                raise DefnetError(
                    f"--json would replace {path}, which is not JSON; name another file, or put --json last"
                )
    return path


def save_json(path: Path, content: object) -> None:
    import msgspec

    from defnet_deploy.files import write_atomically

    text = msgspec.json.format(msgspec.json.encode(content, enc_hook=float)) + b"\n"
    if str(path) == STANDARD_OUTPUT:
        sys.stdout.buffer.write(text)
    elif path.is_symlink() or (
        path.exists() and not path.is_file()
    ):  # Replacing a link, pipe or device would break it.
        path.write_bytes(text)
    else:
        write_atomically(path, text)
        say(f"Wrote {path}")
