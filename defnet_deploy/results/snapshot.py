"""All that planning needs to know of the disk, as values. Taking a snapshot changes nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import OUTPUTS, Output, output_path, stem_namer
from defnet_deploy.results.overrides import Overrides
from defnet_deploy.results.records import FileState, GivenMask, Inventory, Record
from defnet_deploy.results.runs import Run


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
    may_hide_photos: bool = False
    """Whether some part of it cannot be read, so that an absent photo may have moved there."""
    given_masks: dict[str, GivenMask | str] = field(default_factory=dict)
    """With --vessels, each photo's mask, or why it has none."""
    withdrawn: int = 0
    """The number of photos that are not among `found`, since they were withdrawn."""


@dataclass(frozen=True)
class Snapshot:
    earlier: Run | None
    records: dict[str, Record]
    """With the files and corrections of each photo that the command concerns as they are now."""
    is_revised: bool
    """Whether that differs from the journal."""
    inventory: Inventory
    overrides: Overrides
    input: InputState
    date: str
    """That of whatever this command sets aside."""
    moved_by_hand: dict[str, dict[Output, str | None]] = field(default_factory=dict)
    """Where a renamed photo's outputs lie, if not under its old name."""
    strangers: dict[str, list[Output]] = field(default_factory=dict)
    """For photos that are to be dropped or moved: files in their outputs' places that their records do not know."""


def take_snapshot(
    folder: ResultsFolder,
    run: Run,
    earlier: Run | None,
    stored: dict[str, Record],
    inventory: Inventory,
    state: InputState,
) -> Snapshot:
    known = {*inventory.images, *stored, *state.found}
    overrides, outputs, in_use = folder.read_overrides(known, run.input), folder.outputs, folder.outputs.in_use()
    stem = stem_namer(list(known.difference(state.renames.values()).union(state.renames)))
    by_hand = _moved_by_hand(folder, stored, {old: stem(new) for new, old in state.renames.items()})
    disturbed = {*state.renames, *state.renames.values(), *state.changed, *state.absent, *state.left_out}
    records = dict(stored)
    for image in filter(stored.__contains__, disturbed.union(state.own)):
        records[image] = outputs.look(stored[image], in_use, by_hand.get(image))
    taken = {name for places in by_hand.values() for name in places.values()}

    def strangers(record: Record) -> Iterable[Output]:
        for output in {*in_use}.difference(record.files, record.corrections):
            if (name := output_path(output, record.stem or stem(record.image))) not in taken and outputs.state(name):
                yield output

    unknown = {image: sorted(strangers(records.get(image) or Record.unprocessed(image))) for image in disturbed}
    is_revised = any(record is not stored[image] for image, record in records.items())
    return Snapshot(earlier, records, is_revised, inventory, overrides, state, folder.set_aside.date, by_hand, unknown)


def _moved_by_hand(
    folder: ResultsFolder, records: dict[str, Record], new_stems: Mapping[str, str]
) -> dict[str, dict[Output, str | None]]:
    """Finds the outputs that the user has renamed along with their photos. Their earlier owners have none there."""
    moved: dict[str, dict[Output, str | None]] = {}
    for image, stem in new_stems.items():
        record = records[image]
        for output in record.files.keys() | record.corrections.keys():
            source, target = output_path(output, record.stem), output_path(output, stem)
            if folder.outputs.holds(target, record, output) and not folder.outputs.holds(source, record, output):
                moved.setdefault(image, {})[output] = target
    taken = {name for places in moved.values() for name in places.values()}
    for record in records.values() if taken else ():
        for output in OUTPUTS:
            if output_path(output, record.stem) in taken:
                moved.setdefault(record.image, {}).setdefault(output, None)
    return moved
