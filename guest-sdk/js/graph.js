// Graphs, nodes, values and matches. Each is a number that the host checks; the model stays there.

import * as edit from "tensorcell:plugin/edit@1.0.0";
import * as wit from "tensorcell:plugin/graph@1.0.0";

import {
  ElementType,
  liftAttribute,
  liftDim,
  liftInteger,
  liftTensor,
  lowerAttribute,
  lowerDim,
  lowerTensor,
  Tensor,
} from "./tensor.js";

/** @import { Attribute, Dim } from "./tensor.js" */

/** There is one object for each id, so that `===`, `Map` and `Set` work. */
class Handle {
  /** @param {number} id What the bindings take. */
  constructor(id) {
    this.id = id;
  }
}

/** @type {<T>(kind: new (id: number) => T) => (id: number) => T} */
function interned(kind) {
  const known = new Map();
  return (id) => known.get(id) ?? known.set(id, new kind(id)).get(id);
}

/** @type {Map<string, { id: number, names: string[] }>} */
const patterns = new Map();

/** The main graph or a nested one. Iterating gives its nodes in topological order, without those removed since. */
export class Graph extends Handle {
  /** The graph that the pass was called for, which gets the new nodes. */
  static current = new Graph(0);

  /** @returns {Generator<Node>} */
  *[Symbol.iterator]() {
    for (const id of wit.nodes(this.id)) if (wit.nodeExists(id)) yield toNode(id);
  }

  get isMain() {
    return this.id === 0;
  }

  get inputs() {
    return Array.from(wit.graphInputs(this.id), toValue);
  }

  get outputs() {
    return Array.from(wit.graphOutputs(this.id), toValue);
  }

  /** An input with a default is not one. */
  get constants() {
    return Array.from(wit.graphConstants(this.id), toValue);
  }

  /**
   * The matches of a pattern such as `Relu(Conv(x, w, b?))`. The loop may edit the graph.
   * @param {string} pattern
   * @returns {Generator<Match>}
   */
  *matches(pattern) {
    let compiled = patterns.get(pattern);
    if (!compiled) {
      const id = wit.compilePattern(pattern);
      patterns.set(pattern, (compiled = { id, names: wit.patternNames(id) }));
    }
    const search = wit.search(this.id, compiled.id);
    for (let found; (found = wit.nextMatch(search));) {
      const values = optionalValues(found.values);
      yield new Match(toNode(found.root), Object.fromEntries(compiled.names.map((name, at) => [name, values[at]])));
    }
  }

  /**
   * Appends an input to the main graph. With a default, callers may leave it out.
   * @param {string} name
   * @param {number} elementType
   * @param {Dim[]} shape
   * @param {Tensor} [fallback]
   */
  addInput(name, elementType, shape, fallback) {
    return toValue(edit.addInput(name, elementType, shape.map(lowerDim), fallback && lowerTensor(fallback)));
  }

  /**
   * Returns another value under the same output name.
   * @param {number} index
   * @param {Value} value
   */
  setOutput(index, value) {
    edit.setOutput(this.id, index, idOf(value));
  }
}

/** One place where a pattern matches. */
export class Match {
  /**
   * @param {Node} root The node that the outermost operator matched.
   * @param {Record<string, any>} values
   */
  constructor(root, values) {
    this.root = root;
    /**
     * The pattern's names. An omitted operand, or one in an alternative not taken, is `undefined`.
     * @type {Record<string, Value>}
     */
    this.values = values;
  }

  /**
   * Replaces the root's result, and removes the matched nodes that are then unused.
   * @param {Value} value
   */
  replaceWith(value) {
    this.root.output.replaceWith(value);
  }
}

/** One application of an operator. Any use of a removed one, except `exists`, stops the pass. */
export class Node extends Handle {
  /** @returns {boolean} */
  get exists() {
    return wit.nodeExists(this.id);
  }

  /** @returns {string} */
  get name() {
    return wit.nodeName(this.id);
  }

  /** @returns {string} Such as `Relu` or `com.acme.Gelu`. */
  get operator() {
    return describe(this).operator;
  }

  /** An omitted one is `undefined`. */
  get inputs() {
    return optionalValues(describe(this).inputs);
  }

  get outputs() {
    return optionalValues(describe(this).outputs);
  }

  /** Its first result. */
  get output() {
    return /** @type {Value} */ (this.outputs.find(Boolean));
  }

  get subgraphs() {
    return Array.from(wit.subgraphs(this.id), toGraph);
  }

  /** @returns {Record<string, any>} A copy of those that are plain data. The operator's defaults are not filled in. */
  get attributes() {
    const all = /** @type {any[]} */ (wit.attributes(this.id));
    return Object.fromEntries(all.map(({ name, value }) => [name, liftAttribute(value)]));
  }

  /**
   * Sets an attribute, or removes it.
   * @param {string} name
   * @param {Attribute | undefined} value
   */
  setAttribute(name, value) {
    edit.setAttribute(this.id, name, value === undefined ? undefined : lowerAttribute(value));
  }

  /**
   * Sets or omits one input. The index after the last one appends.
   * @param {number} index
   * @param {Value | undefined} value
   */
  setInput(index, value) {
    edit.setInput(this.id, index, optionalId(value));
  }

  /** Removes the node, whose results nothing may read. */
  remove() {
    edit.removeNode(this.id);
  }
}

/** An input, a constant or a node's result. `add`, `sub`, `mul`, `div` and the like add nodes. */
export class Value extends Handle {
  /** @returns {boolean} */
  get exists() {
    return wit.valueExists(this.id);
  }

  /** @returns {string} */
  get name() {
    return wit.valueName(this.id);
  }

  /** An input or a constant has none. */
  get producer() {
    const id = wit.producer(this.id);
    return id === undefined ? undefined : toNode(id);
  }

  /** The nodes that read it, in nested graphs too, once for each input at which they do. */
  get consumers() {
    return Array.from(wit.consumers(this.id), toNode);
  }

  /** @returns {number} How many node inputs and graph outputs read it. */
  get useCount() {
    return wit.useCount(this.id);
  }

  /** @returns {boolean} */
  get isOutput() {
    return wit.isOutput(this.id);
  }

  /** @returns {boolean} */
  get isConstant() {
    return wit.isConstant(this.id);
  }

  /** @returns {number} */
  get elementType() {
    return wit.elementType(this.id);
  }

  /** @returns {Dim[] | undefined} Nothing, if the rank is unknown. */
  get shape() {
    return wit.shape(this.id)?.map(liftDim);
  }

  /** A copy of a constant. To compute on weights, add nodes instead, and the host does the work. */
  tensor() {
    const tensor = wit.constant(this.id);
    return tensor ? liftTensor(tensor) : undefined;
  }

  /** The elements of a constant of integers or booleans. Those beyond 2 ** 53 are bigints. */
  ints() {
    const elements = wit.constantIntegers(this.id);
    return elements ? Array.from(elements, liftInteger) : undefined;
  }

  /** @returns {Float64Array | undefined} The elements of a constant of numbers. */
  floats() {
    return wit.constantReals(this.id);
  }

  /** The element of a constant that has just one. */
  scalar() {
    return this.shape?.every((size) => size === 1) ? this.floats()?.[0] : undefined;
  }

  /**
   * Makes everything that reads this value read another, and removes it with whatever only it needed.
   * @param {Value} value
   */
  replaceWith(value) {
    edit.replace(this.id, idOf(value));
  }

  /** @param {Value | number} other */
  add(other) {
    return binary("Add", this, other);
  }

  /** @param {Value | number} other */
  sub(other) {
    return binary("Sub", this, other);
  }

  /** @param {Value | number} other */
  mul(other) {
    return binary("Mul", this, other);
  }

  /** @param {Value | number} other */
  div(other) {
    return binary("Div", this, other);
  }

  neg() {
    return op("Neg", [this]);
  }

  sqrt() {
    return op("Sqrt", [this]);
  }

  /** @param {number[]} shape One size may be -1. */
  reshape(shape) {
    return op("Reshape", [this, constant(Tensor.of(shape, ElementType.I64))]);
  }

  /** @param {number[]} perm */
  transpose(perm) {
    return op("Transpose", [this], { perm });
  }
}

export const toGraph = interned(Graph);
const toNode = interned(Node);
const toValue = interned(Value);

/** @type {(ids: (number | undefined)[]) => (Value | undefined)[]} */
const optionalValues = (ids) => ids.map((id) => (id === undefined ? undefined : toValue(id)));

/** @param {Node} node */
const describe = (node) => wit.describeNodes(Uint32Array.of(node.id))[0];

/** @param {Value} value */
function idOf(value) {
  if (value instanceof Value) return value.id;
  throw new TypeError(`${value} is not a Value; write \`a.mul(b)\` for arithmetic, and \`constant(..)\` for data`);
}

/** @param {Value | undefined} value */
const optionalId = (value) => (value === undefined ? undefined : idOf(value));

/** @type {(operator: string, a: Value, b: Value | number) => Value} */
function binary(operator, a, b) {
  const other = typeof b === "number" ? edit.addReals(Graph.current.id, a.elementType, [], [b]) : idOf(b);
  return op(operator, [a, toValue(other)]);
}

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
 * @param {Tensor} tensor
 * @returns {Value}
 */
export const constant = (tensor) => toValue(edit.addConstant(Graph.current.id, lowerTensor(tensor)));

/** The version at which the model imports a domain. */
export function opset(domain = "") {
  const version = wit.opset(domain);
  return version === undefined ? undefined : Number(version);
}

/**
 * Imports a domain, so that its operators can be added.
 * @type {(domain: string, version: number) => void}
 */
export const importOpset = (domain, version) => edit.importOpset(domain, BigInt(version));
