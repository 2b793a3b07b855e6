// Turns the server's picture of labels into a coloured layer for each class.

const LEVELS_PER_LABEL = 50;
const EDGE_OPACITY = 170;
const LABELS = [[], ["artery"], ["vein"], ["artery", "vein"], ["undecided"]];

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export async function tintedClasses(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const labels = await createImageBitmap(new Blob([bytes]));
  const { width, height } = labels;
  const reader = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  reader.drawImage(labels, 0, 0);
  const levels = reader.getImageData(0, 0, width, height).data;

  const layers = { artery: null, vein: null, undecided: null };
  for (const kind in layers) layers[kind] = new ImageData(width, height);
  const tints = LABELS.map((kinds) => kinds.length && channels(colour(kinds.length > 1 ? "crossing" : kinds[0])));
  // A black edge keeps a red artery apart from a red retina.
  const edge = 4 * Math.ceil(width / 1200);
  const around = [edge, -edge, edge * width, -edge * width];
  for (let place = 0; place < levels.length; place += 4) {
    if (levels[place] < LEVELS_PER_LABEL / 2) continue;
    const label = Math.round(levels[place] / LEVELS_PER_LABEL);
    for (const kind of LABELS[label]) {
      const { data } = layers[kind];
      data.set(tints[label], place);
      for (const step of around) if (levels[place + step] < LEVELS_PER_LABEL / 2) data[place + step + 3] = EDGE_OPACITY;
    }
  }
  for (const kind in layers) layers[kind] = await createImageBitmap(layers[kind]);
  return layers;
}

function channels(hex) {
  return [...hex.match(/\w\w/g).map((pair) => parseInt(pair, 16)), 255];
}
