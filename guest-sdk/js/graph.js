// Graphs, nodes, values and matches. Each is a number that the host checks; the model stays there.

import { HostArray, liftOptional } from "./arrays.js";
import { Handle, interned } from "./handle.js";
import { edit, graph as wit, registry, types, variables } from "./host.js";
import { operatorTraits } from "./registry.js";
import {
  ElementType,
  liftAttribute,
  liftDim,
  liftInteger,
  liftTensor,
  lowerAttribute,
  lowerDim,
  lowerTensor,
  rejectNegative,
  Tensor,
} from "./tensor.js";
import { toType } from "./types.js";

/** @import { Attribute, Dim } from "./tensor.js" */

/** @type {Map<string, Pattern>} */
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

  /** The results and constants that nothing reads. */
  get unusedValues() {
    return Array.from(wit.unusedValues(this.id), toValue);
  }

  /** The nodes that call a function of the model. */
  get functionCalls() {
    return Array.from(wit.functionCalls(this.id), toNode);
  }

  /**
   * The matches of a pattern such as `Relu(Conv(x, w, b?))`. The loop may edit the graph.
   * @param {string} pattern
   * @returns {Generator<Match>}
   */
  *matches(pattern) {
    let compiled = patterns.get(pattern);
    if (!compiled) {
      compiled = new Pattern(pattern);
      patterns.set(pattern, compiled);
    }
    const search = wit.search(this.id, compiled.id);
    for (let found; (found = wit.nextMatch(search));) yield toMatch(compiled, found);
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

  /**
   * Adds a named constant to the main graph, which an MXNet model saves as `arg:NAME`.
   * @param {string} name
   * @param {Tensor} data
   */
  addParameter(name, data) {
    return toValue(variables.addVariable(name, false, lowerTensor(data)));
  }

  /**
   * Adds a named constant to the main graph, which an MXNet model saves as `aux:NAME`.
   * @param {string} name
   * @param {Tensor} data
   */
  addAuxiliary(name, data) {
    return toValue(variables.addVariable(name, true, lowerTensor(data)));
  }

  /**
   * Removes an input of the main graph that nothing reads. The pass must declare `changesResults`.
   * @param {Value} input
   */
  removeInput(input) {
    variables.removeInput(idOf(input));
  }

  /**
   * Removes those of `values` that nothing reads, with whatever only they needed.
   * @param {Iterable<Value>} values
   */
  prune(values) {
    edit.prune(valueIds(values));
  }

  /**
   * Computes those of `nodes` that read only constants, unless the model would grow.
   * @param {Iterable<Node>} nodes
   * @returns {number} How many it computed.
   */
  fold(nodes) {
    return edit.fold(nodeIds(nodes));
  }

  /** Replaces the node that holds this subgraph by its nodes and constants, whose handles stay valid. */
  inline() {
    edit.inlineSubgraph(this.id);
  }
}

/** A compiled pattern, to try at single nodes. Make it inside a pass. `Graph.matches` searches a whole graph. */
export class Pattern {
  /** @param {string} text Such as `Relu(Conv(x, w:const, b?))`. */
  constructor(text) {
    /** @type {number} */
    this.id = wit.compilePattern(text);
    /** @type {string[]} The names in it, in order of first appearance. */
    this.names = wit.patternNames(this.id);
  }

  /**
   * Tries the pattern with this node as its root.
   * @param {Node} root
   * @returns {Match | undefined}
   */
  matchAt(root) {
    const found = wit.matchAt(this.id, root.id);
    return found ? toMatch(this, found) : undefined;
  }
}

/** @type {(pattern: Pattern, found: any) => Match} */
function toMatch({ names }, found) {
  const values = optionalValues(found.values);
  return new Match(toNode(found.root), Object.fromEntries(names.map((name, at) => [name, values[at]])));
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

  /** The graph that holds it. */
  get graph() {
    return toGraph(wit.nodeGraph(this.id));
  }

  /** The graphs among its attributes. */
  get subgraphs() {
    return Array.from(wit.subgraphs(this.id), toGraph);
  }

  /**
   * The graph in the attribute of this name.
   * @param {string} name
   */
  subgraph(name) {
    const id = wit.getSubgraph(this.id, name);
    return id === undefined ? undefined : toGraph(id);
  }

  /** Those of its operator, such as `pure` and `element-wise`. */
  get traits() {
    return operatorTraits(this.operator);
  }

  /** Its estimated work, if its operator and shapes are known: elements read and written, and arithmetic operations. */
  get cost() {
    const cost = registry.nodeCost(this.id);
    return cost ? { elements: Number(cost[0]), operations: Number(cost[1]) } : undefined;
  }

  /**
   * A hash that is equal for interchangeable nodes. A node that is interchangeable with no other has none.
   * @returns {bigint | undefined}
   */
  get fingerprint() {
    return wit.fingerprint(this.id);
  }

  /**
   * Whether both nodes always compute the same results, so that one can replace the other.
   * @param {Node} other
   * @returns {boolean}
   */
  interchangeable(other) {
    return wit.interchangeable(this.id, other.id);
  }

  /** @returns {Record<string, any>} A copy of those that are plain data. The operator's defaults are not filled in. */
  get attributes() {
    const all = /** @type {any[]} */ (wit.attributes(this.id));
    return Object.fromEntries(all.map(({ name, value }) => [name, liftAttribute(value)]));
  }

  /**
   * One attribute, or `undefined` if the node lacks it.
   * @param {string} name
   */
  attribute(name) {
    const value = wit.getAttribute(this.id, name);
    return value ? liftAttribute(value) : undefined;
  }

  /**
   * The type that an attribute names, or else that of its number, tensor or list of numbers.
   * @param {string} name
   */
  attributeType(name) {
    const id = types.ofAttribute(this.id, name);
    return id === undefined ? undefined : toType(id);
  }

  /**
   * Sets an attribute, or removes it. It cannot be a negative integer, which only `op` can pass to the host.
   * @param {string} name
   * @param {Attribute | undefined} value
   */
  setAttribute(name, value) {
    const remedy = "replace the node by one from `op`, which takes any integer";
    edit.setAttribute(this.id, name, value === undefined ? undefined : rejectNegative(lowerAttribute(value), remedy));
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

  /**
   * Replaces this call by the body of its function. Throws if the model does not allow it, as for a recursive function.
   * @returns {Node[]} The calls among the new nodes.
   */
  inlineCall() {
    return Array.from(edit.inlineCall(this.id), toNode);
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

  /** @returns {boolean} Whether it is an input that callers may leave out. */
  get hasDefault() {
    return wit.hasDefault(this.id);
  }

  /** @returns {boolean} Whether it is an auxiliary state of an MXNet model, and not an argument. */
  get isAuxiliary() {
    return variables.isAuxiliary(this.id);
  }

  /** @returns {Record<string, string>} The settings that an MXNet variable carries, such as `__lr_mult__`. */
  get variableOptions() {
    return Object.fromEntries(variables.variableOptions(this.id));
  }

  /** What is known of its whole type now. */
  get type() {
    return toType(types.ofValue(this.id));
  }

  /** @returns {number} */
  get elementType() {
    return wit.elementType(this.id);
  }

  /** @returns {Dim[] | undefined} Nothing, if the rank is unknown. */
  get shape() {
    return wit.shape(this.id)?.map(liftDim);
  }

  /**
   * The elements of a small tensor of integers or booleans, as far as they follow from constants and shapes.
   * @returns {Dim[] | undefined}
   */
  elements() {
    return wit.elements(this.id)?.map(liftDim);
  }

  /**
   * The least and the greatest element of a constant of numbers, ignoring NaN. The constant is not copied.
   * @returns {[number, number] | undefined}
   */
  range() {
    return wit.constantRange(this.id);
  }

  /** A constant as an array in the host, without a copy, unless it holds strings. */
  array() {
    return liftOptional(wit.constantArray(this.id));
  }

  /** A copy of a constant. To compute on weights, use `array` instead. */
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

  /**
   * Changes the declared element type of a result or a model input. The pass must declare `changesResults`.
   * @param {number} elementType
   */
  retype(elementType) {
    edit.retype(this.id, elementType);
  }

  /**
   * Declares the type of an input or an output. The pass must declare `changesResults`.
   * @param {number} elementType
   * @param {Dim[]} [shape] Without one, it may have any rank.
   */
  declare(elementType, shape) {
    variables.declare(this.id, elementType, shape?.map(lowerDim));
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
export const toNode = interned(Node);
export const toValue = interned(Value);

/** @type {(ids: (number | undefined)[]) => (Value | undefined)[]} */
const optionalValues = (ids) => ids.map((id) => (id === undefined ? undefined : toValue(id)));

/** @param {Node} node */
const describe = (node) => wit.describeNodes(Uint32Array.of(node.id))[0];

/** @param {Value} value */
function idOf(value) {
  if (value instanceof Value) return value.id;
  throw new TypeError(`${value} is not a Value; write \`a.mul(b)\` for arithmetic, and \`constant(..)\` for data`);
}

/** @param {Iterable<Value>} values */
export const valueIds = (values) => Uint32Array.from([...values], idOf);

/** @param {Iterable<Node>} nodes */
export const nodeIds = (nodes) =>
  Uint32Array.from([...nodes], (node) => {
    if (node instanceof Node) return node.id;
    throw new TypeError(`${node} is not a Node`);
  });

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
 * @param {Tensor | HostArray} data
 * @returns {Value}
 */
export function constant(data) {
  const { id } = Graph.current;
  return toValue(data instanceof HostArray ? edit.addArray(id, data.handle) : edit.addConstant(id, lowerTensor(data)));
}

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
