"""The steps from a photo to its results, wherever the networks run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from defnet_deploy.analysis.classes import decide, has_colour
from defnet_deploy.analysis.landmarks import find_landmarks
from defnet_deploy.analysis.measurements import Tree
from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.backends.options import Options
from defnet_deploy.imaging.canvas import Canvas, prepare
from defnet_deploy.imaging.colour_canvas import ColourCanvas
from defnet_deploy.imaging.pose import Pose
from defnet_deploy.imaging.sources import Held, Source
from defnet_deploy.model.description import Description
from defnet_deploy.model.kinds import ARTERIES, LANDMARKS, VESSELS, Kind
from defnet_deploy.segmentation import Anatomy, Segmentation

Infer = Callable[[Kind, Pixels, Mask], Floats]
"""Gives that kind of network's probabilities for its inputs, which are 0 outside the mask."""


@dataclass(frozen=True)
class Pipeline:
    models: Mapping[Kind, Description]
    options: Options
    infer: Infer

    def segment(self, photo: Source | Held, *, anatomy: bool) -> Segmentation:
        found = self.predict(self.prepare(photo))
        return self.with_anatomy(found) if anatomy else found

    def prepare(self, photo: Source | Held) -> Canvas:
        return prepare(photo, self.models[VESSELS].preprocessing)

    def predict(self, canvas: Canvas) -> Segmentation:
        (vessels,) = self.infer(VESSELS, canvas.inputs, canvas.inside)
        return Segmentation(canvas, vessels, self.options.threshold or self.models[VESSELS].threshold, self.options)

    def with_anatomy(self, found: Segmentation, *, classes: bool = True) -> Segmentation:
        """Without `classes` only the disc and fovea are found, in a third of the time."""

        def run(kind: Kind) -> tuple[ColourCanvas, Floats]:
            diameter = int(self.models[kind].preprocessing.diameter)
            canvas = ColourCanvas.of(found.canvas, found.canvas_probability, kind, diameter)
            pose = Pose.of(canvas.planes[..., 0])
            return canvas, pose.undo(self.infer(kind, pose.apply(canvas.inputs), pose.apply(canvas.inside)))

        canvas, (disc, fovea) = run(LANDMARKS)
        landmarks, disc_probability = find_landmarks(canvas, disc, fovea)
        scores = decide(run(ARTERIES)[1]) if classes and has_colour(canvas) else None
        tree, gradable = Tree(found.mask, canvas.retina), found.visibility.gradable
        return replace(found, anatomy=Anatomy(landmarks, tree, found.canvas, gradable, disc_probability, scores))
