"""Whether a command may add to the results that a folder already holds."""

import logging
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from defnet_deploy.errors import DefnetError, FormatError, NewerFormatError
from defnet_deploy.results.columns import columns_for
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import RESULT_NAMES
from defnet_deploy.results.records import Record
from defnet_deploy.results.runs import Run
from defnet_deploy.screening.discovery import Listing, list_photos
from defnet_deploy.screening.photos import Photos
from defnet_deploy.screening.renames import holds_the_same_photos
from defnet_deploy.screening.request import Request
from defnet_deploy.screening.selection import Selection
from defnet_deploy.screening.upgrading import require_not_later, superseded_error

logger = logging.getLogger(__name__)


def list_for(folder: ResultsFolder, inputs: Sequence[Path], selection: Selection) -> Listing:
    """Inputs under the folder that the results record are named from there."""
    recorded = Path(earlier.input) if (earlier := earlier_run(folder)) else None
    listing = list_photos(inputs, within=recorded)
    if recorded and listing.root != recorded and _is_gone(recorded):
        listing = list_photos(inputs, within=_new_place(listing.root, folder.read_inventory().images))
    _require_apart(folder, listing)
    if selection:
        listing.select(selection)
    return listing


def list_masks(given: Path, folder: ResultsFolder, photos: Listing) -> Listing:
    """Lists the masks of --vessels. Where their folder lies among the photos, they are no longer taken for photos."""
    if any(given.resolve().is_relative_to(folder.path.resolve() / name) for name in RESULT_NAMES):
        raise DefnetError(
            f"the masks of --vessels lie among the results; choose another folder than {folder.name} with -o"
        )
    try:
        masks = list_photos([given])
    except DefnetError:
        raise DefnetError(f"found no mask in {given}") from None
    if masks.root != photos.root:
        theirs = {masks.root / mask for mask in masks.images} if masks.root.is_relative_to(photos.root) else set()
        photos.images = [image for image in photos.images if photos.root / image not in theirs]
    return masks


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


def settle_run(
    request: Request, folder: ResultsFolder, earlier: Run | None, records: dict[str, Record], photos: Photos
) -> tuple[Run, Run | None]:
    """Gives the settings that will be in force, and the earlier ones with their input's present place.

    Raises if the command may not go on.
    """
    run = request.options.run
    if earlier:
        require_not_later(folder, earlier)
        moved_to = run.input if earlier.input != run.input and _has_moved(earlier, records, request, photos) else None
        earlier = replace(earlier, input=moved_to or earlier.input)
        if request.options.redo and earlier.input != run.input:
            raise DefnetError(f"{run.input} does not hold the photos of {earlier.input}, or that folder is still there")
        if run.supersedes(earlier) and not (request.options.redo or request.options.overwrite):
            raise superseded_error(folder, earlier, moved_to)
    if not (earlier and request.options.redo and run.supersedes(earlier)):
        _require_no_conflict(request, folder, earlier, records)
    run = run.continuing(earlier) if earlier and earlier.input == run.input else run
    return replace(run, columns=columns_for(run)), earlier


def _require_no_conflict(
    request: Request, folder: ResultsFolder, earlier: Run | None, records: dict[str, Record]
) -> None:
    """Results of other settings may only be replaced whole, and with --overwrite."""
    run, count = request.options.run, sum(bool(record.result) for record in records.values())
    conflict, remedy = run.conflict_with(earlier) if earlier else "an unknown run" if count else "", ""
    if earlier and not conflict and request.options.adds_photos and run.changes_anatomy_of(earlier):
        conflict = f"other anatomy models, {' and '.join(earlier.anatomy_names)}"
        remedy = "give those, or change them with `defnet measure --anatomy`, or "
    if earlier and earlier.masks_are_given and not run.masks_are_given:
        remedy = "repeat that option, or "
    elif earlier and earlier.model != run.model and earlier.is_resumable and not earlier.has_retired_model:
        remedy = f"give --model {shlex.quote(earlier.model_source)}, or "
    has_same_input = bool(earlier and earlier.input == run.input)
    if conflict:
        refusal = f"{folder.name} holds results from {conflict}; {remedy}choose a new folder with -o"
        is_partial = request.shard.total > 1 or (request.listing.selection and not has_same_input)
        if count and (is_partial or (has_same_input and not all(map(request.listing.covers, records)))):
            raise DefnetError(f"{refusal}. One table never mixes the two, so a part of it cannot be redone this way")
        if not request.options.overwrite:
            raise DefnetError(f"{refusal}, or use --overwrite, which deletes its {count:,} result{'s' * (count != 1)}")
        if count:
            logger.warning(
                "Deleting all results in %s (%d), since they are from %s",
                folder.name,
                count,
                conflict,
            )


def earlier_run(folder: ResultsFolder) -> Run | None:
    try:
        return folder.read_run() if folder.has_run() else None
    except NewerFormatError:
        raise
    except FormatError:
        return None


def _has_moved(earlier: Run, records: dict[str, Record], request: Request, photos: Photos) -> bool:
    """A whole copy counts too, once --overwrite has said that it is to take the original's place."""
    if not ((is_gone := _is_gone(Path(earlier.input))) or request.options.overwrite) or not records:
        return False
    return holds_the_same_photos(records, request.whole_listing.images, photos, every=not is_gone)
