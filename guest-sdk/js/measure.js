// What the model computes on the user's inputs, or on samples.

import { measure as wit } from "./host.js";

/**
 * Whether the host could run the model, as it was when the pass began, from its inputs to its outputs.
 * @returns {boolean}
 */
export const modelRuns = () => wit.modelRuns();

/**
 * The least and the greatest finite element that each of these tensors of floats had when the host ran the model.
 * Constants, and values that no run computed, give `undefined`.
 * @param {import("./value.js").Value[]} values
 * @returns {([number, number] | undefined)[]}
 */
export const valueRanges = (values) => wit.valueRanges(Uint32Array.from(values, (value) => value.id));
