// Asks why a photo is excluded. The report counts equal reasons together, so earlier ones are offered again.

import { byId, element } from "./dom.js";

const MOST_OFFERED = 9;
let offered = ["ungradable", "vessels cannot be told", "disc not in view", "pathology", "wrong person or eye"];

// Gives the reason, or an empty text if the grader thinks better of it.
export function askForReason(name) {
  byId("excluded-name").textContent = name;
  const [dialog, input] = [byId("exclusion"), byId("reason")];
  return new Promise((resolve) => {
    const finish = (reason) => {
      if (!reason) return;
      offered = [...new Set([reason, ...offered])].slice(0, MOST_OFFERED);
      resolve(reason);
      dialog.close();
    };
    const choices = offered.map((reason) => element("button", { onclick: () => finish(reason) }, reason));
    byId("usual-reasons").replaceChildren(...choices);
    byId("confirm-exclusion").onclick = () => finish(input.value.trim());
    input.value = "";
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      event.stopPropagation(); // With the dialog closed, the same key would accept the photo.
      finish(input.value.trim());
    };
    dialog.onclose = () => resolve("");
    dialog.showModal();
  });
}
