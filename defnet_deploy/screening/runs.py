"""The settings of a run, as results record them."""

from defnet_deploy import __version__
from defnet_deploy.backends.options import Options
from defnet_deploy.files import content_digest
from defnet_deploy.model.model_set import ModelSet
from defnet_deploy.model.precisions import INT8
from defnet_deploy.results.records import FORMAT, Run
from defnet_deploy.text import printable


def describe_run(models: ModelSet, options: Options) -> Run:
    """Of masks alone, and with no input yet."""
    model, *anatomy = models.values()
    return Run(
        format=FORMAT,
        version=__version__,
        input="",
        model=model.hash,
        model_name=printable(str(model)),
        threshold=options.threshold or model.description.threshold,
        tile=options.tiling.tile,
        stride=options.tiling.stride,
        flips=options.flips,
        int8_graph=content_digest(model.read_graph(INT8)) if options.precision == INT8.name else "",
        anatomy=tuple(each.hash for each in anatomy),
        anatomy_names=tuple(printable(str(each)) for each in anatomy),
        save=frozenset(["mask"]),
        measure=False,
    )
