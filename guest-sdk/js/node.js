// Reading and changing a node.

import { toGraph } from "./graph.js";
import { checkedText, Handle, interned } from "./handle.js";
import { edit, graph as wit, registry, signature, structure, types } from "./host.js";
import { liftReference } from "./parameter.js";
import { operatorTraits } from "./registry.js";
import { liftAttribute, lowerAttribute, rejectNegative } from "./tensor.js";
import { toType } from "./types.js";
import { optionalId, optionalValues } from "./value.js";

/** @import { Attribute } from "./tensor.js" */
/** @import { Value } from "./value.js" */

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

  /** Another node that has the name loses it. */
  set name(name) {
    signature.setNodeName(this.id, checkedText(name, "a name"));
  }

  /** @returns {string} What ONNX calls `doc_string`. Only an ONNX file stores it. */
  get description() {
    return signature.description({ tag: "node", val: this.id });
  }

  set description(text) {
    signature.setDescription({ tag: "node", val: this.id }, checkedText(text, "a description"));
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
   * Those of its attributes that refer to its function's. A node that has any matches no pattern, and `attribute` stops
   * the pass for one of them.
   * @returns {Record<string, import("./parameter.js").Parameter>}
   */
  get references() {
    return Object.fromEntries(structure.references(this.id).map(liftReference));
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
   * Sets an attribute, or removes it. It cannot be a negative number, which only `op` can pass to the host.
   * @param {string} name
   * @param {Attribute | undefined} value
   */
  setAttribute(name, value) {
    const remedy = "replace the node by one from `op`, which takes any number";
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

export const toNode = interned(Node);

/** @param {Node} node */
const describe = (node) => wit.describeNodes(Uint32Array.of(node.id))[0];

/** @param {Iterable<Node>} nodes */
export const nodeIds = (nodes) =>
  Uint32Array.from([...nodes], (node) => {
    if (node instanceof Node) return node.id;
    throw new TypeError(`${node} is not a Node`);
  });
