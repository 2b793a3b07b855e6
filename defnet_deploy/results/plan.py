"""Decides what a command will do. Planning is pure: a dry run prints the very plan that a real one applies."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from defnet_deploy.analysis.scale import PixelSize, find_scale
from defnet_deploy.results.delivery import Task
from defnet_deploy.results.moves import Move
from defnet_deploy.results.naming import Output, name_digest, output_path, stem_namer
from defnet_deploy.results.records import Inventory, Record
from defnet_deploy.results.runs import Run
from defnet_deploy.results.snapshot import Snapshot
from defnet_deploy.results.stages import Stages


@dataclass(frozen=True)
class RunOptions:
    """What a command asks for."""

    run: Run
    overwrite: bool = False
    pixel_size: PixelSize | None = None
    adds_photos: bool = True
    """Without this, a photo whose content has changed is left for `segment`."""
    redo: bool = False
    """Whether an earlier release's masks may be replaced. Unlike `overwrite`, it removes no photo's row."""


@dataclass
class Plan:
    """Names of files are those before the moves. No plan touches corrections/ or overrides.csv."""

    run: Run
    records: dict[str, Record]
    own: list[str]
    inventory: Inventory = field(default_factory=Inventory)
    tasks: list[Task] = field(default_factory=list)
    to_set_aside: list[tuple[str, str]] = field(default_factory=list)
    """The user's files that no longer apply, each with its photo's digest."""
    to_delete: list[str] = field(default_factory=list)
    released: list[Record] = field(default_factory=list)
    """The records of which all files go."""
    removed: list[str] = field(default_factory=list)
    """The photos that lose a row with a result, since they have left the input."""
    moves: list[Move] = field(default_factory=list)
    changes_journal: bool = False
    replaces_table: bool = False
    """Whether its values were made by another release or with other anatomy models, so that it must be kept."""
    outdates_report: bool = False
    needs_network: bool = False
    other_pixel_size: int = 0
    """The number of finished rows that keep another pixel size than the command gave."""
    passed_over: int = 0
    """The number of photos in the input that were withdrawn earlier."""


def make_plan(snapshot: Snapshot, options: RunOptions) -> Plan:
    return _Planner(snapshot, options).plan()


class _Planner:
    def __init__(self, snapshot: Snapshot, options: RunOptions) -> None:
        self._snapshot, self._options, self._input, self._folder = snapshot, options, snapshot.input, snapshot.folder
        self._plan = Plan(options.run, dict(self._folder.records), self._input.own, passed_over=self._input.withdrawn)
        self._images = self._folder.images().union(self._input.found)
        self._left = set(self._input.renames.values())
        self._stem = stem_namer(list((self._images - self._left).union(self._input.renames)))
        self._strangers = dict(snapshot.strangers)
        self._stages = Stages(options.run)

    def plan(self) -> Plan:
        plan, earlier, run = self._plan, self._snapshot.earlier, self._options.run
        mounts = set(self._input.mounts)
        if earlier and earlier.input == run.input:
            mounts.update(self._folder.inventory.mounts)
            self._forget_departed()
            self._follow_renames()
        else:
            self._forget_all()
        plan.tasks = [task for image in plan.own if (task := self._task_for(image))]

        plan.inventory = Inventory(sorted(self._images), sorted(mounts))
        if earlier and any(each.result for each in self._folder.records.values()):
            has_other_models = earlier.has_anatomy and earlier.anatomy != run.anatomy
            has_other_values = earlier.definitions != run.definitions or has_other_models
            plan.replaces_table = run.supersedes(earlier) or (has_other_values and not run.conflict_with(earlier))
        plan.outdates_report = self._options.overwrite or plan.replaces_table or bool(plan.moves)
        return plan

    def _forget_all(self) -> None:
        for record in self._folder.records.values():
            self._release(record)
        self._plan.changes_journal = bool(self._plan.records)
        self._plan.records.clear()
        self._images = set(self._input.found)
        self._stem = stem_namer(self._input.found)

    def _forget_departed(self) -> None:
        """A photo that has left keeps its row while it has outputs or corrections, unless --overwrite is given."""
        plan, state, overwrite = self._plan, self._input, self._options.overwrite
        for image in sorted((state.absent | state.left_out) - self._left):
            record = self._folder.record(image)
            if record.stem and image in state.absent and overwrite:
                plan.removed.append(image)
            elif record.stem or (any(self._folder.corrections(record)) and not overwrite):
                continue
            self._release(record)
            self._images.discard(image)
            plan.changes_journal |= bool(plan.records.pop(image, None))

    def _follow_renames(self) -> None:
        plan, renames, strangers = self._plan, self._input.renames, self._snapshot.strangers
        for image, old_image in renames.items():
            old, displaced = self._folder.records[old_image], self._folder.record(image)
            if image not in self._left:
                self._release(displaced)
                plan.removed += [image] if displaced.stem else []
            stem, finished = self._stem(image) if old.stem else "", max(old.finished, displaced.finished)
            record = replace(old, image=image, state=self._input.touched[image], stem=stem, finished=finished).revised()
            former = name_digest(old_image), self._folder.folder.set_aside.date
            outputs = [*old.files, *strangers.get(old_image, ())] if stem else []
            names = [(self._place(old, output), output_path(output, stem)) for output in outputs]
            files = [(source, target) for source, target in names if source != target]
            plan.moves.append(Move(old_image, replace(record, former_names=(*old.former_names, former)), files))
        self._images -= self._left.difference(self._input.found)
        self._images |= renames.keys()
        for image in self._left:
            del plan.records[image]
            self._strangers.pop(image, None)
        self._strangers |= {image: strangers.get(old_image, []) for image, old_image in renames.items()}
        plan.records |= {move.record.image: move.record for move in plan.moves}
        for image in self._left.intersection(self._images).difference(plan.records):  # A new photo has taken its name.
            self._revise(Record.unprocessed(image))

    def _task_for(self, image: str) -> Task | None:
        plan, state, options = self._plan, self._input, self._options
        record, reason = plan.records.get(image) or Record.unprocessed(image), ""
        if image in state.changed and image not in self._left and image not in state.renames:
            reason = "the photo has changed"
            if options.adds_photos:
                self._release(record)
                record = self._revise(replace(Record.unprocessed(image), finished=record.finished).revised())
        elif (touched := state.touched.get(image)) and touched != record.state:
            record = self._revise(record.revised(state=touched))
        if image in state.unreachable:
            reason = "it is out of reach"
        elif options.overwrite and record.result:
            record, reason = self._without_result(record), "--overwrite"

        given = state.given_masks.get(image, record.given_mask)
        obstacle, given = (given, None) if isinstance(given, str) else ("", given)
        pixel_size = self._pixel_size(record)
        if (given, pixel_size) != (record.given_mask, record.pixel_size):
            record = record.revised(given_mask=given, pixel_size=pixel_size)
            record = self._revise(record) if image in plan.records else record

        corrections = self._folder.corrections(record)
        graph = self._stages.of(record, corrections)
        if not ((stale := graph.stale(record)) or reason or record.failure):
            return None
        plan.needs_network = plan.needs_network or (not obstacle and graph.needs_network(record))
        reason = reason or ("it failed" if record.failure else str(stale) if record.result else "new")
        in_the_way = tuple(output for output in self._strangers.get(image, ()) if output in stale.outputs)
        return Task(record, record.stem or self._stem(image), corrections, reason, obstacle, in_the_way)

    def _without_result(self, record: Record) -> Record:
        """The files that show corrections stay, so that one which fails its row can still be mended."""
        source = self._folder.records[self._input.renames.get(record.image, record.image)]
        kept = {output: replace(file, models_digest="") for output, file in record.files.items() if file.drawing}
        self._plan.to_delete += [self._place(source, output) for output in source.files if output not in kept]
        return self._revise(record.revised(result=None, failure=None, files=kept))

    def _pixel_size(self, record: Record) -> PixelSize | None:
        """A command fills in a measured row's pixel size, and replaces an estimate, but changes no other."""
        asked, result = self._options.pixel_size, record.result
        if asked and result and result.values:
            scale = find_scale(record.pixel_size, result.tagged_pixel_size_um, result.retina, result.values)
            if scale.source in ("given", "dicom") and scale.pixel_size_um != asked:
                self._plan.other_pixel_size += 1
                return record.pixel_size
        return asked or record.pixel_size

    def _release(self, record: Record) -> None:
        """Deletes the files that a photo's record knows, and sets aside any others in their places."""
        strangers = self._strangers.pop(record.image, ())
        self._plan.to_set_aside += [(self._place(record, output), record.digest) for output in strangers]
        self._plan.to_delete += [self._place(record, output) for output in record.files]
        self._plan.released.append(record)

    def _place(self, record: Record, output: Output) -> str:
        by_hand = self._snapshot.moved_by_hand.get(record.image, {}).get(output)
        return by_hand or output_path(output, record.stem or self._stem(record.image))

    def _revise(self, record: Record) -> Record:
        self._plan.records[record.image], self._plan.changes_journal = record, True
        return record
