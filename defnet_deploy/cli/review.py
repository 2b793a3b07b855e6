"""`defnet review`."""

import gc
import getpass
import secrets
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Option

from defnet_deploy.cli.cores import leave_cores_to_photos
from defnet_deploy.cli.interrupts import stop_watching_interrupts
from defnet_deploy.cli.options import Results
from defnet_deploy.cli.terminal import say, warn
from defnet_deploy.extras import require_extra
from defnet_deploy.text import printable

_IDLE_CONNECTION_SECONDS = 60


def review(
    output: Results = Path("defnet-out"),
    port: Annotated[int, Option(min=0, max=65535, metavar="P", help="0 takes any free one.")] = 0,
    grader: Annotated[
        str | None, Option(metavar="NAME", help="The name that the history of edits records. By default your login.")
    ] = None,
    hide_values: Annotated[
        bool, Option("--hide-values", help="Show no measurement, so that none can sway a correction.")
    ] = False,
) -> None:
    """Check and correct a measured results folder, on a local page."""
    require_extra("serve", "reviewing")
    leave_cores_to_photos()
    from defnet_deploy.cli.running import saying_what_is_set_aside
    from defnet_deploy.results.folder import ResultsFolder
    from defnet_deploy.results.naming import TABLE_FILE
    from defnet_deploy.results.state import FolderState
    from defnet_deploy.results.unused import unused_work
    from defnet_deploy.reviewing.app import create_app
    from defnet_deploy.reviewing.launching import has_desktop, opened_in_browser
    from defnet_deploy.reviewing.models import Models
    from defnet_deploy.reviewing.session import ReviewSession
    from defnet_deploy.serving import access
    from defnet_deploy.serving.server import run_server

    folder, token, address = ResultsFolder(output), secrets.token_urlsafe(24), access.parse_host("localhost", None)
    with saying_what_is_set_aside(folder), ExitStack() as held:
        listener = held.enter_context(access.listen(address, port))
        models = held.enter_context(closing(Models.open(folder)))
        say(f"Reading {output}")
        session = ReviewSession(
            state := FolderState(folder), models, printable(grader or getpass.getuser()), is_blind=hide_values
        )
        gc.freeze()  # A walk through a large cohort's records would hold up an edit.
        link = f"http://{address}:{listener.getsockname()[1]}/#{token}"
        if has_desktop():
            held.enter_context(opened_in_browser(link))
        welcome = f"Review at {link}\nWhoever has this link can see the photos. Ctrl-C ends the review"
        if models.why_uncorrectable:
            welcome += f"\nYou can look, accept and exclude; {models.why_uncorrectable}"
        if unused := sum(map(len, unused_work(state, is_running=True).values())):  # No photo's name is logged.
            welcome += f"\nFiles and cells of yours that do not count: {unused:,}; `defnet report` names them"
        stop_watching_interrupts()
        run_server(create_app(session, token), listener, _IDLE_CONNECTION_SECONDS, lambda: say(welcome))
        if session.close():
            say(f"Results: {output / TABLE_FILE}")
        else:
            catch_up = "report" if models.why_uncorrectable else "measure"
            warn(f"All edits are saved, but the table lacks some; run `defnet {catch_up} {output}`")
