"""`defnet withdraw`."""

from typing import Annotated

from typer import Argument, Exit, Option

from defnet_deploy.cli.options import DryRun, Results
from defnet_deploy.cli.terminal import say, say_files
from defnet_deploy.errors import DefnetError


def withdraw(
    output: Results,
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="Photos or subfolders, named as in the image column.")
    ] = None,
    participant: Annotated[
        list[str] | None, Option(metavar="ID", help="All photos of this participant of the study. May be repeated.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Erase all that a results folder holds of some photos, and never segment them again."""
    from defnet_deploy.cli.running import saying_what_is_set_aside
    from defnet_deploy.results.folder import ResultsFolder
    from defnet_deploy.results.naming import unescaped
    from defnet_deploy.withdrawing import job

    folder = ResultsFolder(output)
    folder.read_run()
    if not (paths or participant):
        raise DefnetError("name the photos or subfolders to withdraw, or give --participant ID")
    who = paths or (), participant or ()
    if dry_run:
        planned, left = job.preview(folder, *who)
        say_files("Would erase the row of", [record.image for record in planned.leaving])
        say_files("Would erase", planned.files)
        say("Would take them out of the history, overrides.csv, any study's tables and set-aside tables")
        say("Would erase report.html, and write results.csv again")
        say_files("Would leave to you", left, most=len(left))
        say("Dry run: nothing was written")
        return

    with saying_what_is_set_aside(folder), job.withdrawing(folder, *who) as (planned, left):
        say(f"Withdrawn, and erased: {len(planned.leaving):,}; files of theirs: {len(planned.files):,}")
        say_files("Not erased, and may hold them", left, most=len(left))
        say_files("Identical to one of them, and kept", planned.twins)
        if (study := folder.study.read_settings()) and study.ids:
            say_files("Your table of participants is yours to clean", [unescaped(study.ids)])
        say_files("The photo itself is yours to delete", planned.photos)
    raise Exit(1 if left else 0)
