"""A withdrawal from start to end: take in people's new work, plan, erase, and write the table again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.edited_outputs import adopt_outputs
from defnet_deploy.results.edited_overrides import adopt_overrides
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.state import FolderState
from defnet_deploy.withdrawing.erasing import erase, unvouched_files
from defnet_deploy.withdrawing.plan import Withdrawal, plan_withdrawal


def preview(folder: ResultsFolder, paths: Sequence[str], participants: Sequence[str]) -> tuple[Withdrawal, list[Path]]:
    """Gives the plan, and the files that it would leave to the user. Writes nothing."""
    planned = plan_withdrawal(state := _read(folder), paths, participants)
    return planned, sorted({*unvouched_files(state)}.difference(planned.files))


@contextmanager
def withdrawing(
    folder: ResultsFolder, paths: Sequence[str], participants: Sequence[str]
) -> Iterator[tuple[Withdrawal, list[Path]]]:
    """Yields the same once all is erased, and before the table is written, which a bad overrides.csv can prevent."""
    with folder.locked() as running:
        if running:
            raise DefnetError(f"another run is writing to {folder.name}; wait for it")
        planned = plan_withdrawal(state := _read(folder), paths, participants)
        yield planned, erase(planned, state)
        try:
            adopt_overrides(state)
        except DefnetError as error:
            raise DefnetError(
                f"{error}. The photos are erased; mend it, and `defnet report` writes the table"
            ) from None
        state.save()
        state.write_table()


def _read(folder: ResultsFolder) -> FolderState:
    state = FolderState(folder)
    adopt_outputs(state, sorted(state.records))
    with suppress(DefnetError):  # Nothing may hold up a withdrawal.
        adopt_overrides(state)
    return state
