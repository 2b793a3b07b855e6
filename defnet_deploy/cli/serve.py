"""`defnet serve`."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from defnet_deploy.cli import options
from defnet_deploy.cli.cores import leave_cores_to_photos
from defnet_deploy.cli.interrupts import stop_watching_interrupts
from defnet_deploy.cli.terminal import say
from defnet_deploy.extras import require_extra


def serve(
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    token_file: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="Holds the token that clients must send. Or set DEFNET_TOKEN."),
    ] = None,
    model_folder: options.ModelFolder = None,
    anatomy_folders: options.AnatomyModels = None,
    backend: options.BackendName = "auto",
    precision: options.PrecisionName = None,
    threshold: options.Threshold = None,
    flips: options.Flips = False,
    engine: options.Engine = None,
    workers: Annotated[int | None, Option(min=1, help="Photos at once. Default: by cores.")] = None,
    queue: Annotated[int, Option(min=0, help="Requests that may wait for a worker.")] = 64,
    max_body: Annotated[int, Option(min=1, metavar="MB", help="The largest file that is taken.")] = 100,
    upload_timeout: Annotated[int, Option(min=1, metavar="SECONDS", help="For a file to arrive.")] = 60,
) -> None:
    """Keep a model warm, and segment the photos that are posted to /segment."""
    require_extra("serve", "serving")
    leave_cores_to_photos()
    from defnet_deploy.backends.options import Options
    from defnet_deploy.execution.threads import Threads
    from defnet_deploy.model.model_set import load_model_set
    from defnet_deploy.results.runs import describe_run
    from defnet_deploy.serving import access
    from defnet_deploy.serving.admission import Limits
    from defnet_deploy.serving.app import create_app
    from defnet_deploy.serving.server import run_server
    from defnet_deploy.serving.service import Service

    token = access.checked_token(
        token_file.read_text("utf-8-sig", "replace") if token_file else os.environ.get(access.TOKEN_VARIABLE)
    )
    address = access.parse_host(host, token)
    chosen = Options(backend=backend, precision=precision, threshold=threshold, flips=flips, engine=engine)
    models = load_model_set(options.announced_model(model_folder), anatomy_folders or ())
    model, *anatomy = models.values()
    with access.listen(address, port) as listener, closing(Threads(model, chosen, workers, anatomy=anatomy)) as threads:
        say(f"Backend: {threads}")
        limits = Limits(body_mb=max_body, queue=queue, upload_seconds=upload_timeout)
        app = create_app(Service(threads, describe_run(models, chosen)), limits, token)
        url = f"http://{f'[{address}]' if address.version == 6 else address}:{listener.getsockname()[1]}"
        stop_watching_interrupts()
        run_server(
            app, listener, upload_timeout, lambda: say(f"Serving at {url}" + (", with a token" if token else ""))
        )
