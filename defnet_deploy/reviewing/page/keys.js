// A key presses the button whose data-key names it, so that keys and buttons cannot differ.

import { all, byId } from "./dom.js";

export function listenToKeys(stage) {
  const buttons = new Map(
    all("[data-key]").flatMap((button) => button.dataset.key.split(" ").map((key) => [key, button])),
  );

  addEventListener("keydown", (event) => {
    const { target } = event;
    const key = event.key.toLowerCase();
    if (key === "shift") return stage.setShift(true);
    if (document.querySelector("dialog[open]")) return;
    if (target.matches("input, select")) return ["enter", "escape"].includes(key) && target.blur();
    if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
    if (target.matches("button, summary") && ["enter", " "].includes(key)) return; // It was reached by Tab.

    const button = buttons.get(key);
    if (key === " ") stage.showBare(true);
    else if (key === "/") byId("search").focus();
    else if (!button || button.hidden) return;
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
