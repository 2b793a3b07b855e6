"""Photos of drawn vessels, whose widths and angles are known. Places are x + iy, in diameters from the centre."""

import cmath
import math
from dataclasses import dataclass, field

import cv2
import numpy as np

DISC_RADIUS = 0.06


def towards(length, degrees):
    return cmath.rect(length, math.radians(degrees))


@dataclass
class Drawing:
    side: int = 1000
    disc: complex = -0.1
    fovea: complex | None = 0.2
    lines: list = field(default_factory=list)

    def line(self, kind, start, end, width):
        """`kind` is arteries, veins, undecided, or pale for an artery that shows by its reflex.

        `width` is in pixels. Gives the end.
        """
        self.lines.append((kind, start, end, width))
        return end

    def spokes(self, kind, widths, turn=7, bend=0):
        for angle, width in zip(turn + np.linspace(0, 360, len(widths), endpoint=False), widths, strict=True):
            self.line(kind, self.around_disc(1.2, angle), self.around_disc(4, angle + bend), width)
        return self

    def around_disc(self, radii, degrees):
        return self.disc + towards(radii * DISC_RADIUS, degrees)

    def in_pixels(self, place):
        return (place + 0.52 + 0.52j) * self.side

    def parts(self, reflex=0.0, drawn_wider=1.0):
        """How much light the vessels take, and the arguments of `Segmenter.measure`."""
        size = round(1.04 * self.side)
        shade, masks = np.zeros((size, size), np.float32), {}
        for kind in ("arteries", "veins", "undecided"):
            masks[kind] = np.zeros((size, size), bool)
        for kind, *ends, width in self.lines:
            start, end = map(self.in_pixels, ends)
            (left, right), (top, bottom) = (
                np.clip([min(each) - width, max(each) + width + 1], 0, size).astype(int)
                for each in ((start.real, end.real), (start.imag, end.imag))
            )
            places = np.arange(left, right) + 0.5 + 1j * (np.arange(top, bottom)[:, None] + 0.5) - start
            distance = abs(places - (places / (end - start)).real.clip(0, 1) * (end - start))
            depth, shine = {"arteries": (0.3, reflex), "pale": (0.08, 2.2)}.get(kind, (0.3, 0))
            lit = shine * np.exp(-0.5 * (distance / (width / 7)) ** 2)
            window = np.s_[top:bottom, left:right]
            own = depth * (width / 2 + 0.5 - distance).clip(0, 1) * (1 - lit)
            shade[window] = np.where(abs(own) > abs(shade[window]), own, shade[window])
            masks["arteries" if kind == "pale" else kind][window] |= distance < drawn_wider * width / 2
        from_disc = abs(np.add.outer(1j * np.arange(size), np.arange(size)) + 0.5 + 0.5j - self.in_pixels(self.disc))
        given = {"mask": np.any(list(masks.values()), axis=0), "disc": from_disc < DISC_RADIUS * self.side}
        given |= {kind: masks[kind] for kind in ("arteries", "veins")}
        fovea = self.fovea and self.in_pixels(self.fovea)
        return shade, given | {"fovea": fovea and (fovea.real, fovea.imag)}

    def measured(self, segmenter, blur=0.6, noise=1.0, squeeze=1.0, **how):
        shade, given = self.parts(**how)
        size = len(shade)
        light = cv2.GaussianBlur(1 - shade, (0, 0), blur) * np.linspace(0.8, 1.1, size, dtype=np.float32)
        rgb = light[..., None] * np.float32([200, 110, 50])
        rgb += noise * np.random.default_rng(0).standard_normal((size, size, 1), np.float32)
        inside = cv2.circle(np.zeros((size, size), np.uint8), (size // 2, size // 2), self.side // 2, 1, cv2.FILLED)
        photo = np.rint(rgb).astype(np.uint8) * inside[..., None]
        if squeeze != 1:
            shape, fovea = (size, round(size * squeeze)), given.pop("fovea")
            photo = cv2.resize(photo, shape, interpolation=cv2.INTER_AREA)
            given = {name: cv2.resize(mask * np.uint8(255), shape) for name, mask in given.items()}
            given["fovea"] = fovea[0], fovea[1] * squeeze
        return segmenter.measure(photo, **given)
