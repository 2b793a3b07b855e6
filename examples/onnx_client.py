"""Segments one photo with a defnet graph, and nothing of defnet. docs/onnx.md explains each step.

python onnx_client.py model.onnx photo.jpg FOV_X FOV_Y FOV_DIAMETER [TOP LEFT BOTTOM RIGHT] mask.png
"""

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np
import onnxruntime

graph, photo, *numbers, output = sys.argv[1:]
session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
model = json.loads(session.get_modelmeta().custom_metadata_map["defnet"])
settings = model["preprocessing"]
x, y, diameter, *box = map(float, numbers)
working = diameter if settings["diameter"] == "native" else settings["diameter"]

# 1. Decode; a large JPEG at a half, quarter or eighth of its size.
content = np.fromfile(photo, np.uint8)
bgr = cv2.imdecode(content, cv2.IMREAD_COLOR)
size, factor = np.array(bgr.shape[:2]), 1
for each, flag in ((2, cv2.IMREAD_REDUCED_COLOR_2), (4, cv2.IMREAD_REDUCED_COLOR_4), (8, cv2.IMREAD_REDUCED_COLOR_8)):
    is_large = size.max() >= each * working and diameter >= 0.9 * each * working
    if content[:2].tobytes() == b"\xff\xd8" and is_large and not (size % each).any():
        bgr, factor = cv2.imdecode(content, flag), each
centre, radius = np.array([y, x]) / factor, diameter / 2 / factor

# 2 and 3. Cut out the circle's box, or the given one, and scale it.
edges = np.reshape(box, (2, 2)) / factor if box else (centre - radius, centre + radius)
start, stop = np.rint(edges).astype(int).clip(0, bgr.shape[:2])
crop = bgr[start[0] : stop[0], start[1] : stop[1]]
channel = settings["channel"]
crop = {"colour": crop[..., ::-1], "green": crop[..., 1], "grey": cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY)}[channel]
scale = working / max(2 * radius, *crop.shape[:2])
height, width = shape = [round(side * scale) for side in crop.shape[:2]]
method = cv2.INTER_CUBIC if scale >= 1 else cv2.INTER_LINEAR if scale > 0.9 else cv2.INTER_AREA
pixels = cv2.resize(crop, (width, height), interpolation=method)


def retina(radius, margin):
    """On the scaled picture, less `margin` of its pixels."""
    rows, columns = (
        (np.arange(count) + 0.5) * length / count + offset
        for count, length, offset in zip(shape, stop - start, start - centre, strict=True)
    )
    inside = np.hypot(rows[:, None], columns) <= radius - margin / scale
    return inside & np.pad(np.ones(np.subtract(shape, 2 * int(margin)), bool), int(margin))


# 4 and 5. Make the outside of the retina and its rim black. Only a single channel needs enhancing.
seen = retina(radius - 1.5, 0.01 * radius * scale)
if channel != "colour":
    low, high = float(pixels[seen].min()), float(pixels[seen].max())
    stretched = np.rint((pixels - low) * 255 / max(high - low, 1) * seen).astype(np.uint8)
    equalised = cv2.createCLAHE(settings["clahe_clip"], (settings["clahe_grid"],) * 2).apply(stretched)
    pixels = np.rint(255 * (equalised / 255) ** (1 / settings["gamma"])).astype(np.uint8)
planes = np.atleast_3d(pixels).transpose(2, 0, 1) * seen

# 6. Pad with black, and run the network.
tile = np.pad(planes, [(0, 0), *((16, 16 + -side % 32) for side in shape)])
probability = session.run(["probability"], {"tiles": tile[None]})[0][0, 0, 16 : 16 + height, 16 : 16 + width]

# 7. Bring the answer back to the photo's size, and cut it at the threshold.
levels = np.rint(255 * probability * retina(radius, 1.5)).astype(np.uint8)
(top, left), (bottom, right), mask = start * factor, stop * factor, np.zeros(size, np.uint8)
mask[top:bottom, left:right] = cv2.resize(levels, (right - left, bottom - top)) > int(255 * model["threshold"])
cv2.imencode(".png", mask * 255)[1].tofile(output)
