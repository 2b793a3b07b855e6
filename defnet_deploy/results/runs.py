"""The settings that all rows of a results folder share."""

from operator import gt

import msgspec

from defnet_deploy import __version__
from defnet_deploy.backends.options import Options
from defnet_deploy.files import content_digest
from defnet_deploy.model.folder import BUNDLED_ANATOMY, BUNDLED_MODELS, Model, describe_model
from defnet_deploy.model.model_set import ModelSet
from defnet_deploy.model.precisions import INT8
from defnet_deploy.results.naming import OF_ANATOMY, Output
from defnet_deploy.settings import Preprocessing
from defnet_deploy.text import printable

FORMAT = 5


class Definitions(msgspec.Struct, frozen=True):
    """A version for each stage. Raise one whenever the same inputs would give that stage another result."""

    vessels: int
    quality: int
    anatomy: int
    measurements: int
    dicom: int
    comparison: int = 0


DEFINITIONS = Definitions(vessels=1, quality=4, anatomy=3, measurements=4, dicom=2, comparison=1)


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """The content of defnet-run.json."""

    format: int = FORMAT
    version: str = ""
    """The release that last wrote to the folder; each result has its own."""
    definitions: Definitions
    input: str
    model: str
    """The vessel model's hash."""
    model_name: str
    model_source: str = ""
    """A bundled model's name, or a folder, by which `defnet measure` finds it again."""
    preprocessing: Preprocessing | None = None
    """The vessel model's, which decides how a photo is decoded even where that model need not run."""
    threshold: float
    tile: int
    stride: int
    flips: bool = False
    int8_graph: str = ""
    """Its digest, if one ran. FP32 and FP16 give nearly the same masks and may share a table; calibrations may not."""
    masks_are_given: bool = False
    anatomy: tuple[str, ...] = ()
    """The anatomy models' hashes, which count only once anatomy is asked for."""
    anatomy_names: tuple[str, ...] = ()
    anatomy_sources: tuple[str, ...] = ()
    save: frozenset[Output]
    measure: bool
    regions: bool = False
    columns: tuple[str, ...] = ()
    """Those of the table, so that a later release rebuilds it as it was."""

    @property
    def has_anatomy(self) -> bool:
        return self.measure or bool(self.save & {*OF_ANATOMY, "segments"})

    @property
    def is_resumable(self) -> bool:
        """Whether its photos are known by their content. Releases before 0.3.0 did not record that."""
        return self.definitions.vessels > 0

    @property
    def is_from_later_release(self) -> bool:
        return any(map(gt, msgspec.structs.astuple(self.definitions), msgspec.structs.astuple(DEFINITIONS)))

    @property
    def has_retired_model(self) -> bool:
        """Whether its vessel model was a bundled one, whose name now belongs to other weights."""
        folder = BUNDLED_MODELS.get(self.model_source)
        return bool(folder and describe_model(folder).hash != self.model)

    @property
    def is_superseded(self) -> bool:
        """Whether this release would make other masks with the same command, so that `defnet redo` is the way on."""
        has_other_masks = self.has_retired_model or self.definitions.vessels != DEFINITIONS.vessels
        return has_other_masks and self.is_resumable and not self.is_from_later_release

    @property
    def updating_command(self) -> str:
        """The command that brings a folder of this run up to date."""
        return "redo" if self.is_superseded else "measure"

    def supersedes(self, earlier: "Run") -> bool:
        """Whether this run would replace the masks of a superseded one, on the same photos."""
        is_same = (self.model, self.definitions.vessels) == (earlier.model, earlier.definitions.vessels)
        return earlier.is_superseded and self.input == earlier.input and not is_same

    def with_anatomy(self, models: list[Model]) -> "Run":
        return msgspec.structs.replace(
            self,
            anatomy=tuple(each.hash for each in models),
            anatomy_names=tuple(printable(str(each)) for each in models),
            anatomy_sources=tuple(map(_source, models)),
        )

    def conflict_with(self, earlier: "Run") -> str | None:
        """Why this run's masks may not join those of an earlier one."""
        if self.definitions.vessels != earlier.definitions.vessels:
            return "an earlier release of defnet"
        if self.input != earlier.input:
            return f"another input folder, {earlier.input}"
        if self.masks_are_given != earlier.masks_are_given:
            return f"a run {'with' if earlier.masks_are_given else 'without'} --vessels"
        if self.flips != earlier.flips:
            return f"a run {'with' if earlier.flips else 'without'} --flips"
        if self.masks_are_given:
            return None
        if self.model != earlier.model:
            return f"another model, {earlier.model_name}"
        if self.threshold != earlier.threshold:
            return f"another threshold, {earlier.threshold}"
        if (self.tile, self.stride) != (earlier.tile, earlier.stride):
            return f"other settings, --tile {earlier.tile} --stride {earlier.stride}"
        if bool(self.int8_graph) != bool(earlier.int8_graph):
            return f"a run {'with' if earlier.int8_graph else 'without'} --precision int8"
        if self.int8_graph != earlier.int8_graph:
            return "another calibration of this model's INT8 graph"
        return None

    def changes_anatomy_of(self, earlier: "Run") -> bool:
        """A bundled model that a release has replaced is an upgrade, not the user's change."""
        models = zip(self.anatomy, earlier.anatomy, self.anatomy_sources, earlier.anatomy_sources, strict=False)
        return earlier.has_anatomy and any(
            ours != theirs and not {*sources} <= BUNDLED_ANATOMY.keys() for ours, theirs, *sources in models
        )

    def continuing(self, earlier: "Run") -> "Run":
        """What was once asked for stays on, so that all rows have the same."""
        return msgspec.structs.replace(
            self,
            save=self.save | earlier.save,
            measure=self.measure or earlier.measure,
            regions=self.regions or earlier.regions,
        )


def describe_run(models: ModelSet, options: Options) -> Run:
    """A run that makes masks alone, and has no input yet."""
    model, *anatomy = models.values()
    return Run(
        version=__version__,
        definitions=DEFINITIONS,
        input="",
        model=model.hash,
        model_name=printable(str(model)),
        model_source=_source(model),
        preprocessing=model.description.preprocessing,
        threshold=options.threshold or model.description.threshold,
        tile=options.tiling.tile,
        stride=options.tiling.stride,
        flips=options.flips,
        int8_graph=content_digest(model.read_graph(INT8)) if options.precision == INT8.name else "",
        save=frozenset(["mask"]),
        measure=False,
    ).with_anatomy(anatomy)


def _source(model: Model) -> str:
    return model.bundled_name or printable(str(model.folder.resolve()))
