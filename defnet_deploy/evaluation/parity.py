"""How far each backend's stitched output lies from PyTorch's in FP32."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from defnet_deploy.arrays import Floats
from defnet_deploy.backends.predictor import Predictor
from defnet_deploy.backends.probe import check_probe
from defnet_deploy.backends.protocol import Backend, Request
from defnet_deploy.backends.selection import VARIANTS, create_backend
from defnet_deploy.errors import BackendFault, DefnetError, FormatError
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.hardware import available_cores
from defnet_deploy.imaging.canvas import Canvas
from defnet_deploy.imaging.tiling import Tiling
from defnet_deploy.model import Model, Precision
from defnet_deploy.profile import Tolerances
from defnet_deploy.segmenter import Segmentation, longest_tile_side


@dataclass(frozen=True)
class Parity:
    """The errors are of probabilities inside the retina; the masks have the photos' own size."""

    max_error: float
    mean_error: float
    flipped_pixels: int
    dice: float
    """Of the worst photo."""

    def holds(self, precision: Precision, tolerances: Tolerances) -> bool:
        if precision == "fp32":
            return self.max_error <= tolerances.fp32_error
        return self.dice >= tolerances.fp16_dice and not np.isnan(self.max_error)


@dataclass(frozen=True)
class Verdict:
    backend: str
    precision: Precision
    passed: bool | None
    """None where the backend cannot run."""
    device: str = ""
    parity: Parity | None = None
    note: str = ""


class Reference:
    """PyTorch's answers for some photos."""

    def __init__(self, model: Model, canvases: Sequence[Canvas], tiling: Tiling) -> None:
        self.model, self._canvases, self._tiling = model, canvases, tiling
        self.request = Request("fp32", longest_tile_side(model, tiling), threads=available_cores())
        with closing(Predictor(create_backend("torch", model, self.request), tiling)) as predictor:
            self.device = predictor.backend.device
            self.probabilities = [predictor(canvas.pixels) for canvas in canvases]

    def compare(self, backend: Backend) -> Parity:
        """Closes the backend."""
        with closing(Predictor(backend, self._tiling)) as predictor:
            photos = [
                self._compare_photo(canvas, predictor(canvas.pixels), expected)
                for canvas, expected in zip(self._canvases, self.probabilities, strict=True)
            ]
        return Parity(
            max_error=float(np.max([photo.max_error for photo in photos])),
            mean_error=float(np.mean([photo.mean_error for photo in photos])),
            flipped_pixels=sum(photo.flipped_pixels for photo in photos),
            dice=min(photo.dice for photo in photos),
        )

    def _compare_photo(self, canvas: Canvas, actual: Floats, expected: Floats) -> Parity:
        errors = np.abs(actual - expected)[canvas.inside]
        threshold = self.model.description.threshold
        ours, theirs = (Segmentation(canvas, values * canvas.inside, threshold).mask for values in (actual, expected))
        return Parity(errors.max(), errors.mean(), int(np.count_nonzero(ours != theirs)), dice(ours, theirs))


def verify(reference: Reference, tolerances: Tolerances, request: Request) -> list[Verdict]:
    return [
        _judge(name, precision, reference, tolerances, replace(request, precision=precision))
        for name, precisions in reversed(VARIANTS.items())
        for precision in sorted(precisions, reverse=True)
        if (name, precision) != ("torch", "fp32")
    ]


def _judge(name: str, precision: Precision, reference: Reference, tolerances: Tolerances, request: Request) -> Verdict:
    model = reference.model
    try:
        backend = create_backend(name, model, request)
    except DefnetError as error:
        lacks_fp16_graph = precision == "fp16" and not model.graph_path(precision).exists()
        is_broken = isinstance(error, BackendFault | FormatError) and not lacks_fp16_graph
        is_demanded = name == "tensorrt" and request.engine is not None
        return Verdict(name, precision, False if is_broken or is_demanded else None, note=str(error))

    note = ""
    try:
        check_probe(model, backend)
    except DefnetError as error:
        note = str(error)
    try:
        parity = reference.compare(backend)
    except DefnetError as error:
        return Verdict(name, precision, False, backend.device, note=str(error))
    return Verdict(name, precision, parity.holds(precision, tolerances) and not note, backend.device, parity, note)
