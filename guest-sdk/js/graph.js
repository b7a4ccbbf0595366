// Graphs. Like a node or a value, each is a number that the host checks; the model stays there.

import { Handle, interned } from "./handle.js";
import { edit, graph as wit, variables } from "./host.js";
import { nodeIds, toNode } from "./node.js";
import { Pattern, toMatch } from "./pattern.js";
import { lowerDim, lowerTensor } from "./tensor.js";
import { idOf, toValue, valueIds } from "./value.js";

/** @import { Node } from "./node.js" */
/** @import { Match } from "./pattern.js" */
/** @import { Dim, Tensor } from "./tensor.js" */
/** @import { Value } from "./value.js" */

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

export const toGraph = interned(Graph);
