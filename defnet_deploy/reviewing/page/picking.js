// Finds what lies under the pointer. Places and distances are in the photo's pixels.

// Gives the number of the nearest vessel within reach that is shown, or null.
export function nearestVessel(vessels, { x, y }, reach, isShown) {
  let nearest = null;
  vessels.forEach(({ kind, line }, number) => {
    for (let index = 0; isShown(kind) && index < line.length; index += 2) {
      const distance = Math.hypot(line[index] - x, line[index + 1] - y);
      if (distance < reach) [nearest, reach] = [number, distance];
    }
  });
  return nearest;
}

// The server finds a vessel by this place, which no other shares.
export function middleOf({ line }) {
  const [x, y] = line.slice(2 * Math.floor(line.length / 4));
  return { x, y };
}

// A vessel always comes after its parent.
export function withBranches(vessels, first) {
  const tree = new Set([first]);
  vessels.forEach(({ parent }, number) => tree.has(parent) && tree.add(number));
  return [...tree];
}

// In a squeezed photo the disc is an ellipse, and this is the radius of the one through that place.
export function radiusAt([centreX, centreY], [across, down], { x, y }) {
  return Math.hypot((x - centreX) / across, (y - centreY) / down);
}

export function partOfDisc({ disc, squeeze }, place, reach) {
  if (!disc) return null;
  const beyondRim = radiusAt(disc, squeeze, place) - disc[2];
  return beyondRim > reach ? null : beyondRim > -Math.min(reach, disc[2] / 3) ? "rim" : "middle";
}
