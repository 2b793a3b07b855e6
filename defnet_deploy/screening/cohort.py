"""Compares the input folder with what a results folder knows of it. It changes nothing."""

from defnet_deploy.results.records import Inventory, Record
from defnet_deploy.results.snapshot import InputState
from defnet_deploy.screening.given_masks import find_given_masks
from defnet_deploy.screening.photos import Photos
from defnet_deploy.screening.renames import find_renames
from defnet_deploy.screening.request import Request


def read_input(
    request: Request, records: dict[str, Record], inventory: Inventory, photos: Photos, withdrawn: dict[str, int]
) -> InputState:
    listing, adds_photos = request.listing, request.options.adds_photos
    renames = {image: record.image for image, record in _find_renames(request, records, photos).items()}
    left, found = set(renames.values()), listing.images
    if not adds_photos:
        recorded = {image for image, record in records.items() if record.stem and listing.covers(image)}
        found = sorted((recorded - left) | (renames.keys() & set(found)))
    disturbed = [
        image
        for image in found
        if image not in renames and not (image in records and photos.is_untouched(records[image]))
    ]
    returned = _withdrawn_among(disturbed, records, photos, withdrawn)
    found = [image for image in found if image not in returned]
    state = InputState(
        list(filter(request.shard.holds, found)), found, listing.mounts, renames, withdrawn=len(returned)
    )
    state.touched |= {image: file for image in renames if (file := photos.state(image))}

    for image in filter(request.shard.holds, set(disturbed) - left - returned):
        if not ((record := records.get(image)) and record.stem):
            continue
        if photos.has_changed(record):
            state.changed.add(image)
        elif (file := photos.state(image)) and photos.digest(image):
            state.touched[image] = file
        elif adds_photos:
            state.unreachable.add(image)

    known = {*inventory.images, *records}
    for image in filter(request.shard.holds, known.difference(found) if adds_photos else ()):
        # A folder that could not be listed has a row of its own, until it can be.
        if listing.covers(image) and (photos.is_absent(image) or image in listing.folders):
            state.absent.add(image)
        elif image in returned or (listing.lies_within(image) and listing.selection.excludes(image)):
            state.left_out.add(image)
    if request.masks:
        state.given_masks = find_given_masks(
            request.masks, listing, (known - left - state.absent).union(found), records
        )
    return state


def _find_renames(request: Request, records: dict[str, Record], photos: Photos) -> dict[str, Record]:
    """Photos beyond the command's own are looked at only if there is a sign of renaming."""
    listed = set(request.listing.images)
    if not listed:
        return {}
    disturbed = [
        record
        for image, record in records.items()
        if record.digest and not (image in listed and photos.is_untouched(record)) and request.covers(image)
    ]
    photos.read_ahead(record.image for record in disturbed if record.image in listed)
    if any(record.image not in listed or photos.has_changed(record) for record in disturbed):
        return find_renames(records, request.whole_listing, photos)
    may_have_arrived = not (listed <= records.keys() or records.keys() <= listed)
    return find_renames(records, request.listing, photos) if may_have_arrived else {}


def _withdrawn_among(
    images: list[str], records: dict[str, Record], photos: Photos, withdrawn: dict[str, int]
) -> set[str]:
    """An identical photo that kept its own row is not among them."""
    sizes = set(withdrawn.values()) - {0}
    suspects = (image for image in images if sizes and (state := photos.state(image)) and state.size in sizes)
    return {
        image
        for image in suspects
        if photos.digest(image) in withdrawn
        and not (image in records and records[image].digest == photos.digest(image))
    }
