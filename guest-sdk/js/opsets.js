// The domains that the model imports.

import { edit, graph as wit, variables } from "./host.js";

/** The version at which the model imports a domain. */
export function opset(domain = "") {
  const version = wit.opset(domain);
  return version === undefined ? undefined : Number(version);
}

/**
 * Imports a domain, so that its operators can be added.
 * @type {(domain: string, version: number) => void}
 */
export const importOpset = (domain, version) => edit.importOpset(domain, BigInt(version));

/**
 * Removes the import of a domain, none of whose operators may be left in the model.
 * @type {(domain: string) => void}
 */
export const removeOpset = (domain) => variables.removeOpset(domain);
