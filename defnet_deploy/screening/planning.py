"""Brings a results folder in line with the photos as they are now, and lists what is left to do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from defnet_deploy.analysis.scale import is_possible
from defnet_deploy.results.corrections import reviewed
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import FROM_THE_MASK, REPORT_FILE, TABLE_FILE, output_path
from defnet_deploy.results.records import NOT_PROCESSED, Inventory, Record, Result, Run, Task
from defnet_deploy.results.shards import Shard
from defnet_deploy.screening.cohort import Cohort
from defnet_deploy.screening.joining import Request, Terms, agree_terms


@dataclass
class Plan:
    run: Run
    records: dict[str, Record]
    own: list[str]
    """This command's photos."""
    inventory: Inventory = field(default_factory=Inventory)
    tasks: list[Task] = field(default_factory=list)
    renamed: int = 0
    withdrawn: int = 0
    to_clean: list[Path] = field(default_factory=list)
    """Set-aside files that may hold photos which have left."""
    other_pixel_size: int = 0
    """Finished rows that keep another pixel size than the command gave."""


class Planner:
    """Needs the folder's lock."""

    def __init__(self, request: Request, folder: ResultsFolder, running: list[Shard]) -> None:
        self._request, self._folder, self._running = request, folder, running
        self._cohort = Cohort(request, folder, running)

    def plan(self, before_changes: Callable[[Run], None]) -> Plan:
        """`before_changes` gets the settings that will be in force, which include those that the folder keeps on."""
        request, folder, cohort = self._request, self._folder, self._cohort
        terms = agree_terms(request, folder, cohort.records, cohort.photos, self._running)
        before_changes(terms.run)
        plan = Plan(terms.run, cohort.records, list(filter(request.shard.holds, request.listing.images)))
        if terms.has_same_input:
            plan.renamed = cohort.follow_renames()
            cohort.forget_absent()
            cohort.forget_excluded()
            cohort.erase_set_aside()
        if terms.starts_afresh:
            self._clear(terms)
        if request.overwrite or plan.renamed:
            folder.custody.discard_document(REPORT_FILE)
        plan.tasks = [task for image in plan.own if (task := self._task_for(image, plan))]
        plan.inventory, plan.withdrawn = cohort.save(), len(cohort.withdrawn)
        if request.overwrite:
            digests = {record.digest for record in cohort.records.values()}
            plan.to_clean = folder.custody.set_aside.pictures_not_of(digests)
        folder.write_run(terms.run)
        return plan

    def _clear(self, terms: Terms) -> None:
        self._folder.custody.discard_document(TABLE_FILE)
        for record in list(self._cohort.records.values()):
            self._reset(record, record.given_pixel_size_um)
        if not terms.has_same_input:
            self._cohort.forget_all()

    def _reset(self, record: Record, pixel_size_um: float | None) -> Record:
        """At once, so that an interrupted run leaves no old result passing for a new one."""
        self._folder.custody.discard(record)
        return self._cohort.revise(
            record.revised(result=None, failure=NOT_PROCESSED, given_pixel_size_um=pixel_size_um)
        )

    def _task_for(self, image: str, plan: Plan) -> Task | None:
        asked, cohort, photos = self._request.pixel_size_um, self._cohort, self._cohort.photos
        if not (record := cohort.records.get(image)):
            return Task(image, cohort.stem(image), asked)
        if record.result and photos.has_changed(record):
            record = cohort.revise(self._reset(record, asked).revised(file_state=None, digest=""))
        elif record.result and not photos.is_untouched(record):
            if not photos.digest(image):  # Out of reach: it fails, and keeps its result.
                return Task(image, record.result.stem, record.given_pixel_size_um, record, bool(record.result.edit))
            record = cohort.revise(record.revised(file_state=photos.state(image)))
        if record.result and self._request.overwrite:
            record = self._reset(record, asked or record.given_pixel_size_um)
        if not record.result:
            return Task(image, cohort.stem(image), asked or record.given_pixel_size_um, record)

        current = reviewed(record, self._folder.custody)
        record = self._with_pixel_size(cohort.revise(current or record), plan)
        result = record.result
        assert result
        if current and (record.problem or self._is_complete(result, plan.run)):
            return None
        return Task(image, result.stem, record.given_pixel_size_um, record, keeps_edit=bool(current and result.edit))

    def _with_pixel_size(self, record: Record, plan: Plan) -> Record:
        """A command fills in a pixel size, but changes none."""
        asked, result = self._request.pixel_size_um, record.result
        if not (asked and result) or asked == result.pixel_size_um:
            return record
        if result.pixel_size_um and is_possible(result.pixel_size_um, result.retina):
            plan.other_pixel_size += 1
            return record
        return self._cohort.revise(record.with_result(pixel_size_um=asked).revised(given_pixel_size_um=asked))

    def _is_complete(self, result: Result, run: Run) -> bool:
        if not run.save <= {*result.files, *result.omitted} or not result.is_measured(run):
            return False
        if result.edit and run.save & FROM_THE_MASK and not result.edit.is_drawn:
            return False
        is_unchanged = self._folder.custody.is_unchanged
        others = ((output, file) for output, file in result.files.items() if output != "mask")
        return all(is_unchanged(output_path(output, result.stem), file) for output, file in others)
