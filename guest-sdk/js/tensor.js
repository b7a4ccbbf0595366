// Element types, dimensions, tensors and attributes, and their forms in the bindings.

/** @typedef {number | string | undefined} Dim A fixed size; a name or a formula of names; or an unknown size. */
/** @typedef {number | bigint | boolean | string | Float | Tensor | number[] | bigint[] | string[]} Attribute */

/** ONNX's numbers for the types of elements. */
export const ElementType = Object.freeze({
  UNKNOWN: 0,
  F32: 1,
  U8: 2,
  I8: 3,
  U16: 4,
  I16: 5,
  I32: 6,
  I64: 7,
  STRING: 8,
  BOOL: 9,
  F16: 10,
  F64: 11,
  U32: 12,
  U64: 13,
  BF16: 16,
});

/** @type {Record<number, any>} */
const ARRAYS = {
  1: Float32Array,
  2: Uint8Array,
  3: Int8Array,
  4: Uint16Array,
  5: Int16Array,
  6: Int32Array,
  7: BigInt64Array,
  9: Uint8Array,
  11: Float64Array,
  12: Uint32Array,
  13: BigUint64Array,
};

/** @param {number} type */
export const typeName = (type) => Object.entries(ElementType).find(([, own]) => own === type)?.[0] ?? `type ${type}`;

/** @param {number} type */
function arrayOf(type) {
  if (!(type in ARRAYS)) throw new TypeError(`there is no typed array of ${typeName(type)}; use the tensor's bytes`);
  return ARRAYS[type];
}

/** A dense tensor in the plugin's own memory. */
export class Tensor {
  /**
   * @param {number} elementType
   * @param {number[]} shape
   * @param {Uint8Array} bytes Little-endian elements in row-major order.
   */
  constructor(elementType, shape, bytes) {
    this.elementType = elementType;
    this.shape = shape;
    this.bytes = bytes;
  }

  /**
   * From numbers in row-major order. Without a shape, it has one axis.
   * @param {Iterable<number | bigint>} elements
   * @param {number} [elementType]
   * @param {number[]} [shape]
   */
  static of(elements, elementType = ElementType.F32, shape) {
    if (!(Symbol.iterator in Object(elements))) throw new TypeError(`${elements} is no list of elements`);
    const kind = arrayOf(elementType);
    const data = kind.name.startsWith("Big") ? kind.from(elements, BigInt) : new kind(elements);
    return new Tensor(elementType, shape ?? [data.length], new Uint8Array(data.buffer));
  }

  /**
   * The elements as a typed array over `bytes`, such as a `Float32Array`.
   * @returns {any}
   */
  get data() {
    const kind = arrayOf(this.elementType);
    return new kind(this.bytes.buffer, this.bytes.byteOffset, this.bytes.length / kind.BYTES_PER_ELEMENT);
  }
}

class Float {
  /** @param {number | number[]} value */
  constructor(value) {
    this.value = value;
  }
}

/**
 * Marks an attribute as a float or a list of floats. Without it, whole numbers are integers.
 * @param {number | number[]} value
 */
export const float = (value) => new Float(value);

/**
 * An integer that a number cannot hold exactly, such as the end of an open `Slice`, stays a bigint.
 * @param {bigint} integer
 */
export const liftInteger = (integer) => (Number.isSafeInteger(Number(integer)) ? Number(integer) : integer);

/** @type {(dim: any) => Dim} */
export const liftDim = ({ tag, val }) => (tag === "fixed" ? Number(val) : val);

/** @param {Dim} dim */
export function lowerDim(dim) {
  if (dim === undefined) return { tag: "unknown" };
  return typeof dim === "string" ? { tag: "symbolic", val: dim } : { tag: "fixed", val: BigInt(dim) };
}

/** @type {(tensor: any) => Tensor} */
export const liftTensor = ({ elementType, shape, data }) => new Tensor(elementType, Array.from(shape, Number), data);

/** @param {Tensor} tensor */
export const lowerTensor = ({ elementType, shape, bytes }) => ({ elementType, shape: shape.map(BigInt), data: bytes });

/** @type {(attribute: any) => any} */
export function liftAttribute({ tag, val }) {
  if (tag === "integer") return liftInteger(val);
  if (tag === "integers") return Array.from(val, liftInteger);
  if (tag === "tensor") return liftTensor(val);
  return tag === "reals" ? Array.from(val) : val;
}

/** @param {any} value */
const isInteger = (value) => Number.isSafeInteger(value) || typeof value === "bigint" || typeof value === "boolean";

/** @param {Attribute} value */
export function lowerAttribute(value) {
  if (value instanceof Tensor) return { tag: "tensor", val: lowerTensor(value) };
  if (value instanceof Float) return { tag: typeof value.value === "number" ? "real" : "reals", val: value.value };
  if (typeof value === "string") return { tag: "text", val: value };
  if (typeof value !== "object") {
    return isInteger(value) ? { tag: "integer", val: BigInt(value) } : { tag: "real", val: value };
  }
  if (!(Symbol.iterator in Object(value))) {
    throw new TypeError("only a number, a string, a list of either or a Tensor can be given here");
  }
  const items = [...value];
  if (items.every(isInteger)) return { tag: "integers", val: items.map(BigInt) };
  return { tag: typeof items[0] === "string" ? "texts" : "reals", val: items };
}

/**
 * The engine aborts on a negative `s64` that is passed outside a list, and a variant with such a case passes its floats
 * as one too. So this throws in its place.
 * @template {{ tag: string, val?: unknown }} Lowered
 * @param {Lowered} lowered A dimension, an attribute or a report's cell.
 * @param {string} remedy
 */
export function rejectNegative(lowered, remedy) {
  const { val } = lowered;
  if ((typeof val === "bigint" || typeof val === "number") && (val < 0 || Object.is(val, -0))) {
    throw new RangeError(`JavaScript's bindings cannot pass ${val} here; ${remedy}`);
  }
  return lowered;
}
