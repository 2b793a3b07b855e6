"""The networks with which a folder was measured."""

from dataclasses import dataclass

from defnet_deploy.errors import DefnetError
from defnet_deploy.execution.threads import Threads
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import OVERRIDES_FILE
from defnet_deploy.results.overrides import Overrides
from defnet_deploy.results.plan import Plan
from defnet_deploy.results.runs import FORMAT, Run
from defnet_deploy.screening.measuring import Remeasuring
from defnet_deploy.sheets import Sheet


@dataclass(frozen=True)
class Models:
    run: Run
    threads: Threads
    can_segment: bool

    @classmethod
    def open(cls, folder: ResultsFolder) -> "Models":
        """Refuses a folder whose values are not those that these networks and definitions give."""
        again, stored = Remeasuring(folder), folder.read_run()
        run, remedy = again.run, f"run `defnet measure {folder.name}` first"
        if not stored.measure:
            raise DefnetError(f"{folder.name} has not been measured; {remedy}")
        if stored.format != FORMAT or _makers(stored) != _makers(run):
            raise DefnetError(f"another release of defnet measured {folder.name}; {remedy}")
        plan = Plan(run, {}, Overrides(Sheet(folder.path / OVERRIDES_FILE, [])), [], needs_network=True)
        try:
            options = again.options(plan, "auto")
        except DefnetError:  # The masks are on disk, so only correcting one needs its model.
            plan.needs_network = False
            options = again.options(plan, "auto")
        model, *anatomy = again.models.values()
        threads = Threads(model, options, workers=1, anatomy=anatomy)
        threads.open(anatomy=True)
        return cls(stored, threads, plan.needs_network)

    def require_same(self, run: Run) -> None:
        if _makers(run) != _makers(self.run) or run.conflict_with(self.run):
            raise DefnetError("a run has changed this folder's models or settings; start `defnet review` again")

    def require_vessel_model(self) -> None:
        if not self.can_segment:
            raise DefnetError(
                f"a corrected or missing mask needs the model {self.run.model_name}, which has moved or changed;"
                " put it back, and start `defnet review` again"
            )

    def close(self) -> None:
        self.threads.close()


def _makers(run: Run) -> tuple[object, ...]:
    return run.definitions, run.model, run.anatomy, run.measure
