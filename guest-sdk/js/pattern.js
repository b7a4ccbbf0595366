// Patterns and their matches.

import { graph as wit } from "./host.js";
import { toNode } from "./node.js";
import { optionalValues } from "./value.js";

/** @import { Node } from "./node.js" */
/** @import { Value } from "./value.js" */

/** A compiled pattern, to try at single nodes. Make it inside a pass. `Graph.matches` searches a whole graph. */
export class Pattern {
  /** @param {string} text Such as `Relu(Conv(x, w:const, b?))`. */
  constructor(text) {
    /** @type {number} */
    this.id = wit.compilePattern(text);
    /** @type {string[]} The names in it, in order of first appearance. */
    this.names = wit.patternNames(this.id);
  }

  /**
   * Tries the pattern with this node as its root.
   * @param {Node} root
   * @returns {Match | undefined}
   */
  matchAt(root) {
    const found = wit.matchAt(this.id, root.id);
    return found ? toMatch(this, found) : undefined;
  }
}

/** @type {(pattern: Pattern, found: any) => Match} */
export function toMatch({ names }, found) {
  const values = optionalValues(found.values);
  return new Match(toNode(found.root), Object.fromEntries(names.map((name, at) => [name, values[at]])));
}

/** One place where a pattern matches. */
export class Match {
  /**
   * @param {Node} root The node that the outermost operator matched.
   * @param {Record<string, any>} values
   */
  constructor(root, values) {
    this.root = root;
    /**
     * The pattern's names. An omitted operand, or one in an alternative not taken, is `undefined`.
     * @type {Record<string, Value>}
     */
    this.values = values;
  }

  /**
   * Replaces the root's result, and removes the matched nodes that are then unused.
   * @param {Value} value
   */
  replaceWith(value) {
    this.root.output.replaceWith(value);
  }
}
