"""All that planning needs to know of the disk. Taking a snapshot writes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from defnet_deploy.results.edited_outputs import adopt_outputs
from defnet_deploy.results.edited_overrides import adopt_overrides
from defnet_deploy.results.naming import OUTPUTS, Output, output_path, stem_namer
from defnet_deploy.results.outputs import Outputs
from defnet_deploy.results.records import FileState, GivenMask, Record
from defnet_deploy.results.runs import Run
from defnet_deploy.results.state import FolderState


@dataclass
class InputState:
    """How the input folder differs from the records."""

    own: list[str]
    """The photos that this command is to bring up to date."""
    found: list[str] = field(default_factory=list)
    """All that it has listed, for any shard."""
    mounts: list[str] = field(default_factory=list)
    renames: dict[str, str] = field(default_factory=dict)
    """Each old name, by the new one."""
    touched: dict[str, FileState] = field(default_factory=dict)
    """Photos with the recorded content, in a file that is no longer as recorded."""
    changed: set[str] = field(default_factory=set)
    unreachable: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    """Known photos that have surely left."""
    left_out: set[str] = field(default_factory=set)
    """Known names that are not wanted as photos, such as those that --exclude matches."""
    given_masks: dict[str, GivenMask | str] = field(default_factory=dict)
    """With --vessels, each photo's mask, or why it has none."""
    withdrawn: int = 0
    """The number of photos that are not among `found`, since they were withdrawn."""


@dataclass(frozen=True)
class Snapshot:
    earlier: Run | None
    folder: FolderState
    """It has taken in what people did to overrides.csv, and to the files of each photo that the command concerns."""
    input: InputState
    moved_by_hand: dict[str, dict[Output, str | None]]
    """Where a renamed photo's outputs lie, if not under its old name."""
    strangers: dict[str, list[Output]]
    """The outputs in whose places lie files that the photo's record does not know."""


def take_snapshot(folder: FolderState, earlier: Run | None, photos: InputState) -> Snapshot:
    outputs, renames = folder.folder.outputs, photos.renames
    stem = stem_namer(list(folder.images().union(photos.found).difference(renames.values()).union(renames)))
    by_hand = _moved_by_hand(outputs, folder.records, {old: stem(new) for new, old in renames.items()})
    concerned = {*photos.own, *renames, *renames.values(), *photos.changed, *photos.absent, *photos.left_out}
    renamed = {image: by_hand.get(image, {}) for image in (*renames.values(), *by_hand)}
    adopt_outputs(folder, sorted(folder.records if folder.is_of_old_format else concerned), renamed)
    adopt_overrides(folder, photos.found, renames)

    taken, in_use, strangers = {name for each in by_hand.values() for name in each.values()}, outputs.in_use(), {}
    for record in map(folder.record, concerned):
        unknown = [output for output in in_use if output not in record.files]
        names = {output: output_path(output, record.stem or stem(record.image)) for output in unknown}
        if found := [output for output, name in names.items() if name not in taken and outputs.state(name)]:
            strangers[record.image] = found
    return Snapshot(earlier, folder, photos, by_hand, strangers)


def _moved_by_hand(
    outputs: Outputs, records: dict[str, Record], new_stems: Mapping[str, str]
) -> dict[str, dict[Output, str | None]]:
    """Finds the outputs that the user has renamed along with their photos. Their earlier owners have none there."""
    moved: dict[str, dict[Output, str | None]] = {}
    for image, stem in new_stems.items():
        record = records[image]
        for output, file in record.files.items():
            source, target = output_path(output, record.stem), output_path(output, stem)
            if outputs.holds(target, file) and not outputs.holds(source, file):
                moved.setdefault(image, {})[output] = target
    taken = {name for places in moved.values() for name in places.values()}
    for record in records.values() if taken else ():
        for output in OUTPUTS:
            if output_path(output, record.stem) in taken:
                moved.setdefault(record.image, {}).setdefault(output, None)
    return moved
