"""The forms of a photo that `Segmenter` takes, one at a time and many at once."""

import io
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import encode

from defnet_deploy import DefnetError, PhotoError, Segmenter


def test_files_and_pillow_images_give_the_arrays_mask(segmenter, rgb, clean):
    exif = Image.Exif()
    exif[274] = 6
    turned = encode(np.rot90(rgb), "PNG", exif=exif)
    deep = Image.fromarray(rgb[..., 1].astype(np.uint16) * 257)
    for source in (
        turned,
        io.BytesIO(turned),
        Image.open(io.BytesIO(turned)),
        Image.fromarray(rgb).convert("RGBA"),
    ):
        assert np.array_equal(segmenter.segment(source).mask, clean.mask)
    assert np.array_equal(segmenter.segment(deep).mask, segmenter.segment(rgb[..., 1]).mask)


def closed(file):
    file.close()
    return file


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda rgb: None, "not NoneType"),
        (lambda rgb: 7, "not int"),
        (lambda rgb: ["a.jpg"], "not list"),
        (lambda rgb: "a\0.jpg", "unreadable"),
        (lambda rgb: io.StringIO("text"), "open as text"),
        (lambda rgb: closed(io.BytesIO()), "closed"),
        (lambda rgb: closed(Image.fromarray(rgb)), "closed"),
        (lambda rgb: Image.open(io.BytesIO(encode(rgb, "JPEG")[:9000])), "damaged"),
    ],
)
def test_anything_else_is_our_own_error(source, message, segmenter, rgb):
    with pytest.raises(DefnetError, match=message):
        segmenter.segment(source(rgb))


def test_many_are_lazy_and_ordered_and_outlive_a_bad_one(segmenter, rgb):
    drawn = []

    def photos():
        for index in count():
            drawn.append(index)
            with io.BytesIO(encode(np.pad(rgb, ((0, 0), (0, index), (0, 0))), "BMP")) as file:
                yield {1: b"junk", 3: None, 4: Path("absent.jpg")}.get(index, file)

    results = segmenter.segment_many(photos(), workers=2)
    assert not drawn
    found = [each.cause if isinstance(each, PhotoError) else each.mask.shape[1] for each in islice(results, 6)]
    assert found == [840, "not an image", 842, "unsupported", "unreadable", 845]
    assert len(drawn) <= 10
    results.close()


def test_many_gives_what_it_has_drawn_before_the_iterables_own_error(segmenter):
    def photos():
        yield from (b"one", b"two")
        raise OSError("the archive is gone")

    results = segmenter.segment_many(photos())
    assert [each.cause for each in islice(results, 2)] == ["not an image"] * 2
    with pytest.raises(OSError, match="gone"):
        next(results)


def test_many_refuses_one_photo(segmenter, rgb):
    for photo in ("a.jpg", Path("a.jpg"), b"bytes", rgb, Image.fromarray(rgb)):
        with pytest.raises(DefnetError, match="for one, use `segment`"):
            segmenter.segment_many(photo)


def test_a_threshold_replaces_the_models(rgb, clean):
    with Segmenter("bundled", "cpu", threshold=0.2) as segmenter:
        assert np.mean(segmenter.segment(rgb).mask != (clean.probability > 0.2)) < 1e-3
