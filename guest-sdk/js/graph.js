// Graphs. Like a node or a value, each is a number that the host checks; the model stays there.

import { checkedText, Handle, interned } from "./handle.js";
import { edit, graph as wit, signature, structure, variables } from "./host.js";
import { byName, inPlaces, nameOutput } from "./named-values.js";
import { nodeIds, toNode } from "./node.js";
import { Pattern, toMatch } from "./pattern.js";
import { lowerAttribute, lowerDim, lowerTensor } from "./tensor.js";
import { Type } from "./types.js";
import { idOf, optionalId, toValue, valueIds } from "./value.js";

/** @import { Node } from "./node.js" */
/** @import { Match } from "./pattern.js" */
/** @import { Attribute, Dim, Tensor } from "./tensor.js" */
/** @import { Value } from "./value.js" */

/** @type {Map<string, Pattern>} */
const patterns = new Map();

/** @type {Set<Graph>} Those from `Graph.new` and `Graph.function`, which take inputs of their own. */
const built = new Set();

/**
 * The main graph, a nested one, the body of a function, or a detached one. Iterating gives its nodes in topological
 * order, without those removed since.
 *
 * A pass that changes the main graph's inputs or outputs must declare `changesResults`.
 */
export class Graph extends Handle {
  /** The graph that gets new nodes: the one that the pass was called for, except within `enter`. */
  static current = new Graph(0);

  /**
   * A graph for an attribute of a new node of the current graph, as in `op("Loop", [n, undefined, x], { body })`.
   * @param {(graph: Graph) => unknown} build Gives it inputs, nodes and outputs. They may read the values around it.
   */
  static new(build) {
    return fill(structure.newGraph(Graph.current.id), build);
  }

  /**
   * Defines a function such as `com.acme.Block`, which `op` can then call.
   * @param {string} operator
   * @param {Record<string, Attribute>} defaults Its attributes are these, and those that a `Parameter` names.
   * @param {(body: Graph) => unknown} build Gives the body inputs, nodes and outputs.
   */
  static function(operator, defaults, build) {
    const named = Object.entries(defaults).map(([name, value]) => ({ name, value: lowerAttribute(value) }));
    structure.defineFunction(operator, fill(structure.newGraph(undefined), build).id, named);
  }

  /**
   * Makes this the current graph while `work` runs, and returns what that does.
   * @template T
   * @param {(graph: Graph) => T} work It cannot be `async`.
   */
  enter(work) {
    if (typeof work !== "function") throw new TypeError("the last argument must be a function that takes the graph");
    const outer = Graph.current;
    Graph.current = this;
    try {
      const result = work(this);
      if (result instanceof Promise) throw new TypeError("a function that builds a graph cannot be async");
      return result;
    } finally {
      Graph.current = outer;
    }
  }

  /** @returns {Generator<Node>} */
  *[Symbol.iterator]() {
    for (const id of wit.nodes(this.id)) if (wit.nodeExists(id)) yield toNode(id);
  }

  get isMain() {
    return this.id === 0;
  }

  /** @returns {string | undefined} The function whose body is this graph, or holds it. See `visitsFunctions`. */
  get functionName() {
    return structure.functionOf(this.id);
  }

  /** @returns {string} What ONNX calls `doc_string`. Only an ONNX file stores it. */
  get description() {
    return signature.description({ tag: "graph", val: this.id });
  }

  set description(text) {
    signature.setDescription({ tag: "graph", val: this.id }, checkedText(text, "a description"));
  }

  /** @returns {Value[]} A copy, so assign to change them. */
  get inputs() {
    return Array.from(wit.graphInputs(this.id), toValue);
  }

  /** @param {Iterable<Value>} values Those that are left out are removed, so nothing may read them. */
  set inputs(values) {
    if (!this.isMain) throw new TypeError("only the main graph's inputs can be assigned; a new graph has `addInput`");
    signature.setInputs(valueIds(values));
  }

  /** @returns {Value[]} A copy, so assign to change them, or call `addOutput`. */
  get outputs() {
    return Array.from(wit.graphOutputs(this.id), toValue);
  }

  /** @param {Iterable<Value> | Record<string, Value>} values Of the main graph or a new one. An object names them. */
  set outputs(values) {
    /** @type {Value[]} */
    const named = [];
    const pairs = byName(values);
    for (const [name, value] of pairs ?? []) named.push(nameOutput(this, name, value, named));
    signature.setOutputs(this.id, valueIds(pairs ? named : /** @type {Iterable<Value>} */ (values)));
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
   * Appends an input to a new graph, and otherwise to the main graph.
   * @param {string} name
   * @param {number | Type} [type] An element type, or a whole type. An input of a function needs none.
   * @param {Dim[]} [shape] Without one, it may have any rank.
   * @param {Tensor} [fallback] A default, with which the model's callers may leave the input out.
   */
  addInput(name, type, shape, fallback) {
    if (!built.has(this) && typeof type === "number" && shape) {
      return toValue(edit.addInput(name, type, shape.map(lowerDim), fallback && lowerTensor(fallback)));
    }
    if (fallback) throw new TypeError("only an input of the model, with an element type and a shape, has a default");
    return toValue(signature.appendInput(built.has(this) ? this.id : 0, name, typeId(type, shape)));
  }

  /**
   * Gives the name and the place of an input of the model to a new input, and returns that. Nothing may read the old
   * one when the pass ends, so replace it with a value that is computed from the new one.
   * @param {Value} old
   * @param {number | Type} type An element type, or a whole type.
   * @param {Dim[]} [shape]
   */
  replaceInput(old, type, shape) {
    return toValue(signature.replaceInput(idOf(old), typeId(type, shape)));
  }

  /**
   * Appends an output to the main graph or a new one.
   * @param {Value} value
   * @param {string} [name] By default the value's own.
   */
  addOutput(value, name) {
    const former = this.outputs;
    this.outputs = [...former, name === undefined ? value : nameOutput(this, name, value, former)];
  }

  /**
   * Copies into the current graph the nodes that compute this graph's outputs, and returns the copies of those. They
   * read `inputs` in place of this graph's. Weights are shared and not copied.
   *
   * An input that is not given stays as it is if the current graph can read it, and otherwise needs a default.
   * @param {Iterable<Value | undefined> | Record<string, Value>} [inputs] By place or by name.
   * @returns {Value[]}
   */
  copy(inputs = []) {
    const pairs = byName(inputs);
    const placed = pairs ? inPlaces(this, pairs) : [.../** @type {Iterable<Value | undefined>} */ (inputs)];
    return Array.from(structure.copyGraph(this.id, Graph.current.id, placed.map(optionalId)), toValue);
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

export const toGraph = interned(Graph);

/** @type {(id: number, build: (graph: Graph) => unknown) => Graph} */
function fill(id, build) {
  const graph = toGraph(id);
  built.add(graph);
  graph.enter(build);
  return graph;
}

/** @type {(type?: number | Type, shape?: Dim[]) => number} */
const typeId = (type, shape) => (type instanceof Type ? type : Type.tensor(type, shape)).id;
