// The reviewer's labels, by the object's place on the page. Each has its own entry in the browser's storage, so that
// two tabs of one page never overwrite each other's work.
class Decisions {
  labels = new Map();
  downloaded = true;
  // False once the browser has refused to read or write, as it does when storage is blocked or full.
  kept = true;

  constructor(key, count, onChange) {
    Object.assign(this, { key, onChange });
    this.#useStorage((storage) => {
      for (let place = 0; place < count; place++) this.#remember(place, storage.getItem(key + place));
      this.downloaded = !storage.getItem(key + "changed");
      storage.setItem(key + "trial", "yes");
      storage.removeItem(key + "trial");
    });
    addEventListener("storage", (event) => this.#followOtherTab(event));
    addEventListener("beforeunload", (event) => {
      if (!this.kept && !this.downloaded) event.preventDefault();
    });
  }

  // A label of null takes the decision back.
  set(labelsByPlace) {
    for (const [place, label] of labelsByPlace) {
      this.#remember(place, label);
      this.#store(place, label);
    }
    this.#setDownloaded(false);
  }

  markDownloaded() {
    this.#setDownloaded(true);
  }

  #setDownloaded(downloaded) {
    this.downloaded = downloaded;
    this.#store("changed", downloaded ? null : "yes");
    this.onChange();
  }

  #followOtherTab({ key, newValue }) {
    if (key === null) {
      // Some other page has cleared the storage that all local files share.
      for (const [place, label] of this.labels) this.#store(place, label);
      return;
    }
    if (!key.startsWith(this.key)) return;
    const name = key.slice(this.key.length);
    if (name === "changed") this.downloaded = !newValue;
    else if (name !== "trial") this.#remember(Number(name), newValue);
    this.onChange();
  }

  #remember(place, label) {
    if (label === null) this.labels.delete(place);
    else this.labels.set(place, label);
  }

  #store(name, value) {
    this.#useStorage((storage) => {
      if (value === null) storage.removeItem(this.key + name);
      else storage.setItem(this.key + name, value);
    });
  }

  #useStorage(use) {
    try {
      use(localStorage);
    } catch {
      this.kept = false;
    }
  }
}
