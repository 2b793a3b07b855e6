"""Options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from defnet_deploy.backends.runtimes import AUTO, RUNTIMES
from defnet_deploy.cli.terminal import expect_json, say, warn
from defnet_deploy.errors import DefnetError, PhotoError
from defnet_deploy.model.precisions import PRECISIONS

if TYPE_CHECKING:
    from defnet_deploy.imaging.canvases.frame import Frame
    from defnet_deploy.model.folder import Model
    from defnet_deploy.model.profile import Profile

MODEL_HELP = "A model folder, `bundled` or `accurate`. Default: ./defnet-model unless clearly worse, else bundled."

ModelFolder = Annotated[Path | None, Option("--model", metavar="DIR", help=MODEL_HELP)]
MovedModel = Annotated[
    Path | None, Option("--model", metavar="DIR", help="Where the masks' model is now, if it has moved and is needed.")
]
AnatomyModels = Annotated[
    list[Path] | None,
    Option("--anatomy", metavar="DIR", help="Your own model of arteries, or of landmarks. Give it once for each."),
]
BackendName = Annotated[
    str,
    Option(
        "--backend",
        metavar="|".join((AUTO, *RUNTIMES)),
        help="auto takes the fastest usable one; a named one never falls back.",
    ),
]
PrecisionName = Annotated[
    str | None, Option("--precision", metavar="|".join(PRECISIONS), help="Default: fp16 on a GPU, else fp32.")
]
Tile = Annotated[int | None, Option(help="Tile side at the working size, a multiple of 32. Default: 1024.")]
Stride = Annotated[int | None, Option(help="Step between tiles. The paper's method is --tile 64 --stride 16.")]
Flips = Annotated[bool, Option("--flips", help="Average four mirror images: slower, and a little more accurate.")]
Engine = Annotated[
    Path | None, Option(exists=True, dir_okay=False, help="Run this TensorRT engine. It is executable code: trust it.")
]
ProfileFile = Annotated[Path | None, Option("--profile", metavar="FILE", help="Engine shapes and tolerances (TOML).")]
Threshold = Annotated[float | None, Option(help="The probability above which a pixel is vessel. Default: the model's.")]
JsonFile = Annotated[
    Path | None,
    Option(
        "--json",
        metavar="[FILE]",
        dir_okay=False,
        callback=expect_json,
        help="Also write the figures to FILE; without one, print only them.",
    ),
]
Results = Annotated[Path, Argument(metavar="OUT", help="A results folder.")]
Save = Annotated[
    str, Option(help="Any of probability,overlay,fov,arteries,veins,disc,dicom,segments. Masks are always written.")
]
PixelSizeText = Annotated[
    str | None,
    Option(
        "--pixel-size",
        metavar="UM|disc-fovea|disc",
        help="Micrometres per pixel, for the _um columns; or estimate it from each photo's anatomy.",
    ),
]
Regions = Annotated[
    bool, Option("--regions", help="Add the shape columns for zone C, the macula, and the upper and lower retina.")
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Say what would be made, redone, set aside and erased. Write nothing.")
]
Workers = Annotated[int | None, Option(min=1, help="Photos at once, or Ray actors. Default: by cores.")]
ShardText = Annotated[str, Option("--shard", metavar="I/N", help="Do only the I-th of N parts of the photos.")]
Ray = Annotated[str | None, Option(metavar="local|ADDRESS", help="Run on a Ray cluster.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only failures and warnings.")]
SamplePhotos = Annotated[
    list[Path] | None, Argument(metavar="[INPUT]...", help="Photos or folders. Default: the bundled sample photo.")
]


def announced_model(folder: Path | None, label: str = "Model") -> "Model":
    from defnet_deploy.model.folder import load_model

    model = load_model(folder)
    if folder is None and not model.is_bundled:
        say(f"Taking ./{model.name}: {model.comparison}. `--model bundled` uses that one instead")
    say(f"{label}: {model}")
    return model


def announced_anatomy(model: "Model", folders: list[Path] | None) -> "list[Model]":
    """The anatomy models that go with a vessel model; none go with one of their own kind."""
    from defnet_deploy.model.model_set import load_model_set

    if not (model.marks_vessels or folders):
        return []
    _, *anatomy = load_model_set(model, folders or ()).values()
    say(f"Anatomy: {' and '.join(map(str, anatomy))}")
    return anatomy


def read_profile(path: Path | None) -> "Profile":
    from defnet_deploy.model.profile import Profile
    from defnet_deploy.settings import read_toml

    return read_toml(path, Profile) if path else Profile()


def sample_photos(inputs: list[Path] | None, most: int) -> list[Path]:
    """Up to `most` photos, spread evenly over the inputs."""
    from defnet_deploy.model.folder import SAMPLE_PHOTO
    from defnet_deploy.screening.discovery import list_photos

    listing = list_photos(inputs or [SAMPLE_PHOTO])
    found = len(listing.images)
    if (count := min(most, found)) < found:
        say(f"Using {count} of {found} photos; --photos takes more")
    return [listing.root / listing.images[index * found // count] for index in range(count)]


def readable_canvases(paths: Iterable[Path], model: "Model") -> "dict[Path, Frame]":
    from defnet_deploy.export.samples import preparing_for

    canvases = {}
    with preparing_for(model.description) as prepare:
        for path in paths:
            try:
                canvases[path] = prepare(path)
            except PhotoError as error:
                warn(f"Left out {path}: {error}")
    if not canvases:
        raise DefnetError("none of the photos could be read")
    return canvases
