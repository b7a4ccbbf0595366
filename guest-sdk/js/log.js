// Messages for the user.

import { log as wit } from "./host.js";

/**
 * Adds a line to the report. What `console.log` writes goes there too.
 * @type {(text: unknown) => void}
 */
export const log = (text) => wit.write(String(text));

/**
 * Stops the plugin at once with this message. Unlike an exception, it cannot be caught.
 * @type {(message: unknown) => never}
 */
export const panic = (message) => wit.panic(String(message));
