"""Compares the input folder with what a results folder knows of it. It changes nothing."""

import os

from defnet_deploy.results.records import Inventory, Record
from defnet_deploy.results.snapshot import InputState
from defnet_deploy.screening.given_masks import find_given_masks
from defnet_deploy.screening.photos import Photos
from defnet_deploy.screening.renames import find_renames
from defnet_deploy.screening.request import Request


def read_input(
    request: Request, records: dict[str, Record], inventory: Inventory, photos: Photos, withdrawn: dict[str, int]
) -> InputState:
    listing, known = request.listing, {*inventory.images, *records}
    renames = {image: record.image for image, record in _find_renames(request, records, photos).items()}
    left = set(renames.values())
    found = listing.images
    if not request.wishes.adds_photos:
        recorded = (image for image, record in records.items() if record.stem and listing.covers(image))
        found = sorted(renames.keys() & set(found) | set(recorded) - left)
    arrivals = [
        image
        for image in found
        if image not in renames and not (image in records and photos.is_untouched(records[image]))
    ]
    returned = _withdrawn_among(arrivals, records, photos, withdrawn)
    found = [image for image in found if image not in returned] if returned else found
    own = list(filter(request.shard.holds, found))

    touched, changed, unreachable = {image: state for image in renames if (state := photos.state(image))}, set(), set()
    for image in filter(request.shard.holds, arrivals):
        if not ((record := records.get(image)) and record.stem) or image in left or image in returned:
            continue
        if photos.has_changed(record):
            changed.add(image)
        elif (state := photos.state(image)) and photos.digest(image):
            touched[image] = state
        elif request.wishes.adds_photos:
            unreachable.add(image)

    unlisted = [each for each in known.difference(found) if request.wishes.adds_photos and request.shard.holds(each)]
    # A folder that could not be listed has a row of its own, until it can be.
    absent = {each for each in unlisted if listing.covers(each) and (photos.is_absent(each) or each in listing.folders)}
    left_out = {
        each
        for each in unlisted
        if each in returned or (listing.lies_within(each) and listing.selection.excludes(each))
    }
    may_hide_photos = request.wishes.overwrite and any(image in records and records[image].stem for image in absent)
    masks = (
        find_given_masks(request.masks, listing, known.union(found) - left - absent | set(found), records)
        if request.masks
        else {}
    )
    return InputState(
        own,
        found,
        listing.mounts,
        renames,
        touched,
        changed,
        unreachable,
        absent,
        left_out,
        may_hide_photos and _has_unreadable(request, photos),
        masks,
        len(returned),
    )


def _find_renames(request: Request, records: dict[str, Record], photos: Photos) -> dict[str, Record]:
    """Photos beyond the command's own are looked at only if there is a sign of renaming."""
    listed = set(request.listing.images)
    if not (listed and request.follows_renames):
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
    sizes = set(withdrawn.values())
    suspects = (image for image in images if sizes and (state := photos.state(image)) and state.size in sizes)
    return {
        image
        for image in suspects
        if photos.digest(image) in withdrawn
        and not (image in records and records[image].digest == photos.digest(image))
    }


def _has_unreadable(request: Request, photos: Photos) -> bool:
    root = request.listing.root
    return any(photos.state(image) and not os.access(root / image, os.R_OK) for image in request.whole_listing.images)
