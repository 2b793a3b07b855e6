"""Turns a click on the vessels into new markings, and those into the corrected masks."""

import msgspec
import numpy as np
from msgspec.structs import replace

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import content_digest
from defnet_deploy.imaging.writing import mask_png
from defnet_deploy.results.corrections import Changes
from defnet_deploy.reviewing.edits import Classify, Draw, Erase, Marking
from defnet_deploy.reviewing.markings import Markings, Verdict
from defnet_deploy.reviewing.tracing import traced
from defnet_deploy.reviewing.vessels import TracedVessels

_ON_THE_LINE, _SHORTEST = 8, 4  # of the field's pixels
_SWAPPED: dict[str, Verdict] = {"artery": "vein", "vein": "artery"}


def with_mark(edit: Marking, vessels: TracedVessels, markings: Markings) -> Markings:
    field = vessels.field
    match edit:
        case Classify():
            return _classified(field.from_photo(complex(edit.x, edit.y)), edit, vessels, markings)
        case Erase():
            if not (speck := vessels.speck_near(field.from_photo(complex(edit.x, edit.y)), markings)):
                raise DefnetError("there is nothing to erase here")
            return replace(markings, erased=(*markings.erased, speck))
        case Draw():
            clicks = field.from_photo(np.array(edit.points) @ (1, 1j))
            clicks = clicks[np.abs(np.diff(clicks, prepend=np.inf)) > _SHORTEST]  # A double click is one.
            if len(clicks) < 2 or not field.shows(clicks).all():
                raise DefnetError("click at two or more places along the vessel, within the retina")
            verdicts: dict[int, Verdict] = {**markings.verdicts, len(vessels.clickable(markings)): edit.verdict}
            return replace(markings, added=(*markings.added, traced(field, clicks)), verdicts=verdicts)


def _classified(place: complex, edit: Classify, vessels: TracedVessels, markings: Markings) -> Markings:
    clickable = vessels.clickable(markings)
    distances = [np.abs(each.line - place).min() for each in clickable]
    if min(distances, default=np.inf) > _ON_THE_LINE:
        raise DefnetError("there is no vessel here")
    chosen = {clicked := int(np.argmin(distances))}
    if not (verdict := _SWAPPED.get(clickable[clicked].kind) if edit.verdict == "swap" else edit.verdict):
        raise DefnetError("this vessel has no class to swap; press A or V, and click it again")
    for number, each in enumerate(clickable if edit.with_branches else ()):
        if each.parent in chosen:
            chosen.add(number)
    verdicts: dict[int, Verdict] = markings.verdicts | dict.fromkeys(chosen, verdict)
    return replace(markings, verdicts={n: it for n, it in sorted(verdicts.items()) if it != vessels.first_kind(n)})


def as_corrections(vessels: TracedVessels, markings: Markings) -> tuple[Changes, list[bytes]]:
    """Gives the changes that put the markings in force, and the drawings that they name."""
    digests, files = list(markings.base[:3]), []
    if not markings.is_empty:
        after, has_classes = vessels.marked(markings), bool(vessels.anatomy.analysis.classes)
        # Both classes are written down as they are, since their network would answer a new mask differently.
        has_classes = has_classes or bool(after.arteries.any() or after.veins.any())
        is_written = not np.array_equal(after.mask, vessels.classes.mask), has_classes, has_classes
        for place, drawn in enumerate((after.mask, after.arteries, after.veins)):
            if is_written[place]:
                files.append(mask_png(drawn))
                digests[place] = content_digest(files[-1])
    mask, arteries, veins = digests
    stored = replace(markings, vessels_digest=vessels.digest, gives=(mask, arteries, veins))
    text = None if markings.is_empty else msgspec.json.encode(stored).decode()
    return {"mask": mask, "arteries": arteries, "veins": veins, "markings": text}, files
