"""Decides what a command will do. Planning is pure: a dry run prints the very plan that a real one applies."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from defnet_deploy.analysis.scale import PixelSize, is_possible
from defnet_deploy.results.moves import Move
from defnet_deploy.results.naming import Output, name_digest, output_path, stem_namer
from defnet_deploy.results.overrides import Overrides
from defnet_deploy.results.records import Inventory, Record
from defnet_deploy.results.runs import Run
from defnet_deploy.results.snapshot import Snapshot
from defnet_deploy.results.stages import Fovea, Stages


@dataclass(frozen=True)
class Wishes:
    """What a command asks for."""

    run: Run
    overwrite: bool = False
    pixel_size: PixelSize | None = None
    adds_photos: bool = True
    """Without this, a photo whose content has changed is left for `segment`."""
    redo: bool = False
    """Whether an earlier release's masks may be replaced. Unlike `overwrite`, it erases no photo's results."""


class Task(NamedTuple):
    record: Record
    stem: str
    fovea: Fovea = None
    reason: str = ""
    obstacle: str = ""
    """Why its given mask is missing."""


@dataclass
class Plan:
    """Names of files are those before the moves."""

    run: Run
    records: dict[str, Record]
    overrides: Overrides
    own: list[str]
    inventory: Inventory = field(default_factory=Inventory)
    tasks: list[Task] = field(default_factory=list)
    to_set_aside: list[tuple[str, str]] = field(default_factory=list)
    """The user's files that no longer apply, each with its photo's digest."""
    to_delete: list[str] = field(default_factory=list)
    withdrawn: dict[str, Record] = field(default_factory=dict)
    """By stem, the photos of which nothing is to remain."""
    moves: list[Move] = field(default_factory=list)
    changes_journal: bool = False
    changes_overrides: bool = False
    drops_overrides: bool = False
    """Whether rows go although their photos were not withdrawn, so that a copy must be kept."""
    replaces_table: bool = False
    """Whether its values were made by another release or with other anatomy models, so that it must be kept."""
    outdates_report: bool = False
    needs_network: bool = False
    other_pixel_size: int = 0
    """The number of finished rows that keep another pixel size than the command gave."""
    passed_over: int = 0
    """The number of photos in the input that were withdrawn earlier."""
    warnings: list[str] = field(default_factory=list)


def make_plan(snapshot: Snapshot, wishes: Wishes) -> Plan:
    return _Planner(snapshot, wishes).plan()


class _Planner:
    def __init__(self, snapshot: Snapshot, wishes: Wishes) -> None:
        self._snapshot, self._wishes, self._input = snapshot, wishes, snapshot.input
        self._plan = Plan(wishes.run, dict(snapshot.records), snapshot.overrides, snapshot.input.own)
        self._plan.changes_journal, self._plan.passed_over = snapshot.is_revised, snapshot.input.withdrawn
        self._images = {*snapshot.inventory.images, *snapshot.records, *self._input.found}
        self._left = set(self._input.renames.values())
        self._stem = stem_namer(list((self._images - self._left).union(self._input.renames)))
        self._override_names: dict[str, str | None] = {}
        self._stages = Stages(wishes.run)

    def plan(self) -> Plan:
        plan, earlier, run = self._plan, self._snapshot.earlier, self._wishes.run
        has_same_input = bool(earlier and earlier.input == run.input)
        if has_same_input:
            self._forget_departed()
            self._follow_renames()
        else:
            self._forget_all()
        if plan.overrides.by_image.keys() & self._override_names.keys():
            plan.overrides, plan.changes_overrides = plan.overrides.renamed(self._override_names), True
        plan.tasks = [task for image in plan.own if (task := self._task_for(image))]

        mounts = {*self._snapshot.inventory.mounts * has_same_input, *self._input.mounts}
        plan.inventory = Inventory(sorted(self._images), sorted(mounts))
        if earlier and any(each.result for each in self._snapshot.records.values()):
            has_other_models = earlier.has_anatomy and earlier.anatomy != run.anatomy
            has_other_values = earlier.definitions != run.definitions or has_other_models
            plan.replaces_table = run.supersedes(earlier) or (has_other_values and not run.conflict_with(earlier))
        plan.changes_journal |= bool(earlier and earlier.format != run.format)
        plan.outdates_report = self._wishes.overwrite or plan.replaces_table or bool(plan.moves)
        return plan

    def _forget_all(self) -> None:
        for record in self._snapshot.records.values():
            self._release(record)
        self._plan.changes_journal = bool(self._plan.records)
        self._plan.records.clear()
        self._images = set(self._input.found)
        self._stem = stem_namer(self._input.found)

    def _forget_departed(self) -> None:
        """A photo that has left keeps its row while it has outputs or an override; --overwrite withdraws it."""
        plan, state = self._plan, self._input
        for image in sorted((state.absent | state.left_out) - self._left):
            record = plan.records.get(image) or Record.unprocessed(image)
            if record.stem and image in state.absent and self._wishes.overwrite:
                if record.corrections and state.may_hide_photos:
                    plan.warnings.append(f"Keeping {image} for now: it may have moved to where nothing can be read")
                    continue
                self._withdraw(record)
            elif record.stem or (image in plan.overrides.by_image and not self._wishes.overwrite):
                continue
            else:  # Without a record of them, its files may be anyone's.
                self._release(record)
                self._override_names[image] = None
            self._images.discard(image)
            plan.changes_journal |= bool(plan.records.pop(image, None))

    def _follow_renames(self) -> None:
        plan, renames = self._plan, self._input.renames
        earlier = self._snapshot.records
        for image, old_image in renames.items():
            old, displaced = earlier[old_image], earlier.get(image)
            if displaced and image not in self._left:
                if self._wishes.overwrite and image in plan.own:
                    self._withdraw(displaced)
                else:
                    self._release(displaced)
            if image not in self._left and {image, old_image} <= plan.overrides.by_image.keys():
                self._override_names[image] = None
                plan.drops_overrides |= not plan.withdrawn.get(displaced.stem if displaced else "")
            self._override_names[old_image] = image
            stem, finished = self._stem(image) * bool(old.stem), max(old.finished, (displaced or old).finished)
            record = replace(old, image=image, state=self._input.touched[image], stem=stem, finished=finished).revised()
            record = replace(record, former_names=(*old.former_names, (name_digest(old_image), self._snapshot.date)))
            outputs = [*(old.files | old.corrections), *self._snapshot.strangers.get(old_image, ())] if stem else []
            names = [(self._place(old, output), output_path(output, stem)) for output in outputs]
            plan.moves.append(
                Move(old_image, record, [(source, target) for source, target in names if source != target])
            )
        self._images -= self._left.difference(self._input.found)
        self._images |= renames.keys()
        for image in self._left:
            del plan.records[image]
        plan.records |= {move.record.image: move.record for move in plan.moves}
        for image in self._left.intersection(self._images).difference(plan.records):  # A new photo has taken its name.
            self._revise(Record.unprocessed(image))

    def _task_for(self, image: str) -> Task | None:
        plan, state, wishes = self._plan, self._input, self._wishes
        record, reason = plan.records.get(image) or Record.unprocessed(image), ""
        if image in state.changed and image not in self._left and image not in state.renames:
            reason = "the photo has changed"
            if wishes.adds_photos:
                self._release(record)
                record = self._revise(replace(Record.unprocessed(image), finished=record.finished).revised())
                self._doubt_override(image)
        elif (touched := state.touched.get(image)) and touched != record.state:
            record = self._revise(record.revised(state=touched))
        if image in state.unreachable:
            reason = "it is out of reach"
        elif wishes.overwrite and record.result:
            source = self._snapshot.records[state.renames.get(image, image)]
            plan.to_delete += [self._place(source, each) for each in source.files if each not in source.corrections]
            record, reason = self._revise(record.revised(result=None, failure=None, files={})), "--overwrite"

        given = state.given_masks.get(image, record.given_mask)
        obstacle, given = (given, None) if isinstance(given, str) else ("", given)
        pixel_size = self._pixel_size(record)
        if (given, pixel_size) != (record.given_mask, record.pixel_size):
            record = record.revised(given_mask=given, pixel_size=pixel_size)
            record = self._revise(record) if image in plan.records else record

        fovea = plan.overrides[image].fovea
        stale = self._stages.stale(record, fovea)
        if not (stale or reason or record.failure):
            return None
        plan.needs_network |= not obstacle and stale.needs_network(record)
        reason = reason or ("it failed" if record.failure else str(stale) if record.result else "new")
        return Task(record, record.stem or self._stem(image), fovea, reason, obstacle)

    def _pixel_size(self, record: Record) -> PixelSize | None:
        """A command fills in a finished row's pixel size, and replaces an estimate, but changes no other."""
        asked, result = self._wishes.pixel_size, record.result
        if asked and result:
            known = record.pixel_size if isinstance(record.pixel_size, float) else result.tagged_pixel_size_um
            if known and known != asked and is_possible(known, result.retina):
                self._plan.other_pixel_size += 1
                return record.pixel_size
        return asked or record.pixel_size

    def _doubt_override(self, image: str) -> None:
        """An override is tied to a name, so only the user can say whether it holds for other content."""
        plan = self._plan
        if (override := plan.overrides[image]).reviewed:
            plan.overrides = plan.overrides.with_override(image, override._replace(reviewed=False))
            plan.changes_overrides = True
        if any(override._replace(reviewed=False)):
            plan.warnings.append(f"{image} has changed; check that its row in overrides.csv still holds")

    def _release(self, record: Record) -> None:
        """Deletes a photo's files that are ours, and sets aside the rest."""
        users = [*record.corrections, *self._snapshot.strangers.get(record.image, ())]
        self._plan.to_set_aside += [(self._place(record, output), record.digest) for output in users]
        self._plan.to_delete += [self._place(record, output) for output in record.files if output not in users]

    def _withdraw(self, record: Record) -> None:
        """What is set aside here is erased with the rest, unless an identical photo stays."""
        self._release(record)
        self._plan.withdrawn[record.stem or self._stem(record.image)] = record
        if record.image not in self._input.renames:
            self._override_names[record.image] = None

    def _place(self, record: Record, output: Output) -> str:
        by_hand = self._snapshot.moved_by_hand.get(record.image, {}).get(output)
        return by_hand or output_path(output, record.stem or self._stem(record.image))

    def _revise(self, record: Record) -> Record:
        self._plan.records[record.image], self._plan.changes_journal = record, True
        return record
