"""Lists the photos among the inputs."""

import logging
import os
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.decoding.formats import has_photo_suffix, is_photo
from defnet_deploy.results.naming import CORRECTIONS_FOLDER, JOURNAL_FOLDER, RESULT_NAMES, RUN_FILE
from defnet_deploy.screening.selection import Selection

logger = logging.getLogger(__name__)

_OF_RESULTS = RUN_FILE, JOURNAL_FOLDER, CORRECTIONS_FOLDER, *RESULT_NAMES
_SYSTEM_FOLDERS = {"__macosx", "@eadir", "#recycle", "$recycle.bin", "system volume information", "lost+found"}


@dataclass
class Listing:
    root: Path
    images: list[str] = field(default_factory=list)
    """POSIX paths below `root`. A folder that cannot be listed is among them, so that it gets a failed row."""
    skipped: Counter[str] = field(default_factory=Counter)
    given: set[str] = field(default_factory=set)
    """The inputs; `root` itself is "."."""
    folders: set[str] = field(default_factory=set)
    """The folders that were read without error."""
    mounts: list[str] = field(default_factory=list)
    """The folders on another device than their parents."""
    selection: Selection = field(default_factory=Selection)

    def covers(self, image: str) -> bool:
        """Whether it lies in or under an input, and the selection takes it."""
        return self.lies_within(image) and self.selection.takes(image)

    def select(self, selection: Selection) -> None:
        for pattern in selection.unmatched(self.images):
            logger.warning("No photo matches %s; paths count from %s", pattern, self.root)
        found, self.selection = len(self.images), selection
        self.images = [image for image in self.images if selection.takes(image) or (self.root / image).is_dir()]
        if not self.images:
            raise DefnetError(f"--include and --exclude leave none of the {found:,} photos")
        self.skipped += Counter({"by pattern": found - len(self.images)})

    def lies_within(self, image: str) -> bool:
        while image and image not in self.given:
            image = image.rpartition("/")[0]
        return bool(image) or "." in self.given


def list_photos(inputs: Sequence[Path], within: Path | None = None) -> Listing:
    """Photos are named from `within` if all inputs lie there, and else from the inputs' common folder."""
    if missing := [path for path in inputs if not path.exists()]:
        raise DefnetError(f"{missing[0]} does not exist")
    paths = [path.resolve() if path.is_dir() else path.parent.resolve() / path.name for path in inputs]
    if within and all(placed := [_placed_in(within, *pair) for pair in zip(inputs, paths, strict=True)]):
        paths = list(filter(None, placed))
    else:
        within = None
    folders = sorted({path for path in paths if path.is_dir()})
    files = set(paths).difference(folders)
    try:
        listing = Listing(within or Path(os.path.commonpath([*folders, *(file.parent for file in files)])))
    except ValueError:
        raise DefnetError("the inputs lie on different drives; give each its own run") from None
    listing.given = {path.relative_to(listing.root).as_posix() for path in paths}

    # Named files are sifted too, since `folder/*` names the litter as well.
    named = {file for file in files if file.is_file() and is_photo(file)}
    if others := len(files - named):
        listing.skipped["other files"] += others
    _walk(folders, listing)
    listing.images = sorted({*listing.images, *(file.relative_to(listing.root).as_posix() for file in named)})
    if not listing.images:
        raise DefnetError(f"found no photo in {', '.join(map(str, inputs))}")
    return listing


def _placed_in(root: Path, given: Path, resolved: Path) -> Path | None:
    """An input's path under `root`, which may lead through a link to somewhere else."""
    if resolved.is_relative_to(root):
        return resolved
    spelt = Path(os.path.abspath(given))
    return next((root / spelt.relative_to(parent) for parent in spelt.parents if parent.resolve() == root), None)


def _walk(folders: list[Path], listing: Listing) -> None:
    pending, seen = deque(folders), set()
    while pending:
        folder = pending.popleft()
        relative = folder.relative_to(listing.root).as_posix()
        prefix = "" if relative == "." else f"{relative}/"
        if (real := folder.resolve()) in seen:
            listing.skipped["repeated folders"] += 1
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            listing.images.append(relative)
            continue
        listing.folders.add(relative)
        if prefix and folder.stat().st_dev != folder.parent.stat().st_dev:
            listing.mounts.append(relative)
        if any(entry.name == RUN_FILE for entry in entries):
            listing.skipped["result folders"] += 1
            entries = [entry for entry in entries if entry.name not in _OF_RESULTS]

        for entry in entries:
            is_link = entry.is_symlink()
            if is_link and _is_output(Path(os.path.realpath(entry))):
                listing.skipped["links to results"] += 1
            elif not (os.path.isdir(entry) if is_link else entry.is_dir()):
                if _is_photo_entry(entry):
                    listing.images.append(prefix + entry.name)
                else:
                    listing.skipped["other files"] += 1
            elif entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FOLDERS:
                listing.skipped["hidden and system folders"] += 1
            elif not is_link:
                pending.appendleft(Path(entry))
            elif real.is_relative_to(Path(entry).resolve()):
                listing.skipped["repeated folders"] += 1
            else:
                pending.append(Path(entry))  # Links come last, so that a photo is listed under its real name.


def _is_output(path: Path) -> bool:
    return any(part.name in RESULT_NAMES and (part.parent / RUN_FILE).exists() for part in (path, *path.parents))


def _is_photo_entry(entry: os.DirEntry[str]) -> bool:
    if entry.is_symlink() and not os.path.exists(entry):
        return has_photo_suffix(entry.name)  # A broken link gets a failed row.
    return entry.is_file() and (has_photo_suffix(entry.name) or is_photo(Path(entry)))
