// Draws a photo with its layers. It works in the photo's pixels, and `pixel` is one of the screen's in those.

import { colour } from "./tints.js";

const OPACITY = 0.8;
const RED_FREE_GAIN = 1.2;
const SHADOW = "#000c";
// Veins are dashed and undecided vessels dotted, so that no class is told by its colour alone.
const PATTERNS = { vein: [4, 5], undecided: [0.1, 5] };
const LETTER_ROOM = 14; // of the screen's pixels
const COUNTED_WIDTH = 0.017; // of the retina's diameter

export function paint(context, camera, { photo, picture, layers, disc, highlighted, points }) {
  const { figure } = photo.view;
  const [top, left, bottom, right] = figure.box;
  const cover = (layer) => context.drawImage(layer, left, top, right - left, bottom - top);
  const origin = camera.toScreen({ x: 0, y: 0 });
  const pixel = 1 / camera.scale;
  context.transform(camera.scale, 0, 0, camera.scale, origin.x, origin.y);
  context.lineJoin = context.lineCap = "round";

  if (layers.counted) paintCountedOutlines(context, figure, pixel);
  context.globalCompositeOperation = "destination-over";
  cover(layers.redFree ? (picture.redFree ??= redFree(picture)) : picture);
  context.globalCompositeOperation = "source-over";

  const lines = highlighted.map((number) => figure.vessels[number].line);
  stroke(context, lines, "#fff9", figure.diameter * COUNTED_WIDTH * 0.7 + 4 * pixel);
  for (const kind of ["undecided", "vein", "artery"].filter((each) => layers[each])) {
    context.globalAlpha = OPACITY;
    cover(photo.classes[kind]);
    context.globalAlpha = 1;
    paintPattern(context, figure, kind, pixel);
  }
  if (layers.zones && disc) paintZones(context, figure, disc, pixel);
  if (layers.landmarks) paintLandmarks(context, figure, disc, pixel);
  if (layers.counted) paintLetters(context, figure, pixel);
  stroke(context, [points.flat()], "#fffa", pixel, [4 * pixel, 4 * pixel]);
  for (const point of points) ring(context, figure, [...point, 3 * pixel], "#fff", 1.5 * pixel);
}

// The green channel alone shows vessels best.
function redFree(picture) {
  const context = new OffscreenCanvas(picture.width, picture.height).getContext("2d", { willReadFrequently: true });
  context.drawImage(picture, 0, 0);
  const pixels = context.getImageData(0, 0, picture.width, picture.height);
  const { data } = pixels;
  for (let place = 0; place < data.length; place += 4)
    data.fill(Math.min(255, data[place + 1] * RED_FREE_GAIN), place, place + 3);
  context.putImageData(pixels, 0, 0);
  return context.canvas.transferToImageBitmap();
}

function stroke(context, lines, style, width, dashes = []) {
  context.beginPath();
  for (const line of lines) {
    for (let index = 0; index < line.length; index += 2)
      context[index ? "lineTo" : "moveTo"](line[index], line[index + 1]);
  }
  Object.assign(context, { strokeStyle: style, lineWidth: width });
  context.setLineDash(dashes);
  context.stroke();
}

// It cuts each outline's middle away, so it must come first, on the empty canvas.
function paintCountedOutlines(context, figure, pixel) {
  const lines = figure.vessels.flatMap((vessel) => vessel.counted);
  const width = figure.diameter * COUNTED_WIDTH;
  stroke(context, lines, colour("landmark"), width + 3 * pixel);
  context.globalCompositeOperation = "destination-out";
  stroke(context, lines, "#000", width);
}

function paintPattern(context, figure, kind, pixel) {
  if (!PATTERNS[kind]) return;
  const lines = figure.vessels.filter((vessel) => vessel.kind === kind).map((vessel) => vessel.line);
  const width = Math.max(1.1 * pixel, figure.diameter / 900);
  const unit = Math.max(pixel, width / 1.5);
  stroke(
    context,
    lines,
    "#04233d",
    width * (kind === "vein" ? 1 : 1.5),
    PATTERNS[kind].map((length) => length * unit),
  );
}

function ring(context, figure, [x, y, radius], style, width, dashes = []) {
  context.beginPath();
  context.ellipse(x, y, radius * figure.squeeze[0], radius * figure.squeeze[1], 0, 0, 2 * Math.PI);
  Object.assign(context, { strokeStyle: style, lineWidth: width });
  context.setLineDash(dashes);
  context.stroke();
}

function write(context, text, x, y, style, pixel) {
  context.save();
  context.transform(pixel, 0, 0, pixel, x, y);
  Object.assign(context, { font: "bold 12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  Object.assign(context, { strokeStyle: SHADOW, lineWidth: 4, fillStyle: style });
  context.setLineDash([]);
  context.strokeText(text, 0, 0);
  context.fillText(text, 0, 0);
  context.restore();
}

function paintZones(context, figure, [x, y, radius], pixel) {
  const {
    B: [inner, outer],
    C: [, farthest],
  } = figure.zones;
  for (const radii of [inner, outer]) ring(context, figure, [x, y, radii * radius], "#fffb", 1.2 * pixel);
  ring(context, figure, [x, y, farthest * radius], "#fff7", pixel, [6 * pixel, 6 * pixel]);
  // The names go towards the photo's middle, where few vessels run.
  const step = radius * figure.squeeze[0] * (x < (figure.box[1] + figure.box[3]) / 2 ? 1 : -1);
  write(context, "B", x + (step * (inner + outer)) / 2, y, "#fffb", pixel);
  write(context, "C", x + step * (outer + 0.5), y, "#fff9", pixel);
}

function paintLandmarks(context, figure, disc, pixel) {
  for (const [style, width] of [
    [SHADOW, 4 * pixel],
    [colour("landmark"), 2 * pixel],
  ]) {
    if (disc) ring(context, figure, disc, style, width);
    if (figure.fovea) {
      const [x, y] = figure.fovea;
      const arms = [
        [1, 0],
        [-1, 0],
        [0, 1],
        [0, -1],
      ];
      const lines = arms.map(([across, down]) =>
        [4, 11].flatMap((far) => [x + across * far * pixel, y + down * far * pixel]),
      );
      stroke(context, lines, style, width);
    }
  }
}

// Each vessel behind a calibre gets its class's letter: as near the middle of what was measured as other letters allow.
function paintLetters(context, figure, pixel) {
  const taken = [];
  const isFree = ([x, y]) => taken.every((other) => Math.hypot(other[0] - x, other[1] - y) > LETTER_ROOM * pixel);
  for (const { kind, counted } of figure.vessels.filter((vessel) => vessel.counted.length)) {
    const longest = counted.reduce((one, other) => (other.length > one.length ? other : one));
    const fromMiddle = Array.from({ length: longest.length / 2 }, (_, index) => 2 * index)
      .sort((one, other) => Math.abs(one - longest.length / 2) - Math.abs(other - longest.length / 2))
      .map((index) => longest.slice(index, index + 2));
    const place = fromMiddle.find(isFree);
    if (!place) continue;
    taken.push(place);
    write(context, kind[0].toUpperCase(), ...place, "#fff", pixel);
  }
}
