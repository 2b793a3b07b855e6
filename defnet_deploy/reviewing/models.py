"""The networks with which a folder was measured."""

from dataclasses import dataclass

from defnet_deploy.backends.options import Options
from defnet_deploy.backends.runtimes import CPU
from defnet_deploy.errors import DefnetError
from defnet_deploy.execution.threads import Threads
from defnet_deploy.model.folder import BUNDLED_FOLDER, load_model
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.runs import FORMAT, Run
from defnet_deploy.screening.measuring import Remeasuring, read_resumable_run
from defnet_deploy.screening.upgrading import update_command


@dataclass(frozen=True)
class Models:
    run: Run
    threads: Threads
    can_segment: bool
    why_uncorrectable: str = ""
    """Set where another release made the results. They are then shown as stored, and no network runs."""

    @classmethod
    def open(cls, folder: ResultsFolder) -> "Models":
        stored = read_resumable_run(folder)
        again, command = None if stored.is_superseded else Remeasuring(folder), update_command(folder, stored)
        if not again or stored.format != FORMAT or _makers(stored) != _makers(again.run):
            reason = f"another release made these results, so they cannot be corrected until you run {command}"
            return cls(stored, Threads(load_model(BUNDLED_FOLDER), Options(backend=CPU.name), workers=1), False, reason)
        if not stored.measure:
            raise DefnetError(f"{folder.name} has not been measured; run {command} first")
        model, *anatomy = again.models.values()
        threads = Threads(model, again.options_if_possible("auto"), workers=1, anatomy=anatomy)
        threads.open(anatomy=True)
        return cls(stored, threads, again.can_segment)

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
