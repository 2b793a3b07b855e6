"""`defnet withdraw`."""

from typing import Annotated

from typer import Argument, Exit

from defnet_deploy.cli.options import DryRun, Results
from defnet_deploy.cli.terminal import say, say_files
from defnet_deploy.errors import DefnetError


def withdraw(
    output: Results,
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Photos or subfolders, named as in the image column.")
    ],
    dry_run: DryRun = False,
) -> None:
    """Erase all that a results folder holds of some photos, and never segment them again."""
    from defnet_deploy.cli.running import saying_what_is_set_aside
    from defnet_deploy.results import withdrawal
    from defnet_deploy.results.folder import ResultsFolder

    folder = ResultsFolder(output)
    folder.read_run()
    if dry_run:
        planned = withdrawal.plan_withdrawal(folder, paths)
        say_files("Would erase the row of", planned.images)
        say_files("Would erase", planned.files)
        say_files("Would take their rows out of, or name", list(planned.documents))
        say("Would erase report.html, and write results.csv again")
        say_files("Would leave to you", planned.doubtful)
        say("Dry run: nothing was written")
        return

    with saying_what_is_set_aside(folder), folder.locked() as running:
        if running:
            raise DefnetError(f"another run is writing to {folder.name}; wait for it")
        planned = withdrawal.plan_withdrawal(folder, paths)
        left = withdrawal.erase(planned, folder)
        say(f"Withdrawn, and erased: {len(planned.images):,}, with {len(planned.files):,} files")
        say_files("Not erased, and may hold them", left)
        say_files("Identical to one of them, and kept", planned.twins)
        say_files("The photo itself is yours to delete", planned.photos)
        withdrawal.rebuild_table(planned, folder)
    raise Exit(1 if left else 0)
