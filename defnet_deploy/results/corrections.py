"""Notices masks that someone has corrected, and measures from them."""

from pathlib import Path

import msgspec
import numpy as np

from defnet_deploy.analysis.measurements import Tree
from defnet_deploy.arrays import Mask
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.files import content_digest
from defnet_deploy.imaging.reading import read_photo
from defnet_deploy.imaging.writing import mask_png
from defnet_deploy.results.custody import Custody
from defnet_deploy.results.naming import FROM_THE_MASK, output_path
from defnet_deploy.results.records import Edit, Record, Result, Written


def reviewed(record: Record, custody: Custody) -> Record | None:
    """The record brought up to date with its mask; None if the mask is missing or broken, and must be made anew."""
    if not ((result := record.result) and "mask" in result.files):
        return record
    name, last_seen = output_path("mask", result.stem), result.last_seen("mask")
    if not (state := custody.state(name)):
        return None
    if (state.size, state.modified_ns) == (last_seen.size, last_seen.modified_ns):
        return record

    content = (custody.folder / name).read_bytes()
    file = Written(state.size, state.modified_ns, content_digest(content))
    if file.digest == last_seen.digest:  # copied, or touched
        if result.edit:
            return record.with_result(edit=msgspec.structs.replace(result.edit, file=file))
        return record.with_result(files=result.files | {"mask": file})
    try:
        mask = read_mask(content)
    except PhotoError as error:
        is_broken = error.cause == Cause.DAMAGED or not content.strip(b"\0")
        return None if is_broken else record.with_result(edit=Edit(file, f"{name}: {error.detail}"))
    if (our_digest := content_digest(mask_png(mask))) == file.digest != result.files["mask"].digest:
        return None  # We wrote it, but for another photo or run.
    if problem := _problem(mask, result):
        return record.with_result(edit=Edit(file, f"{name} {problem}; mend it, or delete it to start again"))

    measurements = Tree(mask, result.retina).measure() if result.measurements or result.edit else None
    if our_digest != result.files["mask"].digest:
        return record.with_result(edit=Edit(file), measurements=measurements, classes=None)
    # Only saved anew, or changed back. What was made from the correction must go with it.
    files = {output: each for output, each in result.files.items() if not (output in FROM_THE_MASK and result.edit)}
    if result.edit and result.edit.is_drawn:
        custody.discard(record, but=files.keys())
    classes = None if result.edit else result.classes
    return record.with_result(edit=None, measurements=measurements, classes=classes, files=files | {"mask": file})


def corrected_mask(folder: Path, result: Result) -> Mask:
    return read_mask(folder / output_path("mask", result.stem))


def is_stale(record: Record, custody: Custody) -> bool:
    """For a record of an earlier format, which knows only its mask's size."""
    if not (record.result and record.result.sizes):
        return False
    state = custody.state(output_path("mask", record.result.stem))
    return not state or state.size != record.result.sizes["mask"]


def read_mask(source: Path | bytes) -> Mask:
    """As it looks: any bright colour adds a vessel, and any dark one erases. Scripts also save 0 and 1."""
    levels = read_photo(source).rgb.max(axis=2)
    return np.asarray(levels > levels.max() // 2)


def _problem(mask: Mask, result: Result) -> str:
    if mask.shape != (result.height, result.width):
        return f"is {mask.shape[1]} x {mask.shape[0]}, but its photo is {result.width} x {result.height}"
    return "is mostly white, but vessels must be white on black" if mask[result.retina.box.slices].mean() > 0.5 else ""
