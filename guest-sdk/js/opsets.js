// The domains that the model imports, and the versions of their operators.
//
// Only a pass that converts between versions needs most of this. Other passes declare their `opset`.

import { toGraph } from "./graph.js";
import { edit, graph as wit, opsets, variables } from "./host.js";
import { toNode } from "./node.js";
import { liftAttribute } from "./tensor.js";

/**
 * The engine aborts on a negative `s64` that is passed outside a list.
 * @param {number} version
 */
function lowerVersion(version) {
  if (!(version >= 0)) throw new RangeError(`${version} is not a version of a domain`);
  return BigInt(version);
}

/** The version at which the model imports a domain. */
export function opset(domain = "") {
  const version = wit.opset(domain);
  return version === undefined ? undefined : Number(version);
}

/**
 * Imports a domain, so that its operators can be added.
 * @type {(domain: string, version: number) => void}
 */
export const importOpset = (domain, version) => edit.importOpset(domain, lowerVersion(version));

/**
 * Removes the import of a domain, none of whose operators may be left in the model.
 * @type {(domain: string) => void}
 */
export const removeOpset = (domain) => variables.removeOpset(domain);

/** The newest version of a domain whose operators the host knows in full. */
export function newestOpset(domain = "") {
  const version = opsets.newestVersion(domain);
  return version === undefined ? undefined : Number(version);
}

/**
 * The versions that added or revised an operator, in ascending order. An unknown operator has none.
 * @type {(operator: string) => number[]}
 */
export const operatorVersions = (operator) => Array.from(opsets.operatorVersions(operator), Number);

/**
 * The value of an attribute that a node leaves out, at this version of the operator's domain, or `undefined`.
 * @type {(operator: string, version: number, name: string) => any}
 */
export function attributeDefault(operator, version, name) {
  const value = opsets.attributeDefault(operator, lowerVersion(version), name);
  return value ? liftAttribute(value) : undefined;
}

/** The bodies of the model's functions. Only a pass that declares `visitsFunctions` may read them. */
export const functionBodies = () => Array.from(opsets.functionBodies(), toGraph);

/**
 * Changes the version at which the model and its functions import a domain, and no node. There must be no violations
 * when the pass ends. Throws if a function imports another version than the model does.
 *
 * Values keep their types until the next edit of an existing node, so add all new nodes first.
 * @type {(domain: string, version: number) => void}
 */
export const setOpset = (domain, version) => opsets.setVersion(domain, lowerVersion(version));

/**
 * The nodes that are not valid at the versions from `setOpset`. One in a function's body is reported as its call.
 * @returns {[node: import("./node.js").Node, reason: string][]}
 */
export const opsetViolations = () => Array.from(opsets.violations(), ([node, reason]) => [toNode(node), reason]);
