// Files in the folders that the user granted.

import { HostArray } from "./arrays.js";
import { toGraph } from "./graph.js";
import { files, structure } from "./host.js";

/**
 * Reads a file from the folder granted with `--allow-read`, or throws.
 * @param {string} path
 * @returns {Uint8Array}
 */
export const readFile = (path) => files.read(path);

/**
 * Writes a file in the folder granted with `--allow-write`, or throws.
 * @param {string} path
 * @param {Uint8Array | string} data
 * @returns {void}
 */
export const writeFile = (path, data) =>
  files.write(path, typeof data === "string" ? new TextEncoder().encode(data) : data);

/**
 * In a pass: reads another model from the folder granted with `--allow-read`, as a graph to `copy`, or throws. Its
 * functions are inlined, and it is converted to this model's opset.
 * @param {string} path
 */
export const loadModel = (path) => toGraph(structure.loadModel(path));

/**
 * In a pass: reads the tensors of a `.safetensors` or `.npz` file in that folder, by name, or throws.
 * @param {string} path
 * @returns {Record<string, HostArray>}
 */
export const loadArrays = (path) =>
  Object.fromEntries(Array.from(structure.loadArrays(path), ([name, handle]) => [name, new HostArray(handle)]));
