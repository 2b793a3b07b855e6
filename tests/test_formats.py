"""A photo as users really save it gives the mask of the clean one, or fails with its cause."""

import gzip
import io
import struct
import time
import zlib
from pathlib import Path

import cv2
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageOps
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame
from support import LABEL, PATIENT, ROOT, dicom, encode, nested

from defnet_deploy import PhotoError
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.imaging.decoding.reading import read_photo


def deep(rgb, bits):
    return np.rint(rgb * ((2**bits - 1) / 255)).astype(np.uint16)


def opencv(pixels, suffix, *options):
    return cv2.imencode(suffix, pixels[..., ::-1] if pixels.ndim == 3 else pixels, options)[1].tobytes()


def tiff(pixels, **options):
    content = io.BytesIO()
    tifffile.imwrite(content, pixels, photometric="rgb", **options)
    return content.getvalue()


def jpeg(pixels, **options):
    return encode(pixels, "JPEG", quality=97, **options)


def with_white_caption(pixels):
    pixels[5:25, 5:80] = 65535
    return pixels


def with_hot_pixels(pixels):
    pixels[300:303, 300:303] = 60_000
    return pixels


def with_quirks(content):
    """Stray bytes between segments, an unknown JFIF version, and zeros for the scan's parameters."""
    tables, scan = content.index(b"\xff\xdb"), content.index(b"\xff\xda") + 11
    return content[:11] + b"\7" + content[12:tables] + bytes(2) + content[tables:scan] + bytes(3) + content[scan + 3 :]


def unmarked(content):
    """With nothing in the stream that names its colours."""
    bare = content[:2] + content[content.index(b"\xff\xdb") :]
    for named, numbered in ((b"R\x11\0G\x11\0B", b"\1\x11\0\2\x11\0\3"), (b"\3R\0G\0B", b"\3\1\0\2\0\3")):
        bare = bare.replace(named, numbered, 1)
    return bare


def frames(kind, *pictures, **options):
    first, *others = map(Image.fromarray, pictures)
    return encode(first, kind, save_all=True, append_images=others, **options)


def deep_pages(*pages):
    return cv2.imencodemulti(".tif", [deep(page, 12)[..., ::-1] for page in pages])[1].tobytes()


def jpeg_dicom(rgb, content, colours="YBR_FULL_422", **tags):
    return dicom(rgb, uid.JPEGBaseline8Bit, content, PhotometricInterpretation=colours, **tags)


def with_lost_strip(content, tag):
    """As a writer that was stopped leaves it: one entry of the strips' offsets or sizes is still 0."""
    file = io.BytesIO(content)
    with tifffile.TiffFile(file) as opened:
        (entry := opened.pages[0].tags[tag]).overwrite((*entry.value[:5], 0, *entry.value[6:]))
    return file.getvalue()


def chunk(content):
    return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))


def rewritten_png(rgb, *, interlaced=False, rows=None):
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    parts = [rgb[top::down, left::across] for top, down, left, across in passes] if interlaced else [rgb[:rows]]
    data = b"".join(b"\0" + row.tobytes() for part in parts for row in part)
    header = b"IHDR" + struct.pack(">IIBBBBB", *rgb.shape[1::-1], 8, 2, 0, 0, interlaced)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, b"IDAT" + zlib.compress(data, 1), b"IEND")))


def twelve_bit(content):
    return content.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c", 1)


SAME = {
    "quirks.jpg": lambda rgb: with_quirks(jpeg(rgb)),
    "padded-restarts.jpg": lambda rgb: jpeg(rgb, restart_marker_rows=4).replace(b"\xff\xd3", bytes(12) + b"\xff\xd3"),
    "padded-scans.jpg": lambda rgb: b"\0\0\xff\xc4".join(jpeg(rgb, progressive=True).rsplit(b"\xff\xc4", 1)),
    "jpeg.tif": lambda rgb: encode(rgb, "TIFF", compression="jpeg", quality=97),
    "fourth-sample.tif": lambda rgb: tiff(deep(np.dstack([rgb, rgb[..., 2]]), 16), extrasamples=["unspecified"]),
    "12-bit-banner.tif": lambda rgb: tiff(np.vstack([np.full((15, 840, 3), 60_000, np.uint16), deep(rgb[15:], 12)])),
    "ycbcr-tag-over-rgb.dcm": lambda rgb: dicom(rgb, PhotometricInterpretation="YBR_FULL"),
    "jpeg-called-jpeg-2000.dcm": lambda rgb: dicom(rgb, uid.JPEG2000, jpeg(rgb)),
    "signed.dcm": lambda rgb: dicom(np.int16(deep(rgb[..., 1], 12)) - 2048, PixelRepresentation=1),
    "much-padded.jpg": lambda rgb: jpeg(rgb)[:-2] + bytes(600) + b"\xff\xd9",
    "with-preview.jpg": lambda rgb: frames("MPO", rgb, rgb[::4, ::4], quality=97),
    "thumbnail-first.tif": lambda rgb: frames("TIFF", rgb[::3, ::3], rgb),
    "12-bit-thumbnail-first.tif": lambda rgb: deep_pages(rgb[::3, ::3], rgb),
    "hot-pixels.tif": lambda rgb: opencv(with_hot_pixels(deep(rgb, 12)), ".tif"),
    "rgb-tag-over-ycbcr.dcm": lambda rgb: jpeg_dicom(rgb, unmarked(jpeg(rgb, subsampling=0)), "RGB"),
    "rgb-tag-over-rgb.dcm": lambda rgb: jpeg_dicom(rgb, unmarked(jpeg(rgb, keep_rgb=True)), "RGB"),
    "wrong-tags.dcm": lambda rgb: jpeg_dicom(rgb, jpeg(rgb), "YBR_PARTIAL_420", PlanarConfiguration=1, Rows=99),
    "inverted-12-in-16.dcm": lambda rgb: dicom(4095 - deep(rgb[..., 1], 12), PhotometricInterpretation="MONOCHROME1"),
    "inverted-16.dcm": lambda rgb: dicom(65535 - deep(rgb[..., 1], 12), PhotometricInterpretation="MONOCHROME1"),
    "progressive.jpeg": lambda rgb: jpeg(rgb, progressive=True),
    "trailing-bytes.jpg": lambda rgb: jpeg(rgb) + b"camera notes",
    "padded.jpg": lambda rgb: jpeg(rgb)[:-2] + bytes(20) + b"\xff\xd9",
    "broken-exif.jpg": lambda rgb: jpeg(rgb, exif=b"Exif\0\0garbage!"),
    "broken-exif-with-dpi.jpg": lambda rgb: jpeg(rgb, exif=b"Exif\0\0garbage!", dpi=(72, 72)),
    "cmyk.jpg": lambda rgb: jpeg(Image.fromarray(rgb).convert("CMYK")),
    "png-inside.JPG": lambda rgb: encode(rgb, "PNG"),
    "interlaced.png": lambda rgb: rewritten_png(rgb, interlaced=True),
    "broken-last-tag.png": lambda rgb: rewritten_png(rgb)[:-12] + chunk(b"tEXtby\0a")[:-4] + bytes(4) + chunk(b"IEND"),
    "photo.bmp": lambda rgb: encode(rgb, "BMP"),
    "photo.ppm.gz": lambda rgb: gzip.compress(encode(rgb, "PPM"), 1),
    "photo.webp": lambda rgb: encode(rgb, "WEBP", lossless=True, method=0),
    "photo.jp2": lambda rgb: encode(rgb, "JPEG2000"),
    "codestream.j2k": lambda rgb: encode(rgb, "JPEG2000", no_jp2=True),
    "lzw.tif": lambda rgb: encode(rgb, "TIFF", compression="tiff_lzw"),
    "cmyk.tif": lambda rgb: encode(Image.fromarray(rgb).convert("CMYK"), "TIFF"),
    "alpha.png": lambda rgb: encode(np.dstack([rgb, (rgb[..., 0] > 10) * np.uint8(255)]), "PNG"),
    "unused-alpha.png": lambda rgb: encode(np.dstack([rgb, np.zeros_like(rgb[..., 0])]), "PNG"),
    "red-free.png": lambda rgb: encode(rgb[..., 1], "PNG"),
    "red-free.jpg": lambda rgb: jpeg(rgb[..., 1]),
    "grey-alpha.png": lambda rgb: encode(Image.fromarray(rgb[..., 1]).convert("LA"), "PNG"),
    "grey-palette.png": lambda rgb: encode(Image.fromarray(rgb[..., 1]).convert("P"), "PNG"),
    "10-bit.ppm": lambda rgb: opencv(deep(rgb, 10), ".ppm"),
    "12-bit.png": lambda rgb: opencv(deep(rgb, 12), ".png"),
    "12-bit-captioned.png": lambda rgb: opencv(with_white_caption(deep(rgb, 12)), ".png"),
    "12-bit-grey.png": lambda rgb: opencv(deep(rgb[..., 1], 12), ".png"),
    "12-bit.jp2": lambda rgb: opencv(deep(rgb, 12), ".jp2", cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000),
    "14-bit.tif": lambda rgb: opencv(deep(rgb, 14), ".tif"),
    "16-bit-big-endian.tif": lambda rgb: tiff(deep(rgb, 16), byteorder=">"),
    "16-bit-planar.tif": lambda rgb: tiff(deep(rgb, 16).transpose(2, 0, 1), planarconfig="separate"),
    "16-bit-turned.tif": lambda rgb: tiff(np.rot90(deep(rgb, 16)), extratags=[(274, "H", 1, 6)]),
    "float.tif": lambda rgb: tiff((rgb / 255).astype(np.float32)),
    "IM0001": dicom,
    "planar.dcm": lambda rgb: dicom(rgb, PlanarConfiguration=1),
    "no-preamble.dcm": lambda rgb: dicom(rgb)[132:],
    "inverted.dcm": lambda rgb: dicom(
        4095 - deep(rgb[..., 1], 12), BitsStored=12, PhotometricInterpretation="MONOCHROME1"
    ),
    "jpeg.dcm": lambda rgb: dicom(
        rgb, uid.JPEGBaseline8Bit, jpeg(rgb, subsampling=1), PhotometricInterpretation="YBR_FULL_422"
    ),
    "jpeg-2000.dcm": lambda rgb: dicom(rgb, uid.JPEG2000Lossless, encode(rgb, "JPEG2000", no_jp2=True)),
}


@pytest.fixture(scope="module")
def red_free(rgb, segmenter):
    return segmenter.segment(rgb[..., 1])


def test_a_photo_without_its_colours_gives_nearly_the_same_mask(red_free, clean):
    assert dice(red_free.mask, clean.mask) > 0.93


@pytest.mark.parametrize("name", SAME)
def test_gives_the_clean_mask(name, rgb, clean, red_free, segmenter):
    Path(name).write_bytes(SAME[name](rgb))
    result = segmenter.segment(name)
    is_grey = not np.ptp(result.canvas.photo.rgb, axis=2).any()
    assert dice(result.mask, (red_free if is_grey else clean).mask) > 0.95
    assert np.array_equal(read_photo(Path(name).read_bytes()).rgb, read_photo(Path(name)).rgb)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_as_displayed(kind, orientation, rgb):
    tags = Image.Exif()
    tags[0x0112] = orientation
    path = Path("photo")
    path.write_bytes(encode(rgb[300:380, 100:220], kind, exif=tags))
    with path.open("rb") as file:
        displayed = np.asarray(ImageOps.exif_transpose(Image.open(file)), int)
    assert np.abs(read_photo(path).rgb - displayed).max() <= 2


def half(content):
    return content[: len(content) // 2]


def holed(content):
    return half(content) + bytes(4096) + content[len(content) // 2 + 4096 :]


BROKEN = {
    **{f"half-{name}": ("damaged", lambda rgb, name=name: half(SAME[name](rgb))) for name in SAME},
    "ended-early.jpg": ("damaged", lambda rgb: half(jpeg(rgb)) + b"\xff\xd9"),
    "zero-filled.jpg": ("damaged", lambda rgb: half(jpeg(rgb)).ljust(len(jpeg(rgb)), b"\0")),
    "ended-early.dcm": (
        "damaged",
        lambda rgb: dicom(
            rgb, uid.JPEGBaseline8Bit, half(jpeg(rgb)) + b"\xff\xd9", PhotometricInterpretation="YBR_FULL_422"
        ),
    ),
    "quirks-then-cut.jpg": ("damaged", lambda rgb: half(with_quirks(jpeg(rgb))) + b"\xff\xd9"),
    "zeros-then-end.jpg": ("damaged", lambda rgb: half(jpeg(rgb)) + bytes(10**6) + b"\xff\xd9"),
    "trailing-zeros.ppm.gz": ("damaged", lambda rgb: gzip.compress(encode(rgb, "PPM") + bytes(10**7), 1)),
    **{
        f"two-frames.{kind}": ("unsupported", lambda rgb, kind=kind: frames(kind, rgb[::2, ::2], rgb[::-2, ::2]))
        for kind in ("png", "webp", "gif", "mpo")
    },
    "holed-jpeg.tif": ("damaged", lambda rgb: holed(encode(rgb, "TIFF", compression="jpeg", quality=97))),
    **{
        f"lost-{tag}-{bits}.tif": (
            "damaged",
            lambda rgb, tag=tag, bits=bits: with_lost_strip(
                tiff(rgb if bits == 8 else deep(rgb, bits), compression="zlib", rowsperstrip=64), tag
            ),
        )
        for tag in ("StripOffsets", "StripByteCounts")
        for bits in (8, 16)
    },
    "too-few-rows.png": ("damaged", lambda rgb: rewritten_png(rgb, rows=600)),
    "holed.png": ("damaged", lambda rgb: holed(encode(rgb, "PNG"))),
    "holed-deflate.tif": ("damaged", lambda rgb: holed(tiff(rgb, compression="zlib"))),
    "holed.jp2": ("damaged", lambda rgb: holed(encode(rgb, "JPEG2000"))),
    "too-few-rows.dcm": ("damaged", lambda rgb: dicom(rgb, Rows=500)),
    "two-sizes.tif": ("unsupported", lambda rgb: frames("TIFF", rgb, rgb[10:])),
    "12-bit.jpg": ("unsupported", lambda rgb: twelve_bit(jpeg(rgb))),
    "12-bit-jpeg.dcm": ("unsupported", lambda rgb: dicom(rgb, uid.JPEGExtended12Bit, twelve_bit(jpeg(rgb)))),
    "video.dcm": ("unsupported", lambda rgb: dicom(rgb, uid.MPEG4HP41, b"a film")),
    "one-sample.dcm": ("unsupported", lambda rgb: dicom(rgb, SamplesPerPixel=1)),
    "two-eyes.jpg": ("unsupported", lambda rgb: jpeg(np.hstack([rgb, rgb[:, ::-1]]))),
    "four-eyes.jpg": (
        "unsupported",
        lambda rgb: jpeg(np.tile(255 - (255 - rgb[::2, ::2]) * (rgb[::2, ::2, :1] > 9), (2, 2, 1))),
    ),
    "label.png": ("no retina", lambda rgb: LABEL.read_bytes()),
    "label.jpg": ("no retina", lambda rgb: encode(Image.open(LABEL).convert("L").resize((600, 577)), "JPEG")),
    "strip.png": ("no retina", lambda rgb: encode(np.resize(rgb[400], (32, 50_000, 3)), "PNG")),
    "empty.jpg": ("not an image", lambda rgb: b""),
    "page.png": ("not an image", lambda rgb: b"<html>403</html>"),
    "raw.NEF": ("unsupported", lambda rgb: encode(rgb, "TIFF")),
    "volume.dcm": ("unsupported", lambda rgb: dicom(rgb, NumberOfFrames=2)),
    "both-eyes.tif": ("unsupported", lambda rgb: tiff(np.stack([rgb, rgb]))),
    "huge.dcm": ("too large", lambda rgb: dicom(rgb, Rows=40_000, Columns=40_000)),
}


@pytest.mark.parametrize("name", BROKEN)
def test_fails_with_its_cause(name, rgb, segmenter):
    cause, make = BROKEN[name]
    Path(name).write_bytes(make(rgb))
    with pytest.raises(PhotoError) as failure:
        segmenter.segment(name)
    assert failure.value.cause == cause
    assert len(failure.value.detail.split()) > 3


@pytest.mark.parametrize("name", ["lossless-jpeg", "lossless-jpeg-16-bit", "jpeg-ls", "htj2k"])
def test_lossless_dicom_gives_the_original(name):
    expected = read_photo(ROOT / "tests" / "dicom" / "original.png").rgb
    assert np.array_equal(read_photo(ROOT / "tests" / "dicom" / f"{name}.dcm").rgb, expected)
    data = pydicom.dcmread(ROOT / "tests" / "dicom" / f"{name}.dcm")
    data.PixelData = encapsulate([half(get_frame(data.PixelData, 0)) + b"\xff\xd9"])
    data.save_as("cut.dcm")
    with pytest.raises(PhotoError, match="damaged"):
        read_photo(Path("cut.dcm"))


def test_a_jpeg_inside_dicom_gives_the_mask_of_the_jpeg(rgb, segmenter):
    large = cv2.resize(rgb, None, fx=2.4, fy=2.4)
    bare, wrapped = map(segmenter.segment, (jpeg(large), jpeg_dicom(large, jpeg(large), PixelSpacing=[0.007, 0.007])))
    assert np.array_equal(bare.mask, wrapped.mask)
    assert wrapped.canvas.photo.pixel_size_um == 7


def functional_group(spacing):
    return nested(PixelMeasuresSequence=nested(PixelSpacing=spacing))


@pytest.mark.parametrize(
    ("own", "per_frame", "shared", "expected"),
    [
        (None, None, [0.009, 0.009], 9),
        (None, [0.008, 0.008], None, 8),
        (None, [0.008, 0.008], [0.009, 0.009], 8),
        ([0.007, 0.007], [0.008, 0.008], [0.009, 0.009], 7),
        (None, None, [0.009, 0.012], None),
        (None, None, None, None),
    ],
)
def test_pixel_spacing_is_read_from_a_functional_group(own, per_frame, shared, expected, rgb):
    content = dicom(
        rgb,
        PixelSpacing=own,
        PerFrameFunctionalGroupsSequence=functional_group(per_frame),
        SharedFunctionalGroupsSequence=functional_group(shared),
    )
    assert read_photo(content).pixel_size_um == pytest.approx(expected)


@pytest.mark.parametrize("follows_the_pixels", [False, True])
def test_a_pngs_orientation_counts_wherever_it_is_stored(follows_the_pixels, rgb, caplog):
    (exif := Image.Exif())[274] = 6
    content, profile = encode(np.rot90(rgb), "PNG"), chunk(b"iCCP" + b"odd\0\0" + zlib.compress(b"no profile"))
    tag = chunk(b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0"))
    place = -12 if follows_the_pixels else 33
    assert np.array_equal(read_photo(content[:33] + profile + content[33:place] + tag + content[place:]).rgb, rgb)
    assert not caplog.records


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 12_000, 40_000])
def test_too_many_pixels_are_refused_from_the_header(side, segmenter):
    content = bytearray(encode(np.zeros((8, 8, 3), np.uint8), "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    Path("huge.png").write_bytes(content)
    started = time.process_time()
    with pytest.raises(PhotoError, match="80 megapixels"):
        segmenter.segment("huge.png")
    assert time.process_time() - started < 1


@pytest.mark.parametrize("margin", [0, 1200])
def test_reduced_jpeg_decoding_keeps_the_mask_in_place(margin, rgb, segmenter):
    large = np.pad(cv2.resize(rgb, None, fx=2.4, fy=2.4), ((0, margin), (margin, 0), (0, 0)))
    Path("large.jpg").write_bytes(jpeg(large))
    result = segmenter.segment("large.jpg")
    assert result.canvas.photo.reduction == 2
    assert dice(result.mask, segmenter.segment(large).mask) > 0.955


@pytest.mark.parametrize("convert", [lambda rgb: rgb / 255, lambda rgb: rgb.astype(int), lambda rgb: deep(rgb, 16)])
def test_arrays_of_any_depth(convert, rgb, clean, segmenter):
    assert dice(segmenter.segment(convert(rgb)).mask, clean.mask) > 0.99


def test_channels_first_array_is_refused(rgb, segmenter):
    with pytest.raises(PhotoError, match="height x width x RGB"):
        segmenter.segment(rgb.transpose(2, 0, 1))


@pytest.mark.filterwarnings("ignore")
def test_no_error_quotes_a_dicom_tag():
    content, path = dicom(np.zeros((8, 8), np.uint8)), Path("damaged.dcm")
    causes = set()
    for position in range(132, len(content) - 64):
        path.write_bytes(content[:position] + bytes([content[position] ^ 0xE0]) + content[position + 1 :])
        try:
            read_photo(path)
        except PhotoError as error:
            causes.add(str(error))
    assert causes
    assert not any(PATIENT in cause for cause in causes)
