// Ties the queue, the stage and the panel together, and carries out what the grader asks for, one thing at a time.

import { fetchEarlierPicture, GONE, NO_ANSWER, sendEdit } from "./api.js";
import { all, byId, sentence } from "./dom.js";
import { askForReason } from "./exclusion.js";
import { listenToKeys } from "./keys.js";
import { showPanel } from "./panel.js";
import { loadAhead, loadPhoto } from "./photos.js";
import { Queue } from "./queue.js";
import { Stage } from "./stage.js";

const SAVED = "✓ Last edit saved";
const MOST_STEPS_AHEAD = 3; // A held arrow key must not run on after it is let go.

const stage = new Stage(edit);
const queue = new Queue({ onChoice: (id) => leave(() => open(id)), onQuery: () => leave(openFirst), onError: warn });
const lastSaves = new Map(); // For each photo, the version that our latest edit led to, and that save's number.
let saves = 0;
let currentId = null;
let photo = null;
let work = Promise.resolve();
let unfinished = 0;
let departures = 0; // The moves to another photo that have been asked for, and are not done yet.
let failures = 0;
let isSaving = false;

function inTurn(task, { keepsAlert = false } = {}) {
  if (!keepsAlert && !unfinished) byId("alert").hidden = true;
  document.body.ariaBusy = Boolean(++unfinished);
  work = work
    .then(task)
    .catch(warn)
    .finally(() => {
      document.body.ariaBusy = Boolean(--unfinished);
      if (!unfinished) stage.settle();
    });
}

function leave(task) {
  departures++;
  inTurn(() => Promise.resolve(task()).finally(() => departures--));
}

// Whether input may go to the open photo. It may not if the grader means the next one, or looks at an earlier visit.
function takesInput({ isEarly = false } = {}) {
  if (departures || isEarly) warn({ message: "that was ignored, since the next photo was not shown yet" });
  else if (stage.showsEarlier) warn({ message: "this is the other visit; press P to go back first" });
  else return Boolean(photo);
  return false;
}

function warn({ message }) {
  Object.assign(byId("alert"), { textContent: sentence(message), hidden: false });
}

function say(status) {
  byId("status").textContent = status;
}

function show(loaded) {
  showPanel(loaded.view, photo?.view);
  stage.show((photo = loaded));
  queue.update(loaded.view.entry);
  queue.showProgress(loaded.view.progress);
}

function showNothing(title, text) {
  photo = null;
  showPanel(null);
  stage.showNotice(title, text);
  byId("next").disabled = !currentId;
}

// Says whether the photo is still in the results.
async function open(id) {
  const known = id === currentId ? photo : null;
  if (id !== currentId && byId("status").textContent !== SAVED) say("");
  queue.select((currentId = id));
  try {
    show({ savesShown: saves, ...(await loadPhoto(id, known)) });
    queue.follow(photo.view.progress).catch(warn);
    queue.after(id).then(loadAhead, warn);
    return true;
  } catch (error) {
    if (error.status === GONE) queue.forget(id);
    showNothing("This photo cannot be shown", error.message);
    return error.status !== GONE;
  }
}

async function openFirst() {
  const first = await queue.load().catch((error) => {
    showNothing("The queue cannot be opened", error.message);
    return null;
  });
  if (first) return open(first).finally(() => queue.hasChanged());
  queue.hasChanged();
  currentId = null;
  if (first === null) return;
  if (queue.isWholeBacklog)
    showNothing("All photos are reviewed", "End the review with Ctrl-C, and run `defnet report`.");
  else showNothing("No photo matches", "Try another filter or search.");
}

// Opens the nearest photo in one direction that has not been withdrawn, and says whether there was one.
async function step(neighbourOf) {
  for (let id = await neighbourOf(currentId); id; id = await neighbourOf(id)) {
    if (await open(id)) return true;
  }
  return false;
}

async function goBack() {
  const start = currentId;
  if (!(await step((id) => queue.before(id))) && start && start !== currentId) await open(start);
}

async function advance() {
  if (await step((id) => queue.after(id))) return;
  queue.select((currentId = null));
  showNothing("That was the last photo of this list", "Go back with ←, or reload the page to see what is left.");
}

// With no photo open, the list has run out, and only an added photo can follow.
async function lookAgain() {
  const id = currentId ?? (await queue.firstAdded());
  if (id) await open(id);
}

// Edits are saved in the order in which they were made, each to the photo that was on the screen then.
// A toggle is given as a function, which gets the view that the edits before it have led to.
// Says whether the edit was taken.
function edit(wanted, { goesOn = false } = {}) {
  if (!takesInput()) return false;
  const [{ view, savesShown }, failuresSeen] = [photo, failures];
  const { id } = view.entry;
  (goesOn ? leave : inTurn)(async () => {
    // An Enter that was pressed ahead must not accept a photo whose correction has failed.
    if (failures !== failuresSeen) return say("Not saved, nor what you did after it");
    const last = lastSaves.get(id);
    const details = typeof wanted === "function" ? wanted(photo?.view ?? view) : wanted;
    const isSaved = await save(id, { ...details, version: last?.number > savesShown ? last.version : view.version });
    if (id !== currentId) return;
    await open(id);
    if (isSaved && goesOn) await advance();
  });
  return true;
}

async function save(id, wanted) {
  say("Saving…");
  isSaving = true;
  try {
    lastSaves.set(id, { ...(await sendEdit(id, wanted)), number: ++saves });
    say(SAVED);
    return true;
  } catch ({ status, message }) {
    const outcome = status === NO_ANSWER ? "Not confirmed" : "Not saved";
    say(outcome);
    warn({ message: `${outcome}: ${message}` });
    failures++;
    return false;
  } finally {
    isSaving = false;
  }
}

async function toggleExclusion() {
  if (!takesInput()) return;
  if (photo.view.entry.excluded) return edit({ action: "exclude", reason: "" });
  const reason = await askForReason(photo.view.entry.name);
  if (reason) edit({ action: "exclude", reason }, { goesOn: true });
}

async function toggleEarlierVisit() {
  const shown = photo;
  if (stage.showsEarlier) return stage.showEarlier(null);
  shown.earlier ??= await createImageBitmap(await fetchEarlierPicture(shown.view.entry.id));
  if (photo === shown) stage.showEarlier(shown.earlier);
}

function overrule(column) {
  edit(({ values }) => ({ action: "grade", column, grade: values[column].value === "good" ? "poor" : "good" }));
}

function accept() {
  if (stage.isDrawing) warn({ message: "give the vessel its class with A or V, or press S to drop it" });
  // The second Enter of a search comes before anyone has seen the photo that it finds.
  else if (takesInput({ isEarly: queue.isChanging }))
    edit({ action: "accept", saw_photo: Boolean(photo.view.figure) }, { goesOn: true });
}

byId("accept").onclick = accept;
byId("exclude").onclick = toggleExclusion;
byId("undo").onclick = () => edit({ action: "undo" });
byId("redo").onclick = () => edit({ action: "redo" });
byId("earlier").onclick = () => inTurn(() => photo && toggleEarlierVisit());
for (const button of all("[data-grade]")) button.onclick = () => overrule(button.dataset.grade);
byId("revert").onclick = () => edit({ action: "revert" });
byId("next").onclick = () => unfinished < MOST_STEPS_AHEAD && leave(() => currentId && advance());
byId("previous").onclick = () => unfinished < MOST_STEPS_AHEAD && leave(goBack);
byId("help").onclick = () => byId("keys").showModal();
byId("alert").onclick = ({ target }) => (target.hidden = true);
for (const button of all("[data-closes]")) button.onclick = () => button.closest("dialog").close();
for (const button of all("[data-eye]")) {
  const { eye } = button.dataset;
  button.onclick = () => edit((view) => ({ action: "eye", eye: view.stated_eye === eye ? null : eye }));
}

listenToKeys(stage);
// Another tab or command may have changed the photo meanwhile, and a new start of the server gives a new token.
addEventListener("focus", () => inTurn(lookAgain, { keepsAlert: true }));
addEventListener("hashchange", () => inTurn(openFirst));
addEventListener("beforeunload", (event) => isSaving && event.preventDefault());
showPanel(null);
inTurn(openFirst);
