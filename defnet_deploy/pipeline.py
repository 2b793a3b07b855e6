"""The steps from a photo to its results, wherever the networks run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from defnet_deploy.analysis.classes import CLASSES, Territories, decide, has_colour
from defnet_deploy.analysis.drawings import Drawings
from defnet_deploy.analysis.landmarks import Detection, find_landmarks
from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.backends.options import Options
from defnet_deploy.imaging.canvases.canvas import Canvas, prepare
from defnet_deploy.imaging.canvases.colour_canvas import ColourCanvas, diameter_for_arteries
from defnet_deploy.imaging.canvases.pose import Pose
from defnet_deploy.imaging.decoding.sources import Held, Source
from defnet_deploy.imaging.levels import to_probabilities
from defnet_deploy.model.description import Description
from defnet_deploy.model.kinds import ARTERIES, LANDMARKS, VESSELS, Kind
from defnet_deploy.segmentation import Segmentation
from defnet_deploy.settings import Preprocessing

Infer = Callable[[Kind, Pixels, Mask], Pixels]
"""Gives that kind of network's 8-bit levels for its inputs, which are 0 outside the mask."""
_NO_DRAWINGS = Drawings()


@dataclass(frozen=True)
class Pipeline:
    models: Mapping[Kind, Description]
    options: Options
    infer: Infer

    @property
    def preprocessing(self) -> Preprocessing:
        return self.models[VESSELS].preprocessing

    @property
    def threshold(self) -> float:
        return self.options.threshold or self.models[VESSELS].threshold

    def segment(self, photo: Source | Held, *, anatomy: bool) -> Segmentation:
        found = self.predict(self.prepare(photo))
        return self.with_anatomy(found) if anatomy else found

    def prepare(self, photo: Source | Held) -> Canvas:
        return prepare(photo, self.preprocessing)

    def predict(self, canvas: Canvas, mask: Mask | None = None) -> Segmentation:
        """With a mask, no network runs."""
        vessels = self.infer(VESSELS, canvas.inputs, canvas.answered)[0] if mask is None else mask
        return Segmentation(canvas, vessels, self.threshold, self.options)

    def with_anatomy(
        self, found: Segmentation, drawings: Drawings = _NO_DRAWINGS, modelled: Segmentation | None = None
    ) -> Segmentation:
        """Where `found` is a user's, the grades, disc and fovea come from `modelled`."""
        detection = self.detect(modelled or found)
        return found.with_anatomy(modelled or found, detection, self.classify(found, detection), drawings)

    def detect(self, found: Segmentation) -> Detection:
        """Finds the disc and fovea."""
        canvas, probabilities = self._run(LANDMARKS, found, self._diameter(LANDMARKS))
        return find_landmarks(canvas, *probabilities)

    def classify(self, found: Segmentation, detection: Detection) -> Territories:
        """Tells arteries from veins, if the photo has colour."""
        if not has_colour(found.canvas):
            return {}
        diameter = diameter_for_arteries(self._diameter(ARTERIES), detection.disc, found.canvas.retina)
        _, probabilities = self._run(ARTERIES, found, diameter)
        return dict(zip(CLASSES, decide(probabilities, found.field.shape), strict=True))

    def _diameter(self, kind: Kind) -> int:
        return int(self.models[kind].preprocessing.diameter)

    def _run(self, kind: Kind, found: Segmentation, diameter: int) -> tuple[ColourCanvas, Floats]:
        """The networks see the mask, never the probabilities, so a stored or corrected mask serves like a new one."""
        canvas = ColourCanvas.of(found.canvas, found.coverage, kind, diameter)
        planes = canvas.inputs
        pose = Pose.of(planes[0])

        def answer(pose: Pose) -> Floats:
            inputs = pose.apply(planes)
            inside = inputs[1] > 0  # A colour is 0 only outside the retina.
            return to_probabilities(pose.undo(self.infer(kind, inputs, inside)))

        return canvas, (answer(pose) + answer(pose.upside_down)) / 2 if kind.marks_spots else answer(pose)
