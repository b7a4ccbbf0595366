// Files in the folders that the user granted.

import { files } from "./host.js";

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
