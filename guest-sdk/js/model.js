// The model's metadata and description.

import { checkedText } from "./handle.js";
import { signature } from "./host.js";

/** @type {(key: string | symbol) => string | undefined} */
const find = (key) => new Map(signature.metadata()).get(key);

/** @type {(key: string | symbol, value: unknown) => true} */
function store(key, value) {
  const text = value === undefined ? undefined : checkedText(value, `metadata \`${String(key)}\``);
  signature.setMetadata(checkedText(key, "a key"), text);
  return true;
}

/** The model that the pass runs on. */
export const model = Object.freeze({
  /**
   * A live view: assign a string to set a key, and `delete` one to remove it.
   * @type {Record<string, string | undefined>}
   */
  metadata: new Proxy(
    {},
    {
      get: (_, key) => find(key),
      has: (_, key) => find(key) !== undefined,
      set: (_, key, value) => store(key, value),
      deleteProperty: (_, key) => store(key, undefined),
      ownKeys: () => [...new Map(signature.metadata()).keys()],
      getOwnPropertyDescriptor(_, key) {
        const value = find(key);
        return value === undefined ? undefined : { value, writable: true, enumerable: true, configurable: true };
      },
    },
  ),

  /** @returns {string} What ONNX calls `doc_string`. Only an ONNX file stores it. */
  get description() {
    return signature.description({ tag: "model" });
  },

  set description(text) {
    signature.setDescription({ tag: "model" }, checkedText(text, "a description"));
  },
});
