"""Photos as a model of any kind sees them, for checking and calibrating it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from defnet_deploy.backends.runtimes import CPU
from defnet_deploy.imaging.canvases.canvas import prepare
from defnet_deploy.imaging.canvases.colour_canvas import ColourCanvas
from defnet_deploy.imaging.canvases.frame import Frame
from defnet_deploy.model.description import Description
from defnet_deploy.model.folder import BUNDLED_FOLDER
from defnet_deploy.model.kinds import VESSELS
from defnet_deploy.segmenter import Segmenter


@contextmanager
def preparing_for(about: Description) -> Iterator[Callable[[Path], Frame]]:
    """An anatomy model sees the vessels that the default model finds."""
    if about.kind == VESSELS:
        yield partial(prepare, settings=about.preprocessing)
        return
    with Segmenter(BUNDLED_FOLDER, CPU.name) as segmenter:

        def colour_canvas(photo: Path) -> Frame:
            found = segmenter.segment(photo)
            return ColourCanvas.of(found.canvas, found.coverage, about.kind, int(about.preprocessing.diameter))

        yield colour_canvas
