// Attributes of nodes in a function's body, whose values each call of the function supplies.

/** @typedef {"float" | "int" | "string" | "tensor" | "graph" | "floats" | "ints" | "strings"} ParameterType */

/**
 * In the order of ONNX's numbers for them, from 1.
 * @type {ParameterType[]}
 */
const TYPES = ["float", "int", "string", "tensor", "graph", "floats", "ints", "strings"];

/** An attribute of the enclosing function, as in `op("LeakyRelu", [x], { alpha: new Parameter("slope", "float") })`. */
export class Parameter {
  /**
   * @param {string} name
   * @param {ParameterType | number} type A type that has no name here goes by ONNX's number.
   */
  constructor(name, type) {
    if (typeof type !== "number" && !TYPES.includes(type)) {
      throw new TypeError(`parameter \`${name}\` needs a type: ${TYPES.join(", ")}`);
    }
    this.name = name;
    this.type = type;
  }
}

/** @type {(reference: any) => [string, Parameter]} */
export const liftReference = ({ name, parameter, kind }) => [name, new Parameter(parameter, TYPES[kind - 1] ?? kind)];

/** @type {(name: string, parameter: Parameter) => object} */
export function lowerReference(name, { name: parameter, type }) {
  return { name, parameter, kind: typeof type === "number" ? type : TYPES.indexOf(type) + 1 };
}
