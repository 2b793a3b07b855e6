"""Source in, Segmentation out."""

import weakref
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Self, Unpack

from defnet_deploy.analysis.measurements import Measurements, measure_retina
from defnet_deploy.analysis.quality import Quality, assess
from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.backends.options import OptionChanges, Options
from defnet_deploy.backends.predictor import Predictor
from defnet_deploy.backends.selection import choose_backend
from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.canvas import Canvas, Source, prepare, require_channels
from defnet_deploy.model.description import VESSELS
from defnet_deploy.model.folder import Model, load_model


@dataclass(frozen=True, eq=False)
class Segmentation:
    """One photo's result. `mask`, `probability` and `fov` have the photo's size as displayed, and are made on use."""

    canvas: Canvas = field(repr=False)
    canvas_probability: Floats = field(repr=False)
    threshold: float
    options: Options
    """As they were in force: they name the backend and precision that ran."""

    @cached_property
    def probability(self) -> Floats:
        """From 0 to 1, and 0 outside the retina."""
        return self.canvas.to_photo(self.canvas_probability)

    @cached_property
    def mask(self) -> Mask:
        """True on vessels: where `probability`, to within 2/255, exceeds `threshold`."""
        return self.canvas.to_mask(self.canvas_probability, self.threshold)

    @cached_property
    def fov(self) -> Mask:
        """True on the retina."""
        return self.canvas.fov()

    @cached_property
    def quality(self) -> Quality:
        return assess(self.canvas, self.canvas_probability, self.threshold)

    @cached_property
    def measurements(self) -> Measurements:
        return measure_retina(self.mask, self.canvas.retina)

    def with_mask(self, mask: Mask) -> Self:
        """A copy that has, and is measured from, a corrected mask."""
        corrected = replace(self)
        vars(corrected)["mask"] = mask
        return corrected


class Segmenter:
    """Segments fundus photos. One instance serves any number of threads, and on a GPU batches their photos.

    Args:
        model: A model folder, "bundled" or "accurate"; by default ./defnet-model if there is one, else "bundled".
        backend: Like any other of the `Options`, it may be given by itself, and then overrides `options`.
    """

    def __init__(
        self,
        model: str | PathLike[str] | Model | None = None,
        backend: str | None = None,
        *,
        options: Options | None = None,
        **changes: Unpack[OptionChanges],
    ) -> None:
        options = options or Options()
        options = replace(options, backend=backend or options.backend, **changes)
        self.model = model if isinstance(model, Model) else load_model(model)
        about = self.model.description
        require_channels(about.inputs)
        if VESSELS not in about.outputs:
            raise DefnetError(f"{self.model.folder} marks {', '.join(about.outputs)}, not vessels")
        choice = choose_backend(self.model, options)
        self.backend, self.passed_over = choice.backend, choice.passed_over
        self.options = replace(options, backend=self.backend.name, precision=self.backend.precision.name)
        self._predictor = Predictor(self.backend, self.options, about.inputs)
        # The batching threads would keep a forgotten Segmenter's GPU memory for ever.
        self._release = weakref.finalize(self, self._predictor.close)

    def segment(self, photo: Source) -> Segmentation:
        """Take a path, a file's bytes or an RGB array. Raises `PhotoError` if it cannot be read or shows no retina."""
        return self.predict(self.prepare(photo))

    def prepare(self, photo: Source) -> Canvas:
        """The first half of `segment`: all that comes before the network."""
        return prepare(photo, self.model.description.preprocessing)

    def predict(self, canvas: Canvas) -> Segmentation:
        """The second half of `segment`."""
        about = self.model.description
        vessels = self.find_vessels(canvas.channels(about.inputs), canvas.inside)
        return Segmentation(canvas, vessels, about.threshold, self.options)

    def find_vessels(self, pixels: Pixels, inside: Mask) -> Floats:
        """The network's part of `predict`, for a canvas that lies in another process."""
        vessels: Floats = self._predictor.probabilities(pixels, inside)[self.model.description.outputs.index(VESSELS)]
        return vessels

    def close(self) -> None:
        """Release the backend's threads and GPU memory. Predictions under way end with a `DefnetError`."""
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
