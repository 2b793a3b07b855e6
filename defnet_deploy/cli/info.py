"""`defnet info`."""

from contextlib import closing

from defnet_deploy.cli.options import ModelFolder, announced_model
from defnet_deploy.cli.terminal import say, table
from defnet_deploy.errors import DefnetError


def info(model_folder: ModelFolder = None) -> None:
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
    if about.kind == VESSELS:
        _, *anatomy = load_model_set(model).values()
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
