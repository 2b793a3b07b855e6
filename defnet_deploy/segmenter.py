"""Source in, Segmentation out."""

import io
import weakref
from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import Self, Unpack

from defnet_deploy.analysis.drawings import Drawings, check_disc, checked_fovea, checked_mask
from defnet_deploy.arrays import Floats, Mask
from defnet_deploy.backends.networks import Networks
from defnet_deploy.backends.options import OptionChanges, Options
from defnet_deploy.errors import Cause, DefnetError, PhotoError, blaming_the_photo
from defnet_deploy.hardware import available_cores
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.decoding.limits import PixelBudget
from defnet_deploy.imaging.decoding.sources import Held, Source, take
from defnet_deploy.model.kinds import VESSELS
from defnet_deploy.model.model_set import ModelSource, load_model_set
from defnet_deploy.parallel import ordered_map
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.segmentation import Segmentation

_ONE_PHOTO = (str, bytes, bytearray, memoryview, io.IOBase)


class Segmenter:
    """Segments fundus photos. One instance serves any number of threads, and on a GPU batches their photos.

    Args:
        model: A model folder, "bundled" or "accurate"; by default ./defnet-model unless clearly worse, else "bundled".
        backend: Like any other of the `Options`, it may be given by itself, and then overrides `options`.
        anatomy_models: Folders to use in place of the bundled "arteries" and "landmarks".
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        backend: str | None = None,
        *,
        anatomy_models: Iterable[ModelSource] = (),
        options: Options | None = None,
        **changes: Unpack[OptionChanges],
    ) -> None:
        options = options or Options()
        self.models = load_model_set(model, anatomy_models)
        self.model = self.models[VESSELS]
        self.networks = Networks(self.models, replace(options, backend=backend or options.backend, **changes))
        self.backend, self.passed_over = self.networks.choice.backend, self.networks.choice.passed_over
        self.options = self.networks.options
        descriptions = {kind: each.description for kind, each in self.models.items()}
        self.pipeline = Pipeline(descriptions, self.options, self.networks.infer)
        # The batching threads would keep a forgotten Segmenter's GPU memory for ever.
        self._release = weakref.finalize(self, self.networks.close)

    def segment(self, photo: Source, *, anatomy: bool = False) -> Segmentation:
        """Take a path, a file's bytes, a binary file, a Pillow image or an RGB array.

        Raises `PhotoError` if it is none of these, cannot be read or shows no retina.
        """
        return self.pipeline.segment(photo, anatomy=anatomy)

    def measure(
        self,
        photo: Source,
        *,
        mask: Mask | None = None,
        arteries: Mask | None = None,
        veins: Mask | None = None,
        disc: Mask | None = None,
        fovea: tuple[float, float] | None = None,
    ) -> Segmentation:
        """Like `segment` with anatomy, but each part that you give stands in for the model's.

        Masks have the photo's size. Raises `PhotoError` also for one that does not fit the photo.
        """
        canvas = self.prepare(photo)
        given = {"mask": mask, "arteries": arteries, "veins": veins, "disc": disc}
        masks = {
            name: checked_mask(each, canvas, name, Cause.GIVEN) for name, each in given.items() if each is not None
        }
        if "disc" in masks:
            check_disc(masks["disc"], canvas, "disc", Cause.GIVEN)
        drawings = Drawings(**masks, fovea=None if fovea is None else checked_fovea(fovea, canvas))
        modelled = self.predict(canvas)
        found = modelled if mask is None else self.pipeline.predict(canvas, drawings.mask)
        return self.pipeline.with_anatomy(found, drawings, modelled)

    def segment_many(
        self, photos: Iterable[Source], *, anatomy: bool = False, workers: int | None = None
    ) -> Generator[Segmentation | PhotoError, None, None]:
        """In parallel, in order, and only a few ahead of the caller. A bad photo's result is its error."""
        if isinstance(photos, _ONE_PHOTO) or not isinstance(photos, Iterable) or getattr(photos, "ndim", 4) in (2, 3):
            raise DefnetError("`segment_many` takes several photos, such as a list of paths; for one, use `segment`")
        if workers is not None and workers < 1:
            raise DefnetError("`workers` must be at least 1")
        budget = PixelBudget(available_cores())

        def taken(photo: Source) -> Held | PhotoError:
            try:
                return take(photo)
            except PhotoError as error:
                return error

        def segmented(photo: Held | PhotoError) -> Segmentation | PhotoError:
            try:
                with budget.one_photo(), blaming_the_photo():
                    return photo if isinstance(photo, PhotoError) else self.pipeline.segment(photo, anatomy=anatomy)
            except PhotoError as error:
                return PhotoError(error.cause, error.detail)  # Its traceback would keep the photo in memory.

        return ordered_map(segmented, map(taken, photos), workers or self.networks.workers(available_cores()))

    def prepare(self, photo: Source) -> Canvas:
        """The first half of `segment`: all that comes before the network."""
        return self.pipeline.prepare(photo)

    def predict(self, canvas: Canvas) -> Segmentation:
        """The second half of `segment`."""
        return self.pipeline.predict(canvas)

    def exact_probability(self, canvas: Canvas) -> Floats:
        """The vessel network's answer on the canvas, before `predict` rounds it to 8 bits."""
        probability: Floats = self.networks.open(VESSELS)(canvas)[0]
        return probability

    def close(self) -> None:
        """Release the backend's threads and GPU memory. Predictions under way end with a `DefnetError`."""
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
