"""Catches a --pixel-size in the wrong unit before any row has it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from defnet_deploy.analysis.scale import LARGEST_MM, SMALLEST_MM, is_possible, span_mm
from defnet_deploy.errors import DefnetError, PhotoError
from defnet_deploy.imaging.canvases.canvas import prepare
from defnet_deploy.imaging.outline.retina import Retina
from defnet_deploy.screening.discovery import Listing
from defnet_deploy.settings import Preprocessing

_PHOTOS_TRIED = 5


def check_pixel_size(pixel_size_um: float, listing: Listing) -> None:
    """Where it fits only some of the photos, the others' rows say so."""
    span = None
    for retina in islice(_retinas(listing), _PHOTOS_TRIED):
        if is_possible(pixel_size_um, retina):
            return
        span = span_mm(pixel_size_um, retina)
    if span:
        raise DefnetError(
            f"--pixel-size {pixel_size_um:g} would make the retina {span:.3g} mm across, not {SMALLEST_MM} to"
            f" {LARGEST_MM}; give micrometres per pixel, such as 6.5 for 0.0065 mm"
        )


def _retinas(listing: Listing) -> Iterator[Retina]:
    step = max(1, len(listing.images) // _PHOTOS_TRIED)
    for start in range(step):
        for image in listing.images[start::step]:
            with suppress(PhotoError):
                yield prepare(listing.root / image, Preprocessing()).retina
