// Declaring operators: a kernel over whole tensors, and a type rule.

import { HostArray } from "./arrays.js";
import { check } from "./declare.js";
import { operands } from "./host.js";
import { liftAttribute, liftDim, lowerDim, rejectNegative, Tensor, typeName } from "./tensor.js";

/** @import { Graph } from "./graph.js" */
/** @import { Dim } from "./tensor.js" */
/** @import { Value } from "./value.js" */

/**
 * What a type rule is shown of an input, and what it gives for an output.
 * @typedef {object} TensorType
 * @property {number} elementType
 * @property {Dim[]} shape
 * @property {Dim[]} [elements] Those of an input of up to 64 integers, if they are known yet.
 */

/**
 * @typedef {object} Signature
 * @property {string} name Such as `com.acme.Gelu`.
 * @property {string} [description] One line.
 * @property {number} [inputs] How many a node must have; by default 1.
 * @property {number} [optionalInputs] How many more it may have. An omitted one is `undefined`.
 * @property {number} [outputs] By default 1.
 * @property {number} [opset] The first version of the domain that has it; by default 1.
 * @property {boolean} [pure] Whether equal inputs give equal results, so that nodes can be folded and merged.
 * @property {number} [elementType] Inputs of any other are refused.
 * @property {boolean} [arrays] Whether the kernel gets each input as a `HostArray`, in place of a `Tensor`.
 * @property {(inputs: TensorType[], attributes: Record<string, any>) => TensorType | TensorType[]} [rule]
 *   Without it, outputs have the first input's type.
 * @property {(inputs: Value[], attributes: Record<string, any>) => Value | Value[]} [fallback] Computes a node's
 *   results with ONNX's operators, as a pass would. The host checks them against the kernel and saves them as a
 *   function, so that the model runs without the plugin.
 * @property {number} [fallbackOpset] The opset that the fallback is written for; by default the model's own.
 */

const PORTS = ["inputs", "optionalInputs", "outputs"];
const FALLBACK = ["fallback", "fallbackOpset"];
const SETTINGS = ["name", "description", ...PORTS, "opset", "pure", "elementType", "arrays", "rule", ...FALLBACK];

/** The node's attributes, each read when it is asked for. */
const ATTRIBUTES = new Proxy(
  {},
  {
    get(_, name) {
      const value = typeof name === "string" ? operands.readAttribute(name) : undefined;
      return value && liftAttribute(value);
    },
  },
);

export class Operator {
  list = "operators";

  /**
   * @param {Signature} signature
   * @param {Function} kernel
   */
  constructor(signature, kernel) {
    check(signature, SETTINGS, kernel);
    const { name, description, inputs = 1, optionalInputs = 0, outputs = 1, opset, pure, fallback } = signature;
    if (!name?.includes(".")) throw new TypeError("an operator needs a name with a domain, such as `com.acme.Gelu`");
    if (fallback && typeof fallback !== "function") throw new TypeError("`fallback` must be a function");
    const dot = name.lastIndexOf(".");
    const ports = { inputs, "optional-inputs": optionalInputs, outputs };
    const traits = { opset, pure, fallback: Boolean(fallback), "fallback-opset": signature.fallbackOpset };
    this.entry = { domain: name.slice(0, dot), name: name.slice(dot + 1), description, ...traits, ...ports };
    this.signature = signature;
    this.kernel = kernel;
  }

  /** Sets the types of the outputs, or says why the node is ill-typed. */
  infer() {
    const { rule, elementType: wanted } = this.signature;
    const inputs = this.#inputs((index, elementType, shape) => {
      return { elementType, shape, elements: operands.inputElements(index)?.map(liftDim) };
    });
    const mismatch = inputs.findIndex((input) => input && wanted && input.elementType !== wanted);
    if (wanted && mismatch >= 0) {
      return `its input ${mismatch} must hold ${typeName(wanted)}, not ${typeName(inputs[mismatch].elementType)}`;
    }
    const types = rule ? this.#each(rule(inputs, ATTRIBUTES)) : Array(this.entry.outputs).fill(inputs[0]);
    types.forEach(({ elementType, shape }, index) => operands.setOutputType(index, elementType, shape.map(lowerDim)));
  }

  async compute() {
    const inputs = this.#inputs((index, type, shape) =>
      this.signature.arrays
        ? new HostArray(operands.inputArray(index))
        : new Tensor(type, shape, operands.readInput(index, 0n, -1 >>> 0)),
    );
    const results = this.#each(await this.kernel(inputs, ATTRIBUTES)).slice(0, operands.outputCount());
    for (const [index, result] of results.entries()) {
      if (result instanceof HostArray) {
        operands.writeArray(index, result.handle);
        continue;
      }
      const { elementType, shape, bytes } =
        result instanceof Tensor
          ? result
          : Tensor.of(result, operands.outputType(index), Array.from(operands.outputShape(index), Number));
      operands.writeOutput(index, elementType, shape.map(BigInt), bytes);
    }
  }

  /**
   * The host calls this as it does a pass. It replaces the graph's only node by what the fallback builds.
   * @param {Graph} graph
   */
  async run([node]) {
    const { outputs } = node;
    const results = [await this.signature.fallback?.(/** @type {Value[]} */ (node.inputs), node.attributes)].flat();
    for (const [index, output] of outputs.entries()) {
      const result = results[index];
      if (result === undefined) throw new TypeError(`the fallback gives no result for output ${index}`);
      output?.replaceWith(result);
    }
  }

  /** @param {(index: number, elementType: number, shape: any[]) => any} read */
  #inputs(read) {
    return Array.from({ length: this.entry.inputs + this.entry["optional-inputs"] }, (_, index) => {
      const type = operands.inputType(index);
      return type ? read(index, type, operands.inputShape(index).map(liftDim)) : undefined;
    });
  }

  /** @type {(returned: any) => any[]} */
  #each = (returned) => (this.entry.outputs === 1 ? [returned] : [...returned]);
}

/**
 * An operator. Its kernel returns a `Tensor`, a `HostArray` or the output's elements in row-major order; with several
 * `outputs`, an array with one such for each.
 * @template {boolean} [Arrays=false]
 * @param {Signature & { arrays?: Arrays }} signature
 * @param {(inputs: (Arrays extends true ? HostArray : Tensor)[], attributes: Record<string, any>) => unknown} kernel
 */
export const operator = (signature, kernel) => new Operator(signature, kernel);

/**
 * In a type rule: arithmetic on sizes that may be symbolic. Division rounds down.
 * @type {(a: Dim, operation: "+" | "-" | "*" | "/" | "broadcast", b: Dim) => Dim}
 */
export function combine(a, operation, b) {
  const [left, right] = [a, b].map((size) => rejectNegative(lowerDim(size), "subtract a positive size instead"));
  return liftDim(operands.combine(operation, left, right));
}

/** In a rule or a kernel: the version at which the model imports the operator's domain. */
export const domainVersion = () => Number(operands.domainVersion());

/** @returns {number} In a rule or a kernel: how many inputs the node has, omitted ones included. */
export const inputCount = () => operands.inputCount();

/** @returns {number} In a rule or a kernel: how many outputs the node has, omitted ones included. */
export const outputCount = () => operands.outputCount();
