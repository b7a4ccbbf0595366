// The types of values, including those that are not dense tensors.

import { Handle, interned } from "./handle.js";
import { types } from "./host.js";
import { ElementType, liftDim, lowerDim } from "./tensor.js";

/** @import { Dim } from "./tensor.js" */

/**
 * What kind of value a type describes. An "array" is ONNX's sequence. Later hosts may add more.
 * @typedef {"plain" | "tensor" | "ragged" | "selected_rows" | "array" | "tuple" | "reader" | "channel" | "sparse"
 *   | "optional" | "map" | "opaque" | "unknown"} Kind
 */

/** The whole type of a value, as it was known when it was read. Equal types are the same object. */
export class Type extends Handle {
  /**
   * The type of a dense tensor, as in `Type.tensor(ElementType.F32, ["N", 3])`.
   * @param {number} [elementType]
   * @param {Dim[]} [shape] Without one, it may have any rank.
   * @returns {Type}
   */
  static tensor(elementType = ElementType.UNKNOWN, shape) {
    return toType(types.tensor(elementType, shape?.map(lowerDim)));
  }

  /** @returns {Kind} */
  get kind() {
    return types.kind(this.id);
  }

  /** @returns {boolean} Whether it is one boolean, integer or float. */
  get isPod() {
    return types.isPod(this.id);
  }

  /** @returns {boolean} Whether it is a tensor in any layout: dense, sparse, ragged or selected rows. */
  get isTensor() {
    return types.isTensor(this.id);
  }

  /** @returns {boolean} Whether its values are made of others, as tensors are too. */
  get isComposite() {
    return types.isComposite(this.id);
  }

  /** @returns {number} The type of a plain value, of a tensor's elements or of a map's keys. Otherwise `UNKNOWN`. */
  get elementType() {
    return types.elementType(this.id);
  }

  /**
   * That of a tensor of known rank. A ragged one has an unknown size for each level after the first axis.
   * @returns {Dim[] | undefined}
   */
  get shape() {
    return types.shape(this.id)?.map(liftDim);
  }

  /** @returns {number} How many levels of offsets a ragged tensor has. Any other type has 0. */
  get levels() {
    return types.levels(this.id);
  }

  /**
   * The fields of a tuple or a reader, or the one type that an array, an optional, a map or a channel holds.
   * @returns {Type[]}
   */
  get parts() {
    return Array.from(types.parts(this.id), toType);
  }

  /** @returns {string} The text form, such as `ragged(f32[N,?,16])`. */
  toString() {
    return types.text(this.id);
  }
}

export const toType = interned(Type);
