// Arrays that the host holds and computes on, at native speed. The WIT lists the functions and their parameters.

import { arrays as wit } from "./host.js";
import { ElementType, lowerAttribute, Tensor } from "./tensor.js";

/**
 * What a function takes as an array. A number takes the element type of the arrays that it is combined with. A whole
 * one is an integer, unless `float` marks it. `undefined` leaves an optional array out.
 * @typedef {HostArray | number | bigint | ReturnType<typeof import("./tensor.js").float> | undefined} Operand
 */

// The items of an index.
const NEXT_ARRAY = 0n;
const WHOLE_AXIS = [2n, -(2n ** 63n), -(2n ** 63n), -(2n ** 63n)];
const ELLIPSIS = 4n;
const MAX_AXES = 64;

const { F16, BF16, F32, F64, I8, I16, I32, I64, BOOL } = ElementType;
/** @type {number[]} */
const FLOATS = [F16, BF16, F32, F64];
/** @type {Record<number, number>} */
const SIGNED_BITS = { [I8]: 8, [I16]: 16, [I32]: 32 };

/**
 * Throws the host's failure as a `TypeError` for an element type, and otherwise as a `RangeError`.
 * @type {<T>(work: () => T) => T}
 */
function attempt(work) {
  try {
    return work();
  } catch (error) {
    const failure = Object(error).payload;
    if (!failure) throw error;
    throw new (failure.kind === "element-type" ? TypeError : RangeError)(failure.message);
  }
}

/**
 * An array in the host. It never changes, and is valid until the pass, the batch or the call of an operator ends.
 * Until then it counts against the memory limit, so `release` a large one that a loop is done with.
 */
export class HostArray {
  /** @param {bigint} handle What the bindings take. */
  constructor(handle) {
    this.handle = handle;
  }

  /** @param {Tensor} tensor */
  static from({ elementType, shape, bytes }) {
    return new HostArray(attempt(() => wit.fromBytes(elementType, shape.map(BigInt), bytes)));
  }

  /**
   * From numbers in row-major order, as `Tensor.of` takes them.
   * @type {(elements: Iterable<number | bigint>, elementType?: number, shape?: number[]) => HostArray}
   */
  static of = (elements, elementType, shape) => HostArray.from(Tensor.of(elements, elementType, shape));

  /** @returns {number} */
  get elementType() {
    return wit.describe(this.handle)[0];
  }

  /** @returns {number[]} */
  get shape() {
    return Array.from(wit.describe(this.handle)[1], Number);
  }

  /** A copy in the plugin's own memory, whose `data` has the elements. */
  tensor() {
    return new Tensor(this.elementType, this.shape, wit.read(this.handle, 0n, -1 >>> 0));
  }

  /** Gives its memory back. It must not be used again. */
  release() {
    wit.release(this.handle);
  }

  /** @param {Operand} other */
  add(other) {
    return call("add", [this, other]);
  }

  /** @param {Operand} other */
  sub(other) {
    return call("subtract", [this, other]);
  }

  /** @param {Operand} other */
  mul(other) {
    return call("multiply", [this, other]);
  }

  /** @param {Operand} other */
  div(other) {
    return call("divide", [this, other]);
  }

  /** @param {number} elementType */
  astype(elementType) {
    return call("astype", [this], [elementType]);
  }

  /** @param {number[]} shape One size may be -1. */
  reshape(shape) {
    return call("reshape", [this], shape);
  }

  /**
   * The slices at these indices of an axis, or where a mask is true. A negative axis counts from the end.
   * @param {HostArray} indices
   */
  take(indices, axis = 0) {
    if (!(Math.abs(axis) <= MAX_AXES)) throw new RangeError(`axis ${axis} is out of range`);
    const whole = Array(axis < 0 ? -axis - 1 : axis).fill(WHOLE_AXIS);
    return call("get_item", [this, indices], (axis < 0 ? [ELLIPSIS, NEXT_ARRAY, whole] : [whole, NEXT_ARRAY]).flat(2));
  }

  /**
   * Reduces some axes, or all. `keepAxes` keeps them with size 1.
   * @param {"sum" | "prod" | "mean" | "max" | "min" | "any" | "all"} name
   * @param {{ axes?: number[], keepAxes?: boolean }} [how]
   */
  reduce(name, { axes = [...this.shape.keys()], keepAxes = false } = {}) {
    return call(name, [this], [keepAxes, ...axes]);
  }
}

/**
 * The engine aborts on a negative `s64` that is passed outside a list. So such a number is sent as an array, of the
 * type that it would take beside the first of the operands that holds numbers.
 * @type {(number: bigint, operands: Operand[]) => HostArray}
 */
function negativeInteger(number, operands) {
  const types = operands.flatMap((operand) => (operand instanceof HostArray ? [operand.elementType] : []));
  const type = types.find((type) => type !== BOOL) ?? I64;
  if (FLOATS.includes(type)) return new HostArray(wit.fromReal(Number(number)));
  const fits = type in SIGNED_BITS && BigInt.asIntN(SIGNED_BITS[type], number) === number;
  return fits ? HostArray.of([Number(number)], type, []) : HostArray.of([number], I64, []);
}

/** @type {(operands: Operand[], invoke: (handles: BigUint64Array) => Iterable<bigint>) => HostArray[]} */
function withHandles(operands, invoke) {
  /** @type {HostArray[]} */
  const temporaries = [];
  const lower = (/** @type {Operand} */ operand) => {
    if (operand === undefined) return 0n;
    if (operand instanceof HostArray) return operand.handle;
    const isList = Symbol.iterator in Object(operand);
    const { tag, val } = /** @type {any} */ (isList || operand instanceof Tensor ? {} : lowerAttribute(operand));
    if (tag === "real") return wit.fromReal(val);
    if (tag !== "integer") throw new TypeError("an operand is a HostArray or a number; see `HostArray.of`");
    if (BigInt.asIntN(64, val) !== val) throw new RangeError(`${val} does not fit 64 bits`);
    if (val >= 0n) return wit.fromInteger(val);
    temporaries.push(negativeInteger(val, operands));
    return temporaries[temporaries.length - 1].handle;
  };
  try {
    const handles = BigUint64Array.from(operands, lower);
    return [...attempt(() => invoke(handles))].map((handle) => new HostArray(handle));
  } finally {
    temporaries.forEach((array) => array.release());
  }
}

/**
 * Calls a function with any number of results, such as `unique` or `seed`.
 * @type {(name: string, operands?: Operand[], parameters?: (number | bigint | boolean)[]) => HostArray[]}
 */
export const callMany = (name, operands = [], parameters = []) =>
  withHandles(operands, (handles) => wit.call(name, handles, BigInt64Array.from(parameters, BigInt)));

/**
 * Calls a function by its name in NumPy, as in `call("where", [mask, x, 0])`, and returns its first result.
 * @type {(name: string, operands?: Operand[], parameters?: (number | bigint | boolean)[]) => HostArray}
 */
export const call = (name, operands, parameters) => callMany(name, operands, parameters)[0];

/**
 * Applies an operator with this many outputs.
 * @type {(operator: string, inputs: Operand[], outputs: number) => HostArray[]}
 */
export const applyMany = (operator, inputs, outputs) =>
  withHandles(inputs, (handles) => wit.apply(operator, handles, outputs));

/**
 * Applies an operator that is written as in the text form, as in `apply("Softmax<axis=0>", [x])`.
 * @type {(operator: string, inputs: Operand[]) => HostArray}
 */
export const apply = (operator, inputs) => applyMany(operator, inputs, 1)[0];

/**
 * The indices of the `k` highest scores of each list, highest first.
 *
 * `scores` has the lists concatenated, and an index counts the elements of all. `k` is a number, an array with one for
 * each list, or `Infinity` for all, as a hop's fanout may be.
 * @type {(lengths: HostArray, k: Operand, scores: HostArray) => HostArray}
 */
export const listTopK = (lengths, k, scores) => call("list_top_k", [lengths, k === Infinity ? lengths : k, scores]);

/**
 * Like `listTopK` for `k` random elements of each list. One of weight 0 is never drawn.
 * @type {(lengths: HostArray, k: Operand, how?: { weights?: HostArray, replace?: boolean }) => HostArray}
 */
export const listSample = (lengths, k, { weights, replace = false } = {}) =>
  call("list_sample", [lengths, k === Infinity ? lengths : k, weights], [replace]);

/**
 * For each list, the index of one random element; -1 if it has none, or no weight.
 * @type {(lengths: HostArray, weights?: HostArray) => HostArray}
 */
export const listChoice = (lengths, weights) => call("list_choice", [lengths, weights]);

/** @type {(handle: bigint) => HostArray | undefined} The host gives 0 for no array. */
export const liftOptional = (handle) => (handle ? new HostArray(handle) : undefined);

/** @type {(array: unknown) => bigint} */
export function lowerArray(array) {
  if (array instanceof HostArray) return array.handle;
  throw new TypeError("a HostArray is needed here; use `HostArray.of` for elements");
}

/** @type {(array: unknown) => bigint} */
export const lowerOptional = (array) => (array === undefined ? 0n : lowerArray(array));
