// Zoom and pan: the way between the photo's pixels and the screen's.

const MOST_ZOOM = 16;
const MARGIN = 0.98;

export class Camera {
  #viewport;
  #box = [0, 0, 1, 1];
  #zoom = 1;
  #centre = { x: 0, y: 0 };

  constructor(viewport) {
    this.#viewport = viewport;
  }

  // The screen's pixels for each of the photo's.
  get scale() {
    const [top, left, bottom, right] = this.#box;
    const { clientWidth, clientHeight } = this.#viewport;
    return this.#zoom * MARGIN * Math.min(clientWidth / (right - left), clientHeight / (bottom - top));
  }

  fit(box = this.#box) {
    const [top, left, bottom, right] = (this.#box = box);
    this.#zoom = 1;
    this.#centre = { x: (left + right) / 2, y: (top + bottom) / 2 };
  }

  frame(centre, radius) {
    const { clientWidth, clientHeight } = this.#viewport;
    this.#setZoom((this.#zoom * Math.min(clientWidth, clientHeight)) / (2 * radius * this.scale));
    this.#moveTo(centre);
  }

  // What lies under `anchor` stays there.
  zoomBy(factor, anchor = this.toScreen(this.#centre)) {
    const held = this.toPhoto(anchor);
    this.#setZoom(this.#zoom * factor);
    if (this.#zoom === 1) this.fit();
    else this.bring(held, anchor);
  }

  bring(place, toScreen) {
    const now = this.toPhoto(toScreen);
    this.#moveTo({ x: this.#centre.x + place.x - now.x, y: this.#centre.y + place.y - now.y });
  }

  toScreen({ x, y }) {
    const { scale } = this;
    const { clientWidth, clientHeight } = this.#viewport;
    return { x: (x - this.#centre.x) * scale + clientWidth / 2, y: (y - this.#centre.y) * scale + clientHeight / 2 };
  }

  toPhoto({ x, y }) {
    const origin = this.toScreen({ x: 0, y: 0 });
    return { x: (x - origin.x) / this.scale, y: (y - origin.y) / this.scale };
  }

  #setZoom(zoom) {
    this.#zoom = clamp(zoom, 1, MOST_ZOOM);
  }

  #moveTo({ x, y }) {
    const [top, left, bottom, right] = this.#box;
    this.#centre = { x: clamp(x, left, right), y: clamp(y, top, bottom) };
  }
}

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
