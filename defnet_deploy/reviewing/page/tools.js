// What the pointer does with each tool.
//
// A tool's `aim` says what a press at a place would do: `click` is an edit, and `drag` gives the disc as it is dragged.

import { nearestVessel, partOfDisc, radiusAt, withBranches } from "./picking.js";

const USUAL_DISC_RADIUS = 0.065; // of the retina's diameter
const SMALLEST_DISC_RADIUS = 0.015;
const NAMES = { artery: "Artery", vein: "Vein", undecided: "Undecided", none: "no vessel" };

function vesselTool(hint, verdictFor) {
  return {
    hint: `${hint}\nShift: with branches`,
    aim({ figure, place, reach, layers, shiftKey }) {
      const vessel = nearestVessel(figure.vessels, place, reach + figure.diameter / 200, (kind) => layers[kind]);
      if (vessel === null) return {};
      const { kind, counts_in: calibres } = figure.vessels[vessel];
      const verdict = verdictFor(kind);
      const outcome = verdict === kind ? "" : ` → ${NAMES[verdict].toLowerCase()}`;
      return {
        cursor: "pointer",
        tip: NAMES[kind] + outcome + (calibres.length ? ` · in the ${calibres.join(" and ")} calibre` : ""),
        highlighted: shiftKey ? withBranches(figure.vessels, vessel) : [vessel],
        click: verdict === kind ? null : { action: "classify", vessel, verdict, with_branches: shiftKey },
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
  swap: vesselTool("Click to swap a class", (kind) => (kind === "artery" ? "vein" : "artery")),
  artery: vesselTool("Click to make an artery", () => "artery"),
  vein: vesselTool("Click to make a vein", () => "vein"),
  none: vesselTool("Click what is no vessel", () => "none"),
  disc: discTool,
  fovea: {
    hint: "Click the fovea",
    aim: ({ place }) => ({ cursor: "crosshair", click: { action: "fovea", ...place } }),
  },
};
