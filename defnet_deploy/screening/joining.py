"""Whether a command may add to the results that a folder already holds."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from defnet_deploy.errors import DefnetError, FormatError, NewerFormatError
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import RESULT_NAMES
from defnet_deploy.results.records import FORMAT, Record, Run
from defnet_deploy.results.shards import Shard
from defnet_deploy.screening.discovery import Listing, list_photos
from defnet_deploy.screening.photos import Photos
from defnet_deploy.screening.renames import holds_the_same_photos
from defnet_deploy.screening.selection import Selection

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What one `defnet segment` asks for."""

    listing: Listing
    run: Run
    shard: Shard
    overwrite: bool
    pixel_size_um: float | None

    @cached_property
    def whole_listing(self) -> Listing:
        """Of the input folder, whichever parts of it were given."""
        return (
            self.listing
            if "." in self.listing.given and not self.listing.selection
            else list_photos([self.listing.root])
        )

    def covers(self, image: str) -> bool:
        """Whether a photo of this name would be this command's own."""
        return self.listing.covers(image) and self.shard.holds(image)


def list_for(folder: ResultsFolder, inputs: Sequence[Path], selection: Selection) -> Listing:
    """Inputs under the folder that the results record are named from there."""
    recorded = Path(earlier.input) if (earlier := _earlier_run(folder)) else None
    listing = list_photos(inputs, within=recorded)
    if recorded and listing.root != recorded and _is_gone(recorded):
        listing = list_photos(inputs, within=_new_place(listing.root, folder.read_inventory().images))
    _require_apart(folder, listing)
    if selection:
        listing.select(selection)
    return listing


def _new_place(given: Path, images: list[str]) -> Path:
    """Where an input folder has gone, if `given` is it or lies in it."""
    sample = images[:: max(1, len(images) // 50)]
    return max((given, *given.parents), key=lambda root: sum(os.path.exists(root / image) for image in sample))


def _is_gone(root: Path) -> bool:
    try:
        return not os.listdir(root)
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _require_apart(folder: ResultsFolder, listing: Listing) -> None:
    """Refuse a folder where outputs could land among the inputs."""
    path = folder.path.resolve()
    if path.is_relative_to(listing.root):
        prefix = "".join(f"{part}/" for part in path.relative_to(listing.root).parts)
        holds_photos = any(image.startswith(prefix) for image in listing.images)
    else:
        holds_photos = any(listing.root.is_relative_to(path / name) for name in RESULT_NAMES)
    if holds_photos:
        raise DefnetError(f"{folder.name} holds some of the photos; give the results their own folder with -o")


def require_ours(folder: ResultsFolder, *, overwrite: bool) -> None:
    taken = [name for name in RESULT_NAMES if (folder.path / name).exists()]
    if taken and not (overwrite or folder.has_run() or folder.journal.files()):
        raise DefnetError(
            f"{folder.name} already has a {taken[0]}; choose another folder with -o."
            " --overwrite would delete 0 results, and set aside any file that is in the way"
        )


@dataclass(frozen=True)
class Terms:
    run: Run
    """The settings that will be in force."""
    starts_afresh: bool = False
    """No earlier result may stay."""
    has_same_input: bool = True


def agree_terms(
    request: Request, folder: ResultsFolder, records: dict[str, Record], photos: Photos, running: list[Shard]
) -> Terms:
    if any(request.shard.overlaps(other) for other in running):
        raise DefnetError(f"another run is writing to {folder.name}; wait for it, or use another -o")
    run, earlier = request.run, _earlier_run(folder)
    if earlier and earlier.input != run.input and _has_moved(earlier, records, request, photos):
        earlier = replace(earlier, input=run.input)
    if not (earlier or records):
        return Terms(run)

    conflict = run.conflict_with(earlier) if earlier else "an unknown run"
    if earlier and not conflict:
        return Terms(run.continuing(earlier))

    has_same_input = bool(earlier and earlier.input == run.input)
    count = sum(bool(record.result) for record in records.values())
    refusal = f"{folder.name} holds results from {conflict}; choose a new folder with -o"
    if running:
        raise DefnetError(refusal)
    is_partial = request.shard.total > 1 or (request.listing.selection and not has_same_input)
    if count and (is_partial or (has_same_input and not all(map(request.listing.covers, records)))):
        raise DefnetError(f"{refusal}. One table never mixes the two, so a part of it cannot be redone this way")
    if not request.overwrite:
        raise DefnetError(f"{refusal}, or use --overwrite, which deletes its {count:,} result{'s' * (count != 1)}")
    if count:
        logger.warning("Deleting all results in %s (%d), since they are from %s", folder.name, count, conflict)
    return Terms(
        run.continuing(earlier) if earlier and has_same_input else run,
        starts_afresh=True,
        has_same_input=has_same_input,
    )


def _earlier_run(folder: ResultsFolder) -> Run | None:
    try:
        return folder.read_run() if folder.has_run() else None
    except NewerFormatError:
        raise
    except FormatError:
        return None


def _has_moved(earlier: Run, records: dict[str, Record], request: Request, photos: Photos) -> bool:
    is_gone = earlier.format == FORMAT and _is_gone(Path(earlier.input))
    return is_gone and holds_the_same_photos(records, request.whole_listing.images, photos)
