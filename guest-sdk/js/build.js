// Adding nodes and constants to the current graph.

import { HostArray } from "./arrays.js";
import { Graph } from "./graph.js";
import { edit } from "./host.js";
import { lowerAttribute, lowerTensor } from "./tensor.js";
import { optionalId, toValue } from "./value.js";

/** @import { Attribute, Tensor } from "./tensor.js" */
/** @import { Value } from "./value.js" */

/**
 * Adds a node, as in `op("Softmax", [x], { axis: -1 })`. If all inputs are constant, the host computes it at the end.
 * @param {string} operator
 * @param {(Value | undefined)[]} inputs
 * @param {Record<string, Attribute>} [attributes]
 * @returns {Value}
 */
export const op = (operator, inputs, attributes) => opWithOutputs(1, operator, inputs, attributes)[0];

/**
 * Adds a node with several results.
 * @param {number} count
 * @param {string} operator
 * @param {(Value | undefined)[]} inputs
 * @param {Record<string, Attribute>} [attributes]
 * @returns {Value[]}
 */
export function opWithOutputs(count, operator, inputs, attributes = {}) {
  const named = Object.entries(attributes).map(([name, value]) => ({ name, value: lowerAttribute(value) }));
  return Array.from(edit.addNode(Graph.current.id, operator, inputs.map(optionalId), named, count), toValue);
}

/**
 * Adds a constant, as in `constant(Tensor.of([0, -1], ElementType.I64))`.
 * @param {Tensor | HostArray} data
 * @returns {Value}
 */
export function constant(data) {
  const { id } = Graph.current;
  return toValue(data instanceof HostArray ? edit.addArray(id, data.handle) : edit.addConstant(id, lowerTensor(data)));
}
