// A pass's structured report: totals, and tables with named columns. The calls for all graphs add to one report.

import { report as wit } from "./host.js";
import { lowerAttribute, rejectNegative } from "./tensor.js";

/** @import { float } from "./tensor.js" */

/**
 * A whole number is an integer, unless `float` marks it. `undefined` and `null` are no value, such as an unknown one.
 * @typedef {number | bigint | boolean | string | ReturnType<typeof float> | undefined | null} Cell
 */

/** @type {(name: string, cell: Cell) => { tag: string, val?: any }} */
function lowerCell(name, cell) {
  if (cell === undefined || cell === null) return { tag: "empty" };
  if (typeof cell === "boolean") return { tag: "flag", val: cell };
  const { tag, val } = /** @type {any} */ (typeof cell !== "object" || "value" in cell ? lowerAttribute(cell) : {});
  if (tag === "integer" && BigInt.asIntN(64, val) !== val) return { tag: "real", val: Number(val) };
  if (["integer", "real", "text"].includes(tag)) return { tag, val };
  throw new TypeError(`\`${name}\` must be a number, a boolean or a string`);
}

/**
 * Adds a number to the total of this name, which starts at 0. A boolean or a string replaces the total. The number
 * cannot be negative.
 * @type {(name: string, value: Cell) => void}
 */
export function reportTotal(name, value) {
  wit.addTotal(name, rejectNegative(lowerCell(name, value), "report it in a row, which takes any number"));
}

/**
 * Appends a row to the table of this name, as in `reportRow("nodes", { op: node.operator, flops })`. Columns that it
 * leaves out are empty. With no fields, it only makes sure that the report has the table.
 * @type {(table: string, fields?: Record<string, Cell>) => void}
 */
export function reportRow(table, fields = {}) {
  const lowered = Object.entries(fields).map(([name, cell]) => ({ name, value: lowerCell(name, cell) }));
  wit.addRow(table, lowered);
}

/**
 * Has the host undo this pass's edits when it ends, and keep its report. So a pass may change whatever makes the model
 * easier to measure.
 * @returns {void}
 */
export const discardEdits = () => wit.discardEdits();
