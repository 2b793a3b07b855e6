// The photo on its canvas, and the pointer over it.

import { Camera } from "./camera.js";
import { all, byId, sentence } from "./dom.js";
import { paint } from "./painting.js";
import { TOOLS } from "./tools.js";

const REACH = 8; // the screen's pixels within which a click finds its target
const SHORTEST_DRAG = 4;
const ZOOM_STEP = 1.5;

export class Stage {
  #canvas = byId("canvas");
  #camera = new Camera(this.#canvas);
  #layers = {};
  #isBare = false;
  #photo = null;
  #tool;
  #pointer = null;
  #aim = {};
  #press = null;
  #draggedDisc = null;
  #unsavedDisc = null; // It is shown, and can be dragged on, until the server has caught up.
  #points = [];
  #earlier = null;
  #frame = 0;
  #onEdit;

  constructor(onEdit) {
    this.#onEdit = onEdit;
    this.#listenToPointer();
    this.#listenToButtons();
    new ResizeObserver(() => this.#redraw()).observe(this.#canvas);
    this.#choose("swap");
  }

  // A new view of the same photo keeps the zoom.
  show(photo) {
    const { entry, figure, problem } = photo.view;
    if (!figure) return this.showNotice("This photo cannot be shown", problem);
    if (entry.id !== this.#photo?.view.entry.id) {
      this.#camera.fit(figure.box);
      this.#press = this.#draggedDisc = this.#unsavedDisc = null;
      this.#choose("swap"); // A stray click must not move the next photo's disc.
    }
    this.#photo = photo;
    byId("notice").hidden = true;
    this.showEarlier(null);
  }

  // All edits are saved or refused, and the photo is shown as it now is.
  settle() {
    this.#unsavedDisc = null;
    this.#takeAim();
  }

  get isDrawing() {
    return this.#points.length > 0;
  }

  get showsEarlier() {
    return Boolean(this.#earlier);
  }

  showEarlier(picture) {
    this.#earlier = picture;
    byId("earlier").ariaPressed = Boolean(picture);
    byId("flipped").hidden = !picture;
    this.#takeAim();
  }

  showNotice(title, text) {
    const notice = byId("notice");
    notice.querySelector("h2").textContent = title;
    notice.querySelector("p").textContent = sentence(text);
    notice.hidden = false;
    this.#photo = null;
    this.#setPoints([]);
    this.showEarlier(null);
  }

  showBare(isBare) {
    this.#isBare = isBare;
    this.#redraw();
  }

  setShift(shiftKey) {
    if (this.#pointer) this.#pointer.shiftKey = shiftKey;
    this.#takeAim();
  }

  #listenToButtons() {
    for (const button of all("[data-tool]")) button.onclick = () => this.#choose(button.dataset.tool);
    for (const button of all("[data-layer]")) {
      const { layer } = button.dataset;
      this.#layers[layer] = button.ariaPressed === "true";
      button.onclick = () => {
        button.ariaPressed = this.#layers[layer] = !this.#layers[layer];
        this.#takeAim();
      };
    }
    const moves = {
      "zoom-in": () => this.#camera.zoomBy(ZOOM_STEP),
      "zoom-out": () => this.#camera.zoomBy(1 / ZOOM_STEP),
      "zoom-fit": () => this.#camera.fit(),
      "zoom-zone": ({ disc, zones }) =>
        disc && this.#camera.frame({ x: disc[0], y: disc[1] }, 1.3 * zones.B[1] * disc[2]),
    };
    for (const [id, move] of Object.entries(moves)) {
      byId(id).onclick = () => {
        if (this.#photo) move(this.#photo.view.figure);
        this.#takeAim();
      };
    }
    byId("no-disc").onclick = () => this.#onEdit({ action: "disc", circle: null });
    byId("no-fovea").onclick = () => this.#onEdit({ action: "fovea", place: null });
    byId("drop-point").onclick = () => this.#setPoints(this.#points.slice(0, -1));
    for (const button of all("[data-drawn]")) {
      button.onclick = () => {
        if (this.#onEdit({ action: "draw", points: this.#points, verdict: button.dataset.drawn })) this.#setPoints([]);
      };
    }
  }

  #listenToPointer() {
    const canvas = this.#canvas;
    const follow = (event) => (this.#pointer = { x: event.offsetX, y: event.offsetY, shiftKey: event.shiftKey });
    canvas.onpointerdown = (event) => {
      follow(event);
      this.#takeAim();
      canvas.setPointerCapture(event.pointerId);
      const aim = event.button === 0 ? this.#aim : {};
      this.#press = { aim, from: this.#pointer, held: this.#camera.toPhoto(this.#pointer), isDrag: false };
    };
    canvas.onpointermove = (event) => {
      follow(event);
      if (this.#press) this.#drag(this.#press);
      this.#takeAim({ isHovering: !this.#press });
    };
    canvas.onpointerup = () => this.#release();
    canvas.onpointerleave = canvas.onpointercancel = () => {
      if (this.#press) this.#draggedDisc = null;
      this.#pointer = this.#press = null;
      this.#takeAim();
    };
    const zoom = (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.#camera.zoomBy(Math.exp(-pixels / (event.ctrlKey ? 100 : 400)), follow(event)); // Ctrl comes with a pinch.
      this.#takeAim();
    };
    canvas.addEventListener("wheel", zoom, { passive: false });
  }

  #drag(press) {
    const pointer = this.#pointer;
    press.isDrag ||= Math.hypot(pointer.x - press.from.x, pointer.y - press.from.y) >= SHORTEST_DRAG;
    if (!press.isDrag) return;
    if (press.aim.drag) this.#draggedDisc = press.aim.drag(this.#camera.toPhoto(pointer));
    else this.#camera.bring(press.held, pointer);
  }

  #release() {
    const { aim = {}, isDrag } = this.#press ?? {};
    const edit = isDrag ? aim.drag && { action: "disc", circle: this.#draggedDisc } : aim.click;
    this.#press = this.#draggedDisc = null;
    if (edit && this.#onEdit(edit) && edit.circle) this.#unsavedDisc = edit.circle;
    this.#setPoints(aim.point && !isDrag ? [...this.#points, aim.point] : this.#points);
  }

  #setPoints(points) {
    this.#points = points;
    for (const button of all("[data-drawn], #drop-point")) button.hidden = !points.length;
    this.#takeAim();
  }

  #choose(tool) {
    this.#tool = TOOLS[tool];
    for (const button of all("[data-tool]")) button.ariaPressed = button.dataset.tool === tool;
    byId("hint").textContent = this.#tool.hint;
    byId("no-disc").hidden = tool !== "disc";
    byId("no-fovea").hidden = tool !== "fovea";
    this.#setPoints([]);
  }

  #takeAim({ isHovering = false } = {}) {
    const wasHighlighted = String(this.#aim.highlighted);
    const [pointer, press, camera] = [this.#pointer, this.#press, this.#camera];
    if (press?.isDrag) {
      this.#aim = { cursor: press.aim.drag ? press.aim.cursor : "grabbing" };
    } else if (pointer && this.#photo && !this.#earlier) {
      const where = { place: camera.toPhoto(pointer), reach: REACH / camera.scale, shiftKey: pointer.shiftKey };
      const { figure } = this.#photo.view;
      this.#aim = this.#tool.aim({ figure: { ...figure, disc: this.#unsavedDisc ?? figure.disc }, layers: this.#layers, ...where });
    } else {
      this.#aim = {};
    }
    this.#canvas.style.cursor = this.#aim.cursor ?? "grab";
    const tip = Object.assign(byId("tip"), { hidden: !this.#aim.tip, textContent: this.#aim.tip });
    if (this.#aim.tip) {
      tip.style.left = `${Math.min(pointer.x + 16, this.#canvas.clientWidth - tip.offsetWidth - 4)}px`;
      tip.style.top = `${Math.min(pointer.y + 18, this.#canvas.clientHeight - tip.offsetHeight - 4)}px`;
    }
    // Remote desktops have no GPU, and would lag behind a pointer that repaints with each move.
    if (!isHovering || String(this.#aim.highlighted) !== wasHighlighted) this.#redraw();
  }

  #redraw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => {
      const [canvas, photo] = [this.#canvas, this.#photo];
      canvas.width = Math.round(canvas.clientWidth * devicePixelRatio); // That also clears it.
      canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
      if (!photo) return;
      const context = canvas.getContext("2d");
      context.scale(devicePixelRatio, devicePixelRatio);
      const layers = this.#isBare ? { redFree: this.#layers.redFree } : { ...this.#layers };
      layers.landmarks ||= !this.#isBare && [TOOLS.disc, TOOLS.fovea].includes(this.#tool);
      const highlighted = (!this.#isBare && this.#aim.highlighted) || [];
      const disc = this.#draggedDisc ?? this.#unsavedDisc ?? photo.view.figure.disc;
      const picture = this.#earlier ?? photo.picture;
      paint(context, this.#camera, { photo, picture, layers, highlighted, disc, points: this.#points });
    });
  }
}
