// What the host knows about operators.

import { registry } from "./host.js";

/**
 * The traits of an operator such as `Relu` or `com.acme.Gelu` at the model's opset: names such as `pure` and
 * `element-wise`. An unknown operator has none.
 * @param {string} operator
 * @returns {Set<string>}
 */
export function operatorTraits(operator) {
  const dot = operator.lastIndexOf(".");
  return new Set(registry.operatorTraits(operator.slice(0, Math.max(dot, 0)), operator.slice(dot + 1)));
}
