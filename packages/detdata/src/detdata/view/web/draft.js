/** Ask the server. An error says why it failed. */
async function ask(path, method = "GET", body = undefined) {
  const options = { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, options).catch(() => {
    throw new Error("dest3d review has stopped. Start it again, and open the address that it prints");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.headers.get("Content-Type") === "application/json" ? response.json() : response.arrayBuffer();
}

/** One scan's boxes, with their history. Each change goes to the server at once, and in order. */
class Draft {
  /** Why the last change is not saved, or null. */
  failure = null;
  onSaving = () => {};

  #states;
  #position = 0;
  #saved;
  #saving = null;

  constructor(number, { items, done, version }) {
    Object.assign(this, { number, version });
    this.#states = [{ items, done, selected: -1 }];
    this.#saved = this.state;
  }

  /** { items, done, selected }. It is never changed in place. */
  get state() {
    return this.#states[this.#position];
  }

  get isSaved() {
    return this.#saved === this.state && !this.#saving;
  }

  change(parts) {
    this.#states = [...this.#states.slice(0, this.#position + 1), { ...this.state, ...parts }];
    this.step(1);
  }

  /** -1 undoes, and 1 redoes. */
  canStep(steps) {
    return this.#position + steps in this.#states;
  }

  step(steps) {
    if (!this.canStep(steps)) return;
    this.#position += steps;
    this.save();
  }

  /** Resolves when all is saved, or has failed. */
  save() {
    this.#saving ??= this.#send().finally(() => {
      this.#saving = null;
      this.onSaving();
    });
    this.onSaving();
    return this.#saving;
  }

  async #send() {
    try {
      while (this.#saved !== this.state) {
        const { state } = this;
        const body = { items: state.items, done: state.done, version: this.version };
        this.version = (await ask(`scans/${this.number}`, "PUT", body)).version;
        this.#saved = state;
      }
      this.failure = null;
    } catch (error) {
      this.failure = error.message;
    }
  }
}
