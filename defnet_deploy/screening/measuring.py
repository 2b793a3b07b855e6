"""Turns a results folder's own settings into a request, for the commands that take no input."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from defnet_deploy import __version__
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.runtimes import AUTO
from defnet_deploy.errors import DefnetError
from defnet_deploy.model.folder import BUNDLED_FOLDER, Model, load_model
from defnet_deploy.model.kinds import KINDS, VESSELS
from defnet_deploy.model.model_set import ModelSet, load_model_set
from defnet_deploy.model.precisions import INT8
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.plan import RunOptions
from defnet_deploy.results.runs import DEFINITIONS, FORMAT, Run, describe_run
from defnet_deploy.screening.discovery import Listing, list_photos
from defnet_deploy.screening.request import Request
from defnet_deploy.screening.upgrading import require_not_later, successor, superseded_error


class Remeasuring:
    """The folder's run under today's definitions, with its models wherever they can still be found."""

    def __init__(
        self, folder: ResultsFolder, model: Path | None = None, anatomy: Sequence[Path] = (), *, redo: bool = False
    ) -> None:
        """A superseded folder needs `redo`, or a copy of its retired model."""
        earlier = read_resumable_run(folder)
        if earlier.is_superseded and redo:
            earlier = successor(earlier)
        elif earlier.is_superseded and not _can_go_on_with(earlier, model):
            raise superseded_error(folder, earlier)
        self._vessel_model = _vessel_model(earlier, model)
        # The masks are on disk, so most work needs no vessel model, and any will do in its place.
        self.models: ModelSet = load_model_set(self._vessel_model or BUNDLED_FOLDER, _anatomy_models(earlier, anatomy))
        vessels, *others = self.models.values()
        preprocessing = vessels.description.preprocessing
        if not self._vessel_model:
            preprocessing = earlier.preprocessing or preprocessing
        current = replace(
            earlier, format=FORMAT, version=__version__, definitions=DEFINITIONS, preprocessing=preprocessing
        )
        self.run = current.with_anatomy(others)

    def request(self, options: RunOptions) -> Request:
        """For all recorded photos, wherever in the input folder they now lie."""
        listing = Listing(Path(options.run.input), given={"."})
        with suppress(DefnetError):  # Without the photos, overrides still reach the table.
            listing = list_photos([listing.root])
        return Request(listing, options)

    def options_if_possible(self, backend: str) -> Options:
        """Those that made the masks, unless their model is gone: then only work that needs no new mask can be done."""
        return self.options(backend, needs_network=self.can_segment)

    @property
    def can_segment(self) -> bool:
        try:
            self.options(AUTO, needs_network=True)
        except DefnetError:
            return False
        return True

    def options(self, backend: str, *, needs_network: bool) -> Options:
        """Those that made the masks, where any must be made again."""
        run = self.run
        if not needs_network:
            return Options(backend=backend, flips=run.flips)
        options = Options(
            backend=backend,
            precision=INT8.name if run.int8_graph else None,
            tile=run.tile,
            stride=run.stride,
            flips=run.flips,
            threshold=run.threshold,
        )
        if not self._vessel_model or describe_run(self.models, options).int8_graph != run.int8_graph:
            raise DefnetError(
                f"some photos need the model {run.model_name}, which has moved or changed; name it with --model"
            )
        return options


def read_resumable_run(folder: ResultsFolder) -> Run:
    run = folder.read_run()
    folder.require_journal()
    require_not_later(folder, run)
    if not run.is_resumable:
        raise DefnetError(
            f"{folder.name} holds results from an earlier release of defnet; segment them into a new folder"
        )
    return run


def _can_go_on_with(run: Run, named: Path | None) -> bool:
    """Whether the user has named a copy of the retired model, and it would still give the same masks."""
    is_same_method = run.definitions.vessels == DEFINITIONS.vessels and not run.masks_are_given
    return bool(is_same_method and named and load_model(named).hash == run.model)


def _vessel_model(run: Run, named: Path | None) -> Model | None:
    if run.masks_are_given:  # It serves only to find the disc and fovea.
        return load_model(BUNDLED_FOLDER)
    if named:
        if (model := load_model(named)).hash != run.model:
            raise DefnetError(
                f"the masks are from {run.model_name}, not {model}; `defnet segment --overwrite` changes that"
            )
        return model
    with suppress(DefnetError):
        if run.model_source and (model := load_model(run.model_source)).hash == run.model:
            return model
    return None


def _anatomy_models(run: Run, named: Sequence[Path]) -> list[Model]:
    """Those that are named, and for any other kind the folder's own."""
    models = [load_model(each) for each in named]
    kinds = [kind for kind in KINDS.values() if kind != VESSELS]
    for kind, source, name, recorded in zip(kinds, run.anatomy_sources, run.anatomy_names, run.anatomy, strict=False):
        if run.has_anatomy and source != kind.name and all(model.description.kind != kind for model in models):
            with suppress(DefnetError):
                if (model := load_model(source)).hash == recorded:
                    models.append(model)
                    continue
            raise DefnetError(f"the folder's model {name} has moved or changed; name it, or another, with --anatomy")
    return models
