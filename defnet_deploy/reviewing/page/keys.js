// A key presses the button whose data-key names it, so that keys and buttons cannot differ.

import { all, byId } from "./dom.js";

// A Cyrillic layout has other letters and no slash, and AZERTY has its digits behind Shift. There, the key's place counts.
function keyOf({ key, code, shiftKey }, buttons) {
  const [, kind, label] = /^(Key|Digit)(\w)$/.exec(code) ?? [];
  if (key === "/" || buttons.has(key.toLowerCase())) return key.toLowerCase();
  if (code === "Slash") return shiftKey ? "?" : "/";
  const isOtherScript = /^(?!\p{Script=Latin})[\p{L}\p{M}]/u.test(key);
  return (kind === "Digit" || (kind === "Key" && isOtherScript) ? label : key).toLowerCase();
}

export function listenToKeys(stage) {
  const buttons = new Map();
  for (const button of all("[data-key]")) {
    for (const key of button.dataset.key.split(" ")) buttons.set(key, [...(buttons.get(key) ?? []), button]);
  }

  addEventListener("keydown", (event) => {
    const { target } = event;
    const key = keyOf(event, buttons);
    if (key === "shift") return stage.setShift(true);
    if (document.querySelector("dialog[open]")) return;
    if (target.matches("input, select")) return ["enter", "escape"].includes(key) && target.blur();
    if (event.altKey || ((event.ctrlKey || event.metaKey) && !["z", "y"].includes(key))) return;
    if (target.matches("button, summary") && ["enter", " "].includes(key)) return; // It was reached by Tab.

    // Of the buttons with one key, the last that is shown counts.
    const button = buttons.get(key === "z" && event.shiftKey ? "y" : key)?.findLast(({ hidden }) => !hidden);
    if (key === " ") stage.showBare(true);
    else if (key === "/") byId("search").focus();
    else if (!button) return;
    else if (!(event.repeat && key === "enter")) button.click(); // A held key must not accept unseen photos.
    event.preventDefault();
  });
  addEventListener("keyup", ({ key }) => {
    if (key === " ") stage.showBare(false);
    if (key === "Shift") stage.setShift(false);
  });
  addEventListener("blur", () => stage.showBare(false));
  // A clicked button would keep the focus, and take Enter and Space for itself.
  addEventListener("click", ({ target, detail }) => detail && target.closest("button, summary")?.blur());
}
