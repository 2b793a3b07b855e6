// What the pointer does with each tool.
//
// A tool's `aim` says what a press at a place would do: `click` is an edit, `drag` gives the disc as it is dragged,
// and `point` is the next of a vessel that is being drawn.

import { middleOf, nearestVessel, partOfDisc, radiusAt, withBranches } from "./picking.js";

const USUAL_DISC_RADIUS = 0.065; // of the retina's diameter
const SMALLEST_DISC_RADIUS = 0.015;
const NAMES = { artery: "Artery", vein: "Vein", undecided: "Undecided", none: "No vessel" };
const SWAPPED = { artery: "vein", vein: "artery" };

function vesselTool(hint, verdict) {
  const erases = verdict === "none";
  return {
    hint: `${hint}\nShift: with branches`,
    aim({ figure, place, reach, layers, shiftKey }) {
      const { vessels, diameter } = figure;
      const nearest = (isWanted) => nearestVessel(vessels, place, reach + diameter / 200, isWanted);
      // A hidden or erased vessel can still be clicked, where no other is near.
      const vessel = nearest((kind) => layers[kind]) ?? nearest((kind) => shiftKey || !(erases && kind === "none"));
      if (vessel === null) return erases ? { cursor: "crosshair", click: { action: "erase", ...place } } : {};
      const { kind, counts_in: calibres } = vessels[vessel];
      const highlighted = shiftKey ? withBranches(vessels, vessel) : [vessel];
      // The server decides what a swap gives, since an earlier click may still be on its way.
      const after = verdict === "swap" ? SWAPPED[kind] : verdict;
      const isChange = after && highlighted.some((number) => vessels[number].kind !== after);
      const outcome = isChange ? ` → ${NAMES[after].toLowerCase()}` : "";
      return {
        cursor: "pointer",
        tip: NAMES[kind] + outcome + (calibres.length ? ` · in the ${calibres.join(" and ")} calibre` : ""),
        highlighted,
        click: { action: "classify", ...middleOf(vessels[vessel]), verdict, with_branches: shiftKey },
      };
    },
  };
}

const discTool = {
  hint: "Drag the disc or its rim,\nor click its place",
  aim({ figure, place, reach }) {
    const { disc, diameter, squeeze } = figure;
    switch (partOfDisc(figure, place, reach)) {
      case "middle":
        return { cursor: "move", drag: ({ x, y }) => [disc[0] + x - place.x, disc[1] + y - place.y, disc[2]] };
      case "rim": {
        const radius = (to) => disc[2] + radiusAt(disc, squeeze, to) - radiusAt(disc, squeeze, place);
        const drag = (to) => [disc[0], disc[1], Math.max(radius(to), SMALLEST_DISC_RADIUS * diameter)];
        return { cursor: "nwse-resize", drag };
      }
      default: {
        const circle = [place.x, place.y, disc?.[2] ?? USUAL_DISC_RADIUS * diameter];
        return { cursor: "crosshair", click: { action: "disc", circle } };
      }
    }
  },
};

export const TOOLS = {
  swap: vesselTool("Click to swap a class", "swap"),
  artery: vesselTool("Click to make an artery", "artery"),
  vein: vesselTool("Click to make a vein", "vein"),
  none: vesselTool("Click what is no vessel", "none"),
  draw: {
    hint: "Click along a missing vessel,\nthen give its class",
    aim: ({ place }) => ({ cursor: "crosshair", point: [place.x, place.y] }),
  },
  disc: discTool,
  fovea: {
    hint: "Click the fovea",
    aim: ({ place }) => ({ cursor: "crosshair", click: { action: "fovea", place: [place.x, place.y] } }),
  },
};
