"""How each set names its files, and how it is split."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

Split: TypeAlias = Literal["train", "test"]

# The 20 labelled photos alternate between the halves, so that each has healthy and diseased eyes.
_STARE_TRAIN = ("0001", "0003", "0005", "0077", "0082", "0162", "0235", "0239", "0255", "0319")
_STARE_TEST = ("0002", "0004", "0044", "0081", "0139", "0163", "0236", "0240", "0291", "0324")
_STARE = rf"(?:[^/]+/)?(im(?:{'|'.join(_STARE_TRAIN + _STARE_TEST)}))"
_DRIVE = r"(?:(?:training|test)/)?"
_SPLIT = r"((?:train/|test/)?)"
_HRF = r"(\d\d_(?:h|g|dr))"
_AVSEG = r"(\d{3}_[ADGN])"
_CHASE = r"(Image_\d\d[LR])"
_SUFFIX = r"\.\w+(?:\.gz)?"


@dataclass(frozen=True)
class Layout:
    """Patterns match paths below the set's folder, in any letter case; their groups, joined, name the photo."""

    name: str | None
    photo: str
    label: str
    mask: str | None = None
    second_label: str | None = None
    split: Callable[[str], Split | None] = lambda name: None
    """Where this gives None, folders named train or test decide."""
    split_lists: tuple[tuple[Split, str], ...] = ()
    """Files that name a split's photos, one per line. Where a set has these, they decide."""
    subject: Callable[[str], str] = str
    """Photos of one subject stay on one side of the validation split."""


OWN = Layout(None, rf"images/(.+?){_SUFFIX}", rf"labels/(.+?){_SUFFIX}", rf"masks/(.+?){_SUFFIX}")

PUBLIC = (
    Layout(
        "DRIVE",
        photo=rf"{_DRIVE}images/(\d\d)_(?:training|test)\.tif",
        label=rf"{_DRIVE}1st_manual/(\d\d)_manual1{_SUFFIX}",
        mask=rf"{_DRIVE}mask/(\d\d)_(?:training|test)_mask{_SUFFIX}",
        second_label=rf"{_DRIVE}2nd_manual/(\d\d)_manual2{_SUFFIX}",
        split=lambda name: "test" if int(name) <= 20 else "train",
    ),
    Layout(
        "CHASE_DB1",
        photo=rf"{_CHASE}\.jpg",
        label=rf"{_CHASE}_1stHO\.png",
        second_label=rf"{_CHASE}_2ndHO\.png",
        split=lambda name: "train" if int(name[6:8]) <= 10 else "test",
        subject=lambda name: name[:8],
    ),
    Layout(
        "STARE",
        photo=rf"{_STARE}\.ppm(?:\.gz)?",
        label=rf"{_STARE}\.ah\.ppm(?:\.gz)?",
        second_label=rf"{_STARE}\.vk\.ppm(?:\.gz)?",
        split=lambda name: "train" if name[2:] in _STARE_TRAIN else "test",
    ),
    Layout(
        "HRF",
        photo=rf"images/{_HRF}\.jpg",
        label=rf"manual1/{_HRF}\.tif",
        mask=rf"mask/{_HRF}_mask\.tif",
        split=lambda name: "train" if int(name[:2]) <= 10 else "test",
    ),
    Layout(
        "FIVES",
        photo=rf"{_SPLIT}Original/([^/]+)\.png",
        label=rf"{_SPLIT}Ground truth/([^/]+)\.png",
    ),
    Layout(
        "Fundus-AVSeg",
        photo=rf"images/{_AVSEG}\.(?:png|jpg)",
        label=rf"annotation/{_AVSEG}\.png",
        split_lists=(("train", "training.txt"), ("test", "testing.txt")),
    ),
)

DISCS = Layout(None, rf"{_SPLIT}images/(.+?){_SUFFIX}", rf"{_SPLIT}discs/(.+?){_SUFFIX}")

LESIONS = (
    Layout(
        None,
        photo=rf"(?:train/)?images/(.+?){_SUFFIX}",
        label=rf"(?:train/)?(?:lesions|haemorrhages)/(.+?){_SUFFIX}",
    ),
    Layout(
        "IDRiD",
        photo=r"(?:.+/)?1\. Original Images/a\. Training Set/(IDRiD_\d\d)\.jpg",
        label=r"(?:.+/)?a\. Training Set/2\. Haemorrhages/(IDRiD_\d\d)_HE\.tif",
    ),
)
