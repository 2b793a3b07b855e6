"""Whether a pixel size can be true."""

from defnet_deploy.imaging.retina import Retina

# A 45-degree field spans about 13 mm. These leave room for tight crops and for the widest cameras.
SMALLEST_MM, LARGEST_MM = 1, 50


def span_mm(pixel_size_um: float, retina: Retina) -> float:
    return pixel_size_um * retina.diameter / 1000


def is_possible(pixel_size_um: float, retina: Retina) -> bool:
    return SMALLEST_MM <= span_mm(pixel_size_um, retina) <= LARGEST_MM


def why_unusable(pixel_size_um: float, retina: Retina) -> str:
    """Empty if it can be used."""
    if not is_possible(pixel_size_um, retina):
        span = span_mm(pixel_size_um, retina)
        return f"a pixel size of {pixel_size_um:g} um is impossible: the retina would be {span:.3g} mm across"
    return "the photo was squeezed, so its pixels have no one size" if retina.outline == "oval" else ""
