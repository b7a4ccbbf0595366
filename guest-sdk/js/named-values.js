// Inputs and outputs that are given by name.

import { op } from "./build.js";
import { Handle } from "./handle.js";
import { graph as wit } from "./host.js";
import { idOf } from "./value.js";

/** @import { Graph } from "./graph.js" */
/** @import { Value } from "./value.js" */

/** @type {(values: any) => [string, Value][] | undefined} The entries of an object or a `Map`, and none of a list. */
export function byName(values) {
  if (values instanceof Handle) throw new TypeError("give a list of values, such as `[x]`, or an object of them");
  if (values instanceof Map) return [...values];
  return Symbol.iterator in Object(values) ? undefined : Object.entries(values);
}

/** @type {(graph: Graph, pairs: [string, Value][]) => (Value | undefined)[]} */
export function inPlaces(graph, pairs) {
  const names = graph.inputs.map((input) => input.name);
  const [unknown] = pairs.find(([name]) => !names.includes(name)) ?? [];
  if (unknown !== undefined) throw new RangeError(`the graph has no input \`${unknown}\`; it has ${names.join(", ")}`);
  const given = new Map(pairs);
  return names.map((name) => given.get(name));
}

/**
 * A value has one name, so an input of the model, or one of `earlier`, is returned through an `Identity`.
 * @type {(graph: Graph, name: string, value: Value, earlier: Value[]) => Value}
 */
export function nameOutput(graph, name, value, earlier) {
  const isTaken = earlier.includes(value) || wit.graphInputs(0).includes(idOf(value));
  const output = isTaken && value.name !== name ? graph.enter(() => op("Identity", [value])) : value;
  output.name = name;
  return output;
}
