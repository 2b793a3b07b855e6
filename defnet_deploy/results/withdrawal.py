"""Erases some photos from a results folder, and finds what of them only the user can erase."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import delete_and_prune, file_digest, write_atomically
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import (
    COLUMNS_FILE,
    OUTPUTS,
    OVERRIDES_FILE,
    REPORT_FILE,
    RUN_FILE,
    TABLE_FILE,
    name_digest,
    output_path,
    stem_namer,
)
from defnet_deploy.results.records import FileState, Inventory, Record
from defnet_deploy.results.runs import Run
from defnet_deploy.sheets import Sheet
from defnet_deploy.text import name_finder, printable, spellings_of

_WORKBOOKS = (".xlsx", ".xls", ".ods")  # They cannot be searched as text.
_LARGEST_SEARCHED = 500 * 10**6
_NOW = "9999"


@dataclass(frozen=True)
class Withdrawal:
    run: Run
    images: list[str]
    files: list[Path]
    """The files to erase."""
    sizes: dict[str, int]
    """The photos' digests, each with its size: all that will be remembered of them."""
    staying: dict[str, Record]
    inventory: Inventory
    documents: dict[Path, set[str]]
    """The tables to clean, each with the digests of the names that the photos have in it."""
    doubtful: list[Path]
    """Files that may be theirs, or hold them, and that we cannot erase or clean."""
    twins: list[str]
    """Other rows whose files are identical to theirs."""
    photos: list[Path]
    """Those that are still in the input folder, which we never change."""


def plan_withdrawal(folder: ResultsFolder, paths: Sequence[str]) -> Withdrawal:
    """Changes nothing."""
    run, records, inventory = folder.read_run(), folder.journal.read(), folder.read_inventory()
    known, pictures = {*records, *inventory.images}, list(folder.set_aside.pictures())
    names = _matching(paths, known | {picture.stem for picture in pictures}, run.input)
    images = sorted(name for name in known if _lies_in(name, names))
    leaving = [records.get(image) or Record.unprocessed(image) for image in images]
    staying = {image: record for image, record in records.items() if not _lies_in(image, names)}

    sizes = {record.digest: record.state.size for record in leaving if record.digest and record.state}
    photos = [path for image in images if (path := Path(run.input, image)).is_file()]
    for path in photos:
        if (state := FileState.of(path)) and (digest := file_digest(path)):
            sizes[digest] = state.size
    stem = stem_namer(list(known))
    others = {record.stem for record in staying.values()}
    stems = {each for record in leaving for each in (record.stem, stem(record.image)) if each and each not in others}

    files = {folder.path / output_path(output, each) for output in OUTPUTS for each in stems}
    doubtful = {*_namesakes(folder, stems, others), *_copies(folder, images)}
    for output_folder, suffix in OUTPUTS.values():  # what no record knows, in a patient's own subfolder
        for path in (path for name in names for path in (folder.path / output_folder / name).rglob("*")):
            (files if path.suffix == suffix else doubtful).add(path)
    kept = {record.digest: record.stem for record in staying.values() if record.digest}
    for picture in pictures:
        is_named = picture.stem in stems or _lies_in(picture.stem, names)
        # Another patient may once have had the name, and the same photo may stay under another.
        if (picture.digest in sizes and picture.stem not in others) or (is_named and picture.digest not in kept):
            files.add(picture.path)
    dates = {path: path.parent.name.rstrip("+") for path in folder.set_aside.documents()}
    dates |= {folder.path / OVERRIDES_FILE: _NOW} if (folder.path / OVERRIDES_FILE).exists() else {}
    return Withdrawal(
        run,
        images,
        sorted(path for path in files if os.path.lexists(path) and not path.is_dir()),
        sizes,
        staying,
        Inventory(sorted(known.difference(images)), [each for each in inventory.mounts if not _lies_in(each, names)]),
        {path: _names_at(date, leaving, staying) for path, date in dates.items()},
        sorted(path for path in doubtful - files if path.is_file()),
        sorted(image for image, record in staying.items() if sizes.get(record.digest)),
        photos,
    )


def erase(withdrawal: Withdrawal, folder: ResultsFolder) -> list[Path]:
    """Returns the files that are left for the user. Needs the folder's lock, with no run at work."""
    left = list(withdrawal.doubtful)
    folder.journal.write_withdrawn(folder.journal.read_withdrawn() | withdrawal.sizes)
    for name in (TABLE_FILE, REPORT_FILE):
        folder.documents.discard(name)
    present = set(map(name_digest, withdrawal.images))
    just_set_aside = dict.fromkeys(folder.set_aside.documents(), present)
    for path in withdrawal.files:
        with suppress(PermissionError):
            delete_and_prune(path, folder.path)
        left += [path] * os.path.lexists(path)
    for path, their_rows in (just_set_aside | withdrawal.documents).items():
        left += [path] * (not _clean(path, their_rows, folder.journal.folder))

    # The names go last, so that the same command can finish a killed one.
    folder.journal.rewrite(withdrawal.staying.values(), [])
    folder.journal.write_run(withdrawal.run)
    folder.journal.write_inventory(withdrawal.inventory)
    return left


def rebuild_table(withdrawal: Withdrawal, folder: ResultsFolder) -> None:
    images = withdrawal.inventory.images
    try:
        overrides = folder.read_overrides(set(images), withdrawal.run.input)
    except DefnetError as error:
        raise DefnetError(f"{error}. The photos are erased; mend it, and `defnet report` writes the table") from None
    # A correction that no run has measured yet must not get the model's values back.
    in_use = folder.outputs.in_use()
    records = {image: folder.outputs.look(record, in_use) for image, record in withdrawal.staying.items()}
    folder.write_table(withdrawal.run, records, images, overrides)


def _matching(paths: Sequence[str], known: set[str], input_folder: str) -> set[str]:
    """The photos and subfolders that are meant. A path through the input folder will do too."""
    folders = {image[: slash.start()] for image in known for slash in re.finditer("/", image)}
    find, names = name_finder(known | folders), set()
    for path in paths:
        from_input = os.path.relpath(Path(path).absolute(), input_folder)
        if not (name := find(path.rstrip("/\\")) or find(from_input)):
            raise DefnetError(
                f"no photo or subfolder is called {path}; name it as the image column of results.csv does"
            )
        names.add(name)
    return names


def _lies_in(image: str, names: set[str]) -> bool:
    return image in names or any(image[: slash.start()] in names for slash in re.finditer("/", image))


def _namesakes(folder: ResultsFolder, stems: set[str], others: set[str]) -> Iterator[Path]:
    """Finds files such as a paint program's `a.jpg.xcf`, or `a.png`."""
    for output_folder, _ in OUTPUTS.values():
        root = folder.path / output_folder
        for path in (path for stem in stems for path in root.glob(f"{glob.escape(os.path.splitext(stem)[0])}[. ]*")):
            name = path.relative_to(root).as_posix()
            if others.isdisjoint(name[: dot.start()] for dot in re.finditer(r"\.", name)):
                yield path


def _copies(folder: ResultsFolder, images: list[str]) -> Iterator[Path]:
    """Finds the user's own files beside the table that mention these photos."""
    ours = (TABLE_FILE, REPORT_FILE, OVERRIDES_FILE, RUN_FILE, COLUMNS_FILE)
    for path in (path for path in folder.path.iterdir() if path.is_file() and path.name not in ours):
        is_workbook = path.suffix.lower() in _WORKBOOKS
        if is_workbook or (
            path.stat().st_size < _LARGEST_SEARCHED and _mentions(path.read_text("utf-8", "replace"), images)
        ):
            yield path


def _mentions(text: str, images: Iterable[str]) -> bool:
    return any(re.search(rf"(?<![\w/.-]){re.escape(printable(image))}(?![\w.])", text) for image in images)


def _names_at(date: str, leaving: list[Record], staying: dict[str, Record]) -> set[str]:
    """Gives the digests of the names that these photos had then, and no other photo."""
    others = {record.name_at(date) for record in staying.values() if record.former_names}
    return {record.name_at(date) for record in leaving} - others


def _clean(path: Path, names: set[str], scratch: Path) -> bool:
    """Takes the rows of these names' digests out of a table, and says whether the file is then free of them."""

    def is_theirs(cell: str) -> bool:
        return not names.isdisjoint(map(name_digest, spellings_of(cell)))

    try:
        sheet = Sheet.read(path)
        column = sheet.header.index("image") if path.suffix == ".csv" and "image" in sheet.header else None
        if column is None:  # A page may show a retina under any name.
            return False
        gone = [row[column] for row in sheet.rows if row[column:] and is_theirs(row[column])]
        rows = [
            [cell * (cell not in gone) for cell in row]
            for row in sheet.rows
            if not {*row[column : column + 1]} & {*gone}
        ]
        if gone:
            write_atomically(path, replace(sheet, rows=rows).encode(), scratch)
    except (DefnetError, PermissionError):
        return False
    return not _mentions("\n".join(map("\n".join, rows)), gone)
