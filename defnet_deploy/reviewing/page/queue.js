// The list of photos, which grows as it is scrolled. A reviewed photo stays in it, so that one can go back.

import { fetchQueue } from "./api.js";
import { byId, count, element } from "./dom.js";

const TYPING_PAUSE = 250; // milliseconds

export class Queue {
  #list = byId("queue");
  #items = new Map();
  #query = {};
  #hasMore = false;
  #total = 0; // of the cohort, when the list was last added to
  #loading = null;
  #changesUntil = 0;

  // `onChoice` gets a photo's id, and `onQuery` is told that the filter or the search has changed.
  constructor({ onChoice, onQuery, onError }) {
    let typing;
    const ask = (pause) => {
      this.#changesUntil = Infinity;
      clearTimeout(typing);
      typing = setTimeout(onQuery, pause);
    };
    byId("filter").onchange = ({ target }) => {
      target.blur();
      ask(0);
    };
    byId("search").oninput = () => ask(TYPING_PAUSE);
    byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && ask(0));
    this.#list.onclick = ({ target }) => target.closest("li") && onChoice(target.closest("li").dataset.id);
    this.#list.onscroll = ({ target: { scrollTop, scrollHeight, clientHeight } }) => {
      if (this.#hasMore && scrollTop + 2 * clientHeight > scrollHeight) this.#grow().catch(onError);
    };
  }

  // Whether the list is being replaced, or was so lately that no one has seen its first photo.
  get isChanging() {
    return performance.now() < this.#changesUntil;
  }

  hasChanged() {
    const isLatest = this.#query.search === byId("search").value.trim();
    if (this.isChanging && isLatest) this.#changesUntil = performance.now() + TYPING_PAUSE;
  }

  get isWholeBacklog() {
    return this.#query.show === "waiting" && !this.#query.search;
  }

  // Lists the photos afresh, and gives the first one's id.
  async load() {
    this.#query = { show: byId("filter").value, search: byId("search").value.trim() };
    const page = await fetchQueue(this.#query);
    this.#items.clear();
    this.#list.replaceChildren();
    this.#append(page);
    return page.entries[0]?.id;
  }

  // Without an id, it is the last photo's.
  before(id) {
    return (id ? this.#items.get(id)?.previousElementSibling : this.#list.lastElementChild)?.dataset.id;
  }

  async after(id) {
    if (!this.#items.get(id)?.nextElementSibling) await this.#grow();
    return this.#items.get(id)?.nextElementSibling?.dataset.id;
  }

  // Lists the photos that another command has added.
  async follow({ total }) {
    if (!this.#hasMore && total !== this.#total) await this.#grow();
  }

  async firstAdded() {
    const listed = this.#items.size;
    await this.#grow();
    return this.#list.children[listed]?.dataset.id;
  }

  select(id) {
    this.#list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    this.#items.get(id)?.setAttribute("aria-current", true);
    this.#items.get(id)?.scrollIntoView({ block: "nearest" });
  }

  update({ id, name, doubts, reviewed, corrected, excluded }) {
    const item = this.#items.get(id);
    if (!item) return;
    const remark = excluded ? `Excluded: ${excluded}` : corrected ? "Corrected" : (doubts[0] ?? "");
    for (const [state, holds] of Object.entries({ doubtful: doubts.length, reviewed, excluded })) {
      item.classList.toggle(state, Boolean(holds));
    }
    item.replaceChildren(
      element("span", { className: "name", title: name }, element("bdi", {}, name)),
      element("small", {}, remark),
    );
  }

  // Its place stays, so that the photos before and after it can still be reached.
  forget(id) {
    this.update({ id, name: "Withdrawn or renamed", doubts: [], reviewed: true });
  }

  showProgress({ total, reviewed, doubtful_left: doubtful }) {
    Object.assign(byId("progress"), { max: total, value: reviewed });
    byId("progress-text").textContent = `${count(reviewed)} of ${count(total)} reviewed`;
    byId("doubtful-left").textContent = doubtful ? `${count(doubtful)} doubtful` : "";
  }

  // It asks even at the list's end, since photos may have been added.
  async #grow() {
    const query = this.#query;
    this.#loading ??= fetchQueue({ ...query, after: this.#list.lastElementChild?.dataset.id ?? "" })
      .then((page) => query === this.#query && this.#append(page))
      .finally(() => (this.#loading = null));
    await this.#loading;
  }

  #append({ entries, matches, has_more: hasMore, progress }) {
    for (const entry of entries.filter(({ id }) => !this.#items.has(id))) {
      const item = this.#list.appendChild(element("li"));
      item.dataset.id = entry.id;
      this.#items.set(entry.id, item);
      this.update(entry);
    }
    [this.#hasMore, this.#total] = [hasMore, progress.total];
    byId("matches").textContent = count(matches);
    this.showProgress(progress);
  }
}
