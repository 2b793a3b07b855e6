"""Finding the retina, whatever surrounds it."""

from contextlib import suppress

import cv2
import numpy as np
import pytest
from support import read_mask

from defnet_deploy import PhotoError
from defnet_deploy.backends.options import Options
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.imaging.canvases.canvas import prepare
from defnet_deploy.imaging.decoding.reading import read_photo
from defnet_deploy.segmentation import Segmentation
from defnet_deploy.settings import Preprocessing


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def found(photo):
    return prepare(photo, Preprocessing())


@pytest.mark.parametrize(
    ("pattern", "mask"),
    [
        ("CHASE_DB1/*.jpg", "fov-masks/CHASE_DB1/{}.gif"),
        ("STARE/stare-images/*", "fov-masks/STARE/{}.gif"),
        ("HRF/images/*", "HRF/mask/{}_mask.tif"),
    ],
)
def test_agrees_with_published_masks(pattern, mask, data):
    scores = {
        path.name: iou(found(path).fov(), read_mask(data / mask.format(path.name.split(".")[0])))
        for path in data.glob(pattern)
    }
    assert len(scores) >= 20
    assert {name: score for name, score in scores.items() if score < 0.97} == {}


def test_vessels_may_be_drawn_out_to_the_rim(data):
    """Each labelled pixel that is out of bounds ranks below all background, and costs AUC its whole share."""
    for path in sorted(data.glob("CHASE_DB1/*.jpg"))[:6]:
        canvas = found(path)
        vessels = read_mask(path.with_name(f"{path.stem}_1stHO.png"))
        vessels &= read_mask(data / "fov-masks" / "CHASE_DB1" / f"{path.stem}.gif")
        assert np.mean(canvas.to_photo(canvas.inside.astype(np.float32))[vessels] == 0) < 0.0015


@pytest.mark.parametrize("seed", range(60))
def test_any_exposure_background_margin_and_clipping(seed, rgb, clean):
    random = np.random.default_rng(seed)
    gain = random.choice([(1, 1, 1), (0.2, 0.2, 0.2), (2.2, 0.7, 0.3)])
    background = random.choice([0, 0, 40, 128, 255]) if gain[0] >= 1 else random.choice([0, 255])
    margins = random.integers(0, random.choice([1, 200, 1200]), (2, 2))
    cut = random.integers(0, 170, 4) * (random.random(4) < 0.35)
    window = np.s_[cut[0] : 800 - cut[1], cut[2] : 840 - cut[3]]
    fov = np.pad(clean.fov[window], margins)
    photo = np.pad(np.clip(rgb * gain, 0, 255).astype(np.uint8)[window], (*margins, (0, 0)))
    photo[~fov] = background
    caption = cv2.putText(photo.copy(), "OD 2020-01-01", (5, 30), 0, 1, (int(255 - background),) * 3, 2)
    photo[~fov] = caption[~fov]

    canvas = found(photo)
    assert iou(canvas.fov(), fov) >= 0.97
    assert canvas.retina.diameter == pytest.approx(clean.canvas.retina.diameter, rel=0.02)


@pytest.mark.parametrize(("across", "down"), [(0.66, 1), (1, 0.75), (1.1, 1)])
@pytest.mark.parametrize("window", [np.s_[:], np.s_[90:-90]], ids=["whole", "clipped"])
def test_an_oval_is_segmented_and_measured_as_if_round(across, down, window, rgb, segmenter):
    def squeezed(pixels):
        return cv2.resize(pixels.astype(np.float32), None, fx=across, fy=down, interpolation=cv2.INTER_AREA)

    round_one, oval = segmenter.segment(rgb[window]), segmenter.segment(squeezed(rgb[window]).astype(np.uint8))
    assert oval.canvas.retina.outline == "oval"
    assert iou(oval.fov, squeezed(round_one.fov) > 0.5) > 0.98
    assert dice(oval.mask, squeezed(round_one.probability) > 0.5) > 0.88
    assert oval.measurements.vessel_density == pytest.approx(round_one.measurements.vessel_density, rel=0.08)


def test_no_shape_of_picture_is_an_unexpected_error(rgb):
    random, found_in = np.random.default_rng(0), 0
    for _ in range(150):
        picture = cv2.resize(
            rgb[random.integers(500) :, random.integers(500) :], np.int32(2 ** random.uniform(3, 10, 2))
        )
        with suppress(PhotoError):
            canvas = prepare(picture, Preprocessing(diameter=256))
            found_in += Segmentation(canvas, np.zeros(canvas.shape, np.float32), 0.5, Options()).quality.grade == "poor"
    assert found_in > 10


def test_a_second_eye_with_a_soft_rim_is_noticed(data):
    eyes = [read_photo(data / "Fundus-AVSeg" / "images" / f"{name}.jpg").rgb[::2, ::2] for name in ("007_N", "004_D")]
    with pytest.raises(PhotoError, match="more than one retina"):
        found(np.vstack([cv2.resize(eye, (640, 640)) for eye in eyes]))


@pytest.mark.parametrize("shade", [0, 22])
@pytest.mark.parametrize("window", [np.s_[110:690, 90:750], np.s_[90:710, 110:730]], ids=["oblong", "square"])
def test_a_crop_in_a_dark_frame_keeps_the_circle_that_its_corners_show(window, shade, rgb, clean):
    margins = (70, 160), (200, 90)
    canvas = found(np.pad(rgb[window], (*margins, (0, 0)), constant_values=shade))
    assert canvas.retina.diameter == pytest.approx(clean.canvas.retina.diameter, rel=0.02)
    assert iou(canvas.fov(), np.pad(clean.fov[window], margins)) > 0.98


def test_a_crop_without_rim_in_a_dark_frame_is_the_rectangle(rgb):
    retina = found(np.pad(rgb[200:600, 170:670], ((90, 500), (60, 60), (0, 0)), constant_values=9)).retina
    assert retina.outline == "borderless"
    assert retina.box == pytest.approx((90, 60, 490, 560), abs=2)


@pytest.mark.parametrize("gap", [0, 30])
@pytest.mark.parametrize("axis", [0, 1], ids=["stacked", "side by side"])
def test_a_stereo_pair_is_refused(axis, gap, rgb):
    first, second = rgb[170:610, 150:500], (rgb[176:616, 168:518] * 0.8).astype(np.uint8)
    with pytest.raises(PhotoError, match="more than one retina, as a stereo pair"):
        found(np.concatenate([first, np.zeros_like(first).take(range(gap), axis), second], axis))


@pytest.mark.parametrize("lost", [np.s_[400:], np.s_[:400], np.s_[:, 420:], np.s_[:, :420], np.s_[350:]])
def test_a_half_black_photo_is_cut_off(lost, rgb, clean, segmenter):
    photo, fov = rgb.copy(), clean.fov.copy()
    photo[lost] = fov[lost] = 0
    result = segmenter.segment(photo)
    assert result.quality.reason == "cut off"
    assert iou(result.fov, fov) > 0.97


def test_the_small_disc_of_a_dim_wide_field_is_not_the_retina():
    rows, columns = np.indices((700, 900))
    light = 1.2 - np.hypot(rows - 350, columns - 450) / 900
    photo = (light[..., None] * (44, 30, 20)).astype(np.uint8)
    assert found(cv2.circle(photo, (540, 340), 42, (190, 160, 90), cv2.FILLED)).fov().mean() > 0.99


def test_black_square_on_a_white_page(rgb, clean):
    page = np.pad(rgb, ((100, 500), (150, 150), (0, 0)), constant_values=255)
    assert iou(found(page).fov(), np.pad(clean.fov, ((100, 500), (150, 150)))) >= 0.97


@pytest.mark.parametrize("window", [np.s_[180:620, 160:680], np.s_[230:560, 110:420]])
@pytest.mark.parametrize("channels", [np.s_[:], 1])
def test_a_crop_without_border_is_all_retina(window, channels, rgb):
    assert found(rgb[window][..., channels]).fov().mean() > 0.99


def test_no_vessel_follows_the_rim_or_leaves_the_retina(rgb, clean, segmenter):
    on_white = segmenter.segment(np.where(clean.fov[..., None], rgb, np.uint8(255)))
    for result in (clean, on_white):
        rim = result.fov & ~cv2.erode(result.fov.view(np.uint8), np.ones((13, 13), np.uint8)).view(bool)
        assert result.mask[rim].mean() < result.mask[result.fov].mean()
        assert not result.mask[~result.fov].any()
        assert not result.probability[~result.fov].any()
    assert dice(on_white.mask, clean.mask) > 0.95


def test_nothing_is_drawn_in_a_burnt_out_area(rgb, clean, segmenter):
    burnt = clean.fov & (np.arange(rgb.shape[1]) > 400)
    assert not segmenter.segment(np.where(burnt[..., None], np.uint8(255), rgb)).mask[:, 420:].any()


@pytest.mark.parametrize("window", [np.s_[130:-130], np.s_[:, 150:-150]])
def test_no_vessel_follows_a_clipped_edge(window, rgb, clean, segmenter):
    """A line along an edge would have over 1,000 pixels. Real vessels are continued up to it."""
    added = segmenter.segment(rgb[window]).mask & ~clean.mask[window]
    assert max(edge.sum() for edge in (added[:5], added[-5:], added[:, :5], added[:, -5:])) < 150


@pytest.mark.parametrize(
    "frame",
    [
        np.zeros((600, 800, 3)),
        np.full((600, 800, 3), 255),
        np.random.default_rng(0).integers(0, 6, (600, 800, 3)),
        cv2.putText(np.zeros((600, 800, 3), np.uint8), "NO SIGNAL", (80, 300), 0, 3, (255, 255, 255), 6),
        np.linspace((40, 90, 200), (120, 160, 255), 600)[:, None].repeat(800, axis=1),
        np.full((3, 3, 3), 90),
    ],
    ids=["lens cap", "white", "sensor noise", "text", "sky", "tiny"],
)
def test_a_frame_without_retina_fails(frame):
    with pytest.raises(PhotoError, match="no retina"):
        found(frame.astype(np.uint8))
