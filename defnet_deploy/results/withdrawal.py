"""Erases some photos from a results folder, and finds what of them only the user can erase."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import delete_and_prune, file_digest, write_atomically
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import OUTPUTS, OVERRIDES_FILE, REPORT_FILE, TABLE_FILE, output_path, stem_namer
from defnet_deploy.results.records import FileState, Inventory, Record
from defnet_deploy.results.runs import Run
from defnet_deploy.sheets import Sheet
from defnet_deploy.text import name_finder, printable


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
    doubtful = set(_namesakes(folder, stems, others))
    for output_folder, suffix in OUTPUTS.values():  # what no record knows, in a patient's own subfolder
        for path in (path for name in names for path in (folder.path / output_folder / name).rglob("*")):
            (files if path.suffix == suffix else doubtful).add(path)
    kept = {record.digest: record.stem for record in staying.values() if record.digest}
    for picture in pictures:
        is_named = picture.stem in stems or _lies_in(picture.stem, names)
        # Another patient may once have had the name, and the same photo may stay under another.
        if (picture.digest in sizes and picture.stem not in others) or (is_named and picture.digest not in kept):
            files.add(picture.path)
    return Withdrawal(
        run,
        images,
        sorted(path for path in files if os.path.lexists(path) and not path.is_dir()),
        sizes,
        staying,
        Inventory(sorted(known.difference(images)), [each for each in inventory.mounts if not _lies_in(each, names)]),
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
    for path in withdrawal.files:
        with suppress(PermissionError):
            delete_and_prune(path, folder.path)
        left += [path] * os.path.lexists(path)
    find = name_finder(set(withdrawal.images))
    for path in filter(Path.exists, (folder.path / OVERRIDES_FILE, *folder.set_aside.documents())):
        left += [path] * (not _clean(path, find, withdrawal.images, folder.journal.folder))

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
    folder.write_table(withdrawal.run, withdrawal.staying, images, overrides)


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
    """Such as a paint program's `a.jpg.xcf`, or `a.jpg copy.png`."""
    for output_folder, suffix in OUTPUTS.values():
        root = folder.path / output_folder
        for path in (path for stem in stems for path in root.glob(f"{glob.escape(stem)}*")):
            if path.relative_to(root).as_posix().removesuffix(suffix) not in others:
                yield path


def _clean(path: Path, find: Callable[[str], str | None], images: list[str], scratch: Path) -> bool:
    """Takes the photos' rows out of a table. Says whether the file is then free of them."""
    if path.suffix != ".csv":
        return False  # A page may show a retina under any name.
    try:
        sheet = Sheet.read(path)
        column = sheet.header.index("image") if "image" in sheet.header else None
        rows = [row for row in sheet.rows if column is None or not (row[column:] and find(row[column].strip()))]
        rows = [[cell * (column is None or not find(cell)) for cell in row] for row in rows]  # as in duplicate_of
        if rows != sheet.rows:
            write_atomically(path, replace(sheet, rows=rows).encode(), scratch)
    except (DefnetError, PermissionError):
        return False
    text = "\n".join(map("\n".join, rows))
    return not any(re.search(rf"(?<![\w/.-]){re.escape(printable(image))}(?![\w.])", text) for image in images)
