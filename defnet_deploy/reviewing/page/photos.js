// Loads a photo's view and pictures, and the next photo's ahead of time.

import { fetchPicture, fetchView } from "./api.js";
import { tintedClasses } from "./tints.js";

let ahead = null;

// `known` is an earlier load of the same photo, whose pictures are kept where they still hold.
export async function loadPhoto(id, known = null) {
  const early = ahead?.id === id ? ahead.photo : null;
  if (early) ahead = null;
  known ??= await early;
  // The view is always asked for again: since it was fetched ahead, the photo may have been edited or withdrawn.
  const view = await fetchView(id);
  if (!view.figure) return { view };
  const isSameRetina = known?.picture && known.view.figure.content === view.figure.content;
  const hasSameClasses = isSameRetina && known.view.figure.labels === view.figure.labels;
  const [picture, classes] = await Promise.all([
    isSameRetina ? known.picture : fetchPicture(id).then(createImageBitmap),
    hasSameClasses ? known.classes : tintedClasses(view.figure.labels),
  ]);
  return { view, picture, classes };
}

export function loadAhead(id) {
  if (id && ahead?.id !== id) ahead = { id, photo: loadPhoto(id).catch(() => null) };
}
