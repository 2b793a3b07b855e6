"""Photo in, Segmentation out."""

import weakref
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.backends.predictor import Predictor
from defnet_deploy.backends.protocol import Request
from defnet_deploy.backends.selection import choose_backend
from defnet_deploy.errors import BackendError, DefnetError
from defnet_deploy.grading.measurements import Measurements, measure
from defnet_deploy.grading.quality import Quality, assess
from defnet_deploy.hardware import available_cores
from defnet_deploy.imaging.canvas import Canvas, Source, prepare
from defnet_deploy.imaging.tiling import Tiling, padded
from defnet_deploy.model import Model, Precision, load_model

_FLIPS = (np.s_[:, :], np.s_[:, ::-1], np.s_[::-1, :], np.s_[::-1, ::-1])


@dataclass(frozen=True, eq=False)
class Segmentation:
    """One photo's result. `mask`, `probability` and `fov` have the photo's size as displayed, and are made on use."""

    canvas: Canvas = field(repr=False)
    canvas_probability: Floats = field(repr=False)
    threshold: float

    @cached_property
    def probability(self) -> Floats:
        """From 0 to 1, and 0 outside the retina."""
        return self.canvas.to_photo(self.canvas_probability)

    @cached_property
    def mask(self) -> Mask:
        """True on vessels: where `probability`, to within 2/255, exceeds `threshold`."""
        # Enlarging 8-bit levels takes half the time of floats, and this is the largest array of a run.
        levels = self.canvas.to_photo(cv2.convertScaleAbs(self.canvas_probability, alpha=255))
        cv2.threshold(levels, int(255 * self.threshold), 1, cv2.THRESH_BINARY, dst=levels)
        return levels.view(bool)

    @cached_property
    def fov(self) -> Mask:
        """True on the retina."""
        return self.canvas.fov()

    @cached_property
    def quality(self) -> Quality:
        return assess(self.canvas, self.canvas_probability, self.threshold)

    @cached_property
    def measurements(self) -> Measurements:
        box = self.canvas.retina.box.slices
        return measure(self.mask[box], self.fov[box], self.canvas.retina.diameter)


class Segmenter:
    """Segments fundus photos. One instance serves any number of threads, and on a GPU batches their photos.

    Args:
        model: A model folder; by default ./defnet-model if there is one, else the bundled model.
        backend: auto, cpu, cuda, torch or tensorrt. A named one raises `DefnetError` rather than fall back.
        precision: fp32 or fp16; by default the backend's fastest.
        tile, stride: In pixels at the working diameter. 64 and 16 are the paper's method.
        flips: Average over the photo's four mirror images: a little more accurate, for four times the network's work.
        batch_size: Tiles per call to the backend.
        threads: Cores per photo on the cpu backend; by default all.
        engine: A TensorRT engine that you trust, instead of one you built.
    """

    def __init__(
        self,
        model: str | PathLike[str] | Model | None = None,
        backend: str = "auto",
        *,
        precision: Precision | None = None,
        tile: int | None = None,
        stride: int | None = None,
        flips: bool = False,
        batch_size: int | None = None,
        threads: int | None = None,
        engine: str | PathLike[str] | None = None,
    ) -> None:
        if precision not in (None, "fp32", "fp16"):
            raise DefnetError(f"the precision must be fp32 or fp16, not {precision!r}")
        if any(count is not None and count < 1 for count in (batch_size, threads)):
            raise DefnetError("`batch_size` and `threads` must be at least 1")
        self.model = model if isinstance(model, Model) else load_model(model)
        self.tiling = Tiling.of(tile, stride)
        self.flips = flips
        side, engine_path = longest_tile_side(self.model, self.tiling), Path(engine) if engine else None
        choice = choose_backend(
            backend, self.model, Request(precision, side, batch_size, threads or available_cores(), engine_path)
        )
        self.backend, self.passed_over = choice.backend, choice.passed_over
        self._predictor = Predictor(self.backend, self.tiling)
        # The batching threads would keep a forgotten Segmenter's GPU memory for ever.
        self._release = weakref.finalize(self, self._predictor.close)

    def segment(self, photo: Source) -> Segmentation:
        """Take a path or an RGB array. Raises `PhotoError` if it cannot be read or shows no retina."""
        return self.predict(self.prepare(photo))

    def prepare(self, photo: Source) -> Canvas:
        """The first half of `segment`: all that comes before the network."""
        return prepare(photo, self.model.description.preprocessing)

    def predict(self, canvas: Canvas) -> Segmentation:
        """The second half of `segment`."""
        if not self._release.alive:
            raise DefnetError("this Segmenter is closed")
        predict = self._mean_over_flips if self.flips else self._predictor
        probability = predict(canvas.pixels) * canvas.inside
        if np.isnan(probability.max()):
            raise BackendError(f"the {self.backend.name} backend returned NaN; run `defnet verify`, or use FP32")
        return Segmentation(canvas, probability, self.model.description.threshold)

    def _mean_over_flips(self, pixels: Pixels) -> Floats:
        total = np.zeros(pixels.shape, np.float32)
        for flip in _FLIPS:
            total[flip] += self._predictor(pixels[flip])
        return total / len(_FLIPS)

    def close(self) -> None:
        """Release the backend's threads and GPU memory."""
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def longest_tile_side(model: Model, tiling: Tiling) -> int:
    diameter = model.description.preprocessing.diameter
    return tiling.tile if diameter == "native" else min(tiling.tile, padded(diameter))
