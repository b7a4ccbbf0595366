// Reading a value, and computing with it.

import { liftOptional } from "./arrays.js";
import { constant, op } from "./build.js";
import { Graph } from "./graph.js";
import { checkedText, Handle, interned } from "./handle.js";
import { edit, graph as wit, signature, types, variables } from "./host.js";
import { toNode } from "./node.js";
import { ElementType, liftDim, liftInteger, liftTensor, lowerDim, Tensor } from "./tensor.js";
import { toType } from "./types.js";

/** @import { Dim } from "./tensor.js" */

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

  /** When the pass ends, another value that has the name loses it. If that is an input or an output, the pass fails. */
  set name(name) {
    signature.setValueName(this.id, checkedText(name, "a name"));
  }

  /** @returns {string} What ONNX calls `doc_string`. Only an ONNX file stores it. */
  get description() {
    return signature.description({ tag: "value", val: this.id });
  }

  set description(text) {
    signature.setDescription({ tag: "value", val: this.id }, checkedText(text, "a description"));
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
   * Makes everything that reads this value read another, except the nodes that compute it: `y.insertAfter(y.mul(2))`.
   * @param {Value} value
   */
  insertAfter(value) {
    edit.insertAfter(this.id, idOf(value));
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

export const toValue = interned(Value);

/** @type {(ids: (number | undefined)[]) => (Value | undefined)[]} */
export const optionalValues = (ids) => ids.map((id) => (id === undefined ? undefined : toValue(id)));

/** @param {Value} value */
export function idOf(value) {
  if (value instanceof Value) return value.id;
  throw new TypeError(`${value} is not a Value; write \`a.mul(b)\` for arithmetic, and \`constant(..)\` for data`);
}

/** @param {Iterable<Value>} values */
export const valueIds = (values) => Uint32Array.from([...values], idOf);

/** @param {Value | undefined} value */
export const optionalId = (value) => (value === undefined ? undefined : idOf(value));

/**
 * A constant of another value's element type, which in a function's body may be unknown.
 * @type {(like: Value, number: number) => Value}
 */
function scalarLike(like, number) {
  const { elementType } = like;
  const scalar = toValue(edit.addReals(Graph.current.id, elementType || ElementType.F32, [], [number]));
  return elementType ? scalar : op("CastLike", [scalar, like]);
}

/** @type {(operator: string, a: Value, b: Value | number) => Value} */
function binary(operator, a, b) {
  return op(operator, [a, typeof b === "number" ? scalarLike(a, b) : toValue(idOf(b))]);
}
