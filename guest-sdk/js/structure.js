// Edits and queries of the model as a whole: its functions, weights, inputs and outputs.

import { edit, graph } from "./host.js";
import { toValue, valueIds } from "./value.js";

/** @import { Value } from "./value.js" */

/**
 * The input, constant or result of the main graph that has this name.
 * @param {string} name
 */
export function findValue(name) {
  const id = graph.findValue(name);
  return id === undefined ? undefined : toValue(id);
}

/**
 * Each constant that repeats an earlier one which its graph can read, paired with that earlier one.
 * @returns {[copy: Value, original: Value][]}
 */
export const duplicateConstants = () =>
  Array.from(graph.duplicateConstants(), ([copy, original]) => [toValue(copy), toValue(original)]);

/**
 * Removes the functions that nothing calls.
 * @returns {void}
 */
export const pruneFunctions = () => edit.pruneFunctions();

/**
 * Turns inputs into constants that hold their defaults. The pass must declare `changesResults`.
 * @type {(inputs: Iterable<Value>) => void}
 */
export const freezeInputs = (inputs) => edit.freezeInputs(valueIds(inputs));

/**
 * Reduces the model to what computes `outputs` from `inputs`, and from those former inputs that it still needs.
 * The pass must declare `changesResults`. Throws for a value that cannot be an input or an output.
 * @type {(inputs: Iterable<Value>, outputs: Iterable<Value>) => void}
 */
export const extract = (inputs, outputs) => edit.extract(valueIds(inputs), valueIds(outputs));
