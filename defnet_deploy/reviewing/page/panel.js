// The photo's values and reasons, and the buttons that depend on them.

import { all, byId, element, sentence } from "./dom.js";

const MAIN_VALUES = {
  artery_count: "Arteries in zone B’s CRAE",
  vein_count: "Veins in zone B’s CRVE",
  disc_diameter: "Disc diameter, px",
  disc_fovea_px: "Disc to fovea, px",
  vessel_density: "Vessel density",
  tortuosity: "Tortuosity",
};
const ESTIMATED_FROM = { disc: "the disc’s diameter", "disc-fovea": "the distance from disc to fovea" };

// `earlier` is the view that was shown before; the values that an edit has changed light up.
export function showPanel(view, earlier) {
  const isCorrectable = view && !view.why_uncorrectable;
  byId("about").hidden = !view;
  for (const id of ["accept", "exclude", "next"]) byId(id).disabled = !view;
  for (const button of all("[data-tool], [data-eye], [data-grade]")) button.disabled = !(isCorrectable && view.figure);
  byId("hint").hidden = Boolean(view?.why_uncorrectable);
  byId("undo").disabled = !view?.can_undo;
  byId("redo").disabled = !view?.can_redo;
  byId("earlier").hidden = !(isCorrectable && view.figure && view.earlier_visit);
  byId("revert").disabled = !(isCorrectable && view.corrections.length);
  byId("exclude").firstElementChild.textContent = view?.entry.excluded ? "Take in again" : "Exclude…";
  if (!view) return;

  const { entry, values, corrections, reasons } = view;
  const before = earlier?.entry.id === entry.id ? earlier.values : values;
  const cell = (tag, column) => {
    const text = format(values[column]?.value);
    const className = text === format(before[column]?.value) ? "" : "changed";
    return element(tag, { className, title: values[column]?.definition ?? "" }, text);
  };
  const pairs = (labels) => labels.flatMap(([column, label]) => [element("dt", {}, label), cell("dd", column)]);
  const items = (texts) => texts.map((text) => element("li", {}, sentence(text)));
  const marks = [
    entry.reviewed ? "✓ Reviewed" : "Not reviewed",
    entry.excluded && `✕ Excluded: ${entry.excluded}`,
    view.identical_to && `Identical to ${view.identical_to}`,
    corrections.length && `Corrected: ${corrections.join(", ")}`,
  ];
  const calibres = calibreRows(values).map(([label, ...columns]) =>
    element("tr", {}, element("th", {}, label), ...columns.map((column) => cell("td", column))),
  );
  const ruler = ESTIMATED_FROM[values.pixel_size_source?.value];

  byId("name").textContent = entry.name;
  byId("marks").replaceChildren(...marks.filter(Boolean).map((mark) => element("span", {}, mark)));
  Object.assign(byId("uncorrectable"), { hidden: isCorrectable, textContent: storedNotice(view) });
  byId("doubts").replaceChildren(...entry.doubts.map((doubt) => element("li", {}, doubt)));
  byId("calibres").hidden = !values.avr; // The values are hidden from a blind grader.
  byId("calibres").tBodies[0].replaceChildren(...calibres);
  Object.assign(byId("scale"), { hidden: !ruler, textContent: `Micrometres are estimated from ${ruler}` });
  byId("main-values").replaceChildren(...pairs(Object.entries(MAIN_VALUES).filter(([column]) => values[column])));
  byId("reasons").replaceChildren(...items(reasons));
  byId("all-values").replaceChildren(...pairs(Object.keys(values).map((column) => [column, column])));
  byId("history").replaceChildren(...view.history.map((line) => element("li", {}, line)));
  byId("history").parentElement.hidden = !view.history.length;
  byId("earlier").firstElementChild.textContent = view.earlier_visit;
  byId("flipped").textContent = `${view.earlier_visit}, under this photo’s vessels. Press P to go back`;
  for (const { dataset, firstElementChild: label } of all("[data-grade]")) label.textContent = format(values[dataset.grade]?.value);
  for (const button of all("[data-eye]")) button.ariaPressed = button.dataset.eye === values.eye?.value;
}

function storedNotice({ why_uncorrectable: reason }) {
  return reason && `${sentence(reason)}. Vessels are white where their class was not saved.`;
}

function calibreRows(values) {
  const [unit, shown] = values.pixel_size_um?.value ? ["um", "µm"] : ["px", "px"];
  const ofEachKind = (column) => [column, `zone_c_${column}`, `temporal_${column}`];
  return [
    [`CRAE, ${shown}`, ...ofEachKind(`crae_${unit}`)],
    [`CRVE, ${shown}`, ...ofEachKind(`crve_${unit}`)],
    ["AVR", ...ofEachKind("avr")],
  ];
}

function format(value) {
  if (typeof value !== "number" || Number.isInteger(value)) return String(value ?? "–");
  return value.toPrecision(Math.abs(value) < 1 ? 3 : 4);
}
