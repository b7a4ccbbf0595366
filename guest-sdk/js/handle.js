// The base of graphs, nodes, values and types, which the host owns and a plugin refers to by id.

/** There is one object for each id, so that `===`, `Map` and `Set` work. */
export class Handle {
  /** @param {number} id What the bindings take. */
  constructor(id) {
    this.id = id;
  }
}

/**
 * The bindings would throw an error that does not say which argument is wrong.
 * @type {(text: unknown, what: string) => string}
 */
export function checkedText(text, what) {
  if (typeof text === "string") return text;
  throw new TypeError(`${what} must be a string, not ${typeof text}`);
}

/** @type {<T>(kind: new (id: number) => T) => (id: number) => T} */
export function interned(kind) {
  const known = new Map();
  return (id) => known.get(id) ?? known.set(id, new kind(id)).get(id);
}
