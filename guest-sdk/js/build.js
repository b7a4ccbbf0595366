// Adding nodes and constants to the current graph.

import { HostArray } from "./arrays.js";
import { Graph } from "./graph.js";
import { edit, structure } from "./host.js";
import { lowerReference, Parameter } from "./parameter.js";
import { lowerAttribute, lowerTensor } from "./tensor.js";
import { optionalId, toValue } from "./value.js";

/** @import { Attribute, Tensor } from "./tensor.js" */
/** @import { Value } from "./value.js" */

/**
 * Adds a node, as in `op("Softmax", [x], { axis: -1 })`. If all inputs are constant, the host computes it at the end.
 * @param {string} operator
 * @param {(Value | undefined)[]} inputs
 * @param {Record<string, Attribute | Graph | Parameter>} [attributes]
 * @returns {Value}
 */
export const op = (operator, inputs, attributes) => opWithOutputs(1, operator, inputs, attributes)[0];

/**
 * Adds a node with several results.
 * @param {number} count
 * @param {string} operator
 * @param {(Value | undefined)[]} inputs
 * @param {Record<string, Attribute | Graph | Parameter>} [attributes]
 * @returns {Value[]}
 */
export function opWithOutputs(count, operator, inputs, attributes = {}) {
  const plain = [];
  const subgraphs = [];
  const references = [];
  for (const [name, value] of Object.entries(attributes)) {
    if (value instanceof Graph) subgraphs.push({ name, graph: value.id });
    else if (value instanceof Parameter) references.push(lowerReference(name, value));
    else plain.push({ name, value: lowerAttribute(value) });
  }
  const { id } = Graph.current;
  const ids = inputs.map(optionalId);
  const results =
    subgraphs.length || references.length
      ? structure.addNestedNode(id, operator, ids, plain, subgraphs, references, count)
      : edit.addNode(id, operator, ids, plain, count);
  return Array.from(results, toValue);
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
