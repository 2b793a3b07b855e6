"""`defnet info`."""

from contextlib import closing

from defnet_deploy import __version__
from defnet_deploy.cli.options import JsonFile, ModelFolder, announced_model
from defnet_deploy.cli.terminal import save_json, say, table
from defnet_deploy.errors import DefnetError
from defnet_deploy.text import printable


def info(model_folder: ModelFolder = None, json_file: JsonFile = None) -> None:
    """Show the model in use, and whether each backend can run."""
    from defnet_deploy.backends.options import Options
    from defnet_deploy.backends.protocol import describe
    from defnet_deploy.backends.runtimes import AUTO, RUNTIMES
    from defnet_deploy.backends.selection import choose_backend
    from defnet_deploy.hardware import Gpu, ask_driver, available_cores, processor_name
    from defnet_deploy.model.kinds import VESSELS
    from defnet_deploy.model.model_set import load_model_set

    model = announced_model(model_folder)
    about = model.description
    trained_on = ", ".join(f"{name} ({count})" for name, count in about.provenance.training_photos.items())
    say(f"  Folder: {model.folder}\n  Trained on: {trained_on}\n  Channels: {about.architecture.channels}")
    say(f"  Working diameter: {about.preprocessing.diameter}\n  Threshold: {about.threshold}")
    anatomy = [*load_model_set(model).values()][1:] if about.kind == VESSELS else []
    if anatomy:
        say(f"Anatomy: {' and '.join(map(str, anatomy))}")
    say(f"Processor: {processor_name()}, usable cores: {available_cores()}")
    gpu = ask_driver()
    say(f"GPU: {gpu}" + (", driver for CUDA {}.{}\n".format(*gpu.driver_cuda) if isinstance(gpu, Gpu) else "\n"))

    rows = []
    for name in (*RUNTIMES, AUTO):
        try:
            with closing(choose_backend(model, Options(backend=name)).backend) as backend:
                rows.append((name, "yes", describe(backend)))
        except DefnetError as error:
            rows.append((name, "no", str(error).removeprefix(f"the {name} backend cannot run: ")))
    table(("Backend", "Usable", "Details"), rows)
    if json_file:
        save_json(
            json_file,
            {
                "version": __version__,
                "model": {
                    "name": printable(model.name),
                    "hash": model.hash,
                    "folder": printable(str(model.folder)),
                    "description": about,
                },
                "anatomy": {each.name: each.hash for each in anatomy},
                "processor": processor_name(),
                "cores": available_cores(),
                "gpu": str(gpu) if isinstance(gpu, Gpu) else None,
                "backends": {
                    name: {"usable": usable == "yes", "details": printable(details)} for name, usable, details in rows
                },
            },
        )
