"""Turns a row into a scene: its photo with all that the stages find in it. The last few stay in memory."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.errors import DefnetError, blaming_the_photo
from defnet_deploy.files import content_digest
from defnet_deploy.imaging.canvases.canvas import Canvas, prepare
from defnet_deploy.model.kinds import Kind
from defnet_deploy.results.making import Making
from defnet_deploy.results.outputs import Outputs
from defnet_deploy.results.records import FileState
from defnet_deploy.results.rows import Row
from defnet_deploy.results.stages import Stages
from defnet_deploy.reviewing.models import Models
from defnet_deploy.reviewing.vessels import Traced, list_vessels
from defnet_deploy.segmentation import Anatomy, Segmentation

Value = TypeVar("Value")
_KEPT = 4


@dataclass(frozen=True, eq=False)
class Scene:
    found: Segmentation

    @property
    def anatomy(self) -> Anatomy:
        assert self.found.anatomy
        return self.found.anatomy

    @cached_property
    def vessels(self) -> list[Traced]:
        """The page names a vessel by its place here."""
        return list_vessels(self.anatomy.survey)

    def measure(self, row: Row) -> Row:
        """Gives the row as the table will have it, once that has caught up."""
        record, stages, result = row.record, Stages(row.run), row.record.result
        if result and row.stale.measurements:
            findings, made_from = (
                self.found.findings(regions=row.run.regions),
                stages.expected(record, row.override.fovea),
            )
            result = msgspec.structs.replace(
                result, made_from=made_from.stages, values=findings.values, notes=tuple(findings.notes)
            )
        return Row(msgspec.structs.replace(record, result=result, failure=None), row.override, stages)


class _Recent(Generic[Value]):
    """Unlike `lru_cache`, it takes a key apart from the arguments."""

    def __init__(self, size: int) -> None:
        self._size, self._values, self._lock = size, dict[object, Value](), threading.Lock()

    def get(self, key: object, make: Callable[[], Value]) -> Value:
        known = self._values.get(key)
        value = make() if known is None else known
        with self._lock:
            self._values.pop(key, None)
            self._values[key] = value
            if len(self._values) > self._size:
                del self._values[next(iter(self._values))]
        return value


class Studio:
    """It writes nothing, and serves any thread. Its methods raise `DefnetError` for a photo that cannot be shown."""

    def __init__(self, models: Models, outputs: Outputs) -> None:
        self._models, self._outputs, pipeline = models, outputs, models.threads.segmenter.pipeline
        self._canvases, self._scenes = _Recent[Canvas](_KEPT), _Recent[Scene](_KEPT)
        self._masks, self._modelled = _Recent[Segmentation](_KEPT), _Recent[Segmentation](_KEPT)
        answers = _Recent[Floats](_KEPT * (len(pipeline.models) + 1))

        def infer(kind: Kind, inputs: Pixels, inside: Mask) -> Floats:
            key = kind.name, inputs.shape, content_digest(inputs.tobytes() + inside.tobytes())
            return answers.get(key, lambda: pipeline.infer(kind, inputs, inside))

        self.pipeline = replace(pipeline, infer=infer)
        """Most edits leave the networks' inputs as they were, so it remembers their answers."""

    def canvas(self, row: Row) -> Canvas:
        path, settings = Path(row.run.input, row.record.image), row.run.preprocessing

        def read() -> Canvas:
            try:
                content = path.read_bytes()
            except OSError as error:
                raise DefnetError(
                    f"the photo is out of reach: {path}: {error.strerror}."
                    " Connect its disk; or if it has moved, run `defnet segment` on its new place"
                ) from None
            if content_digest(content) != row.record.digest:
                raise DefnetError("the photo has changed since it was segmented; run `defnet segment`")
            with blaming_the_photo():
                return prepare(content, settings) if settings else self.pipeline.prepare(content)

        return self._canvases.get((row.record.digest, FileState.of(path)), read)

    def scene(self, row: Row) -> Scene:
        """The row's mask must be on disk."""
        record, fovea, canvas = row.record, row.override.fovea, self.canvas(row)
        making = Making(b"", row.run, record, fovea, self._outputs)
        mask_key = record.digest, (record.corrections.get("mask") or record.files["mask"]).digest

        def build() -> Scene:
            drawings = making.drawings(canvas)
            found = self._masks.get(mask_key, lambda: self.pipeline.predict(canvas, making.mask(canvas, drawings)))
            # The model's mask is remembered from before its correction, which spares running its network.
            is_models = not record.has_users_mask
            modelled = self._modelled.get(record.digest, lambda: found if is_models else self._segment(canvas))
            return Scene(self.pipeline.with_anatomy(found, drawings, found if is_models else modelled))

        with blaming_the_photo():
            return self._scenes.get((mask_key, Stages(row.run).expected(record, fovea).stages), build)

    def _segment(self, canvas: Canvas) -> Segmentation:
        self._models.require_vessel_model()
        return self.pipeline.predict(canvas)
