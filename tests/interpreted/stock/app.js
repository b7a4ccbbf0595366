// A guest for plain jco, without the SDK.

import { table } from "tensorcell:plugin/answer@1.0.0";
import { nodeCount, seeds } from "tensorcell:plugin/topology@1.0.0";

export const manifest = {
  describe: () => JSON.stringify({ name: "stock", version: "1", samplers: [{ name: "dice", kind: "table" }] }),
};

export const samplers = {
  async sample(name, seed) {
    if (seed !== 99n) {
      return table(
        4,
        [0],
        Array.from({ length: 4 * seeds().length }, () => Math.floor(Math.random() * nodeCount(0))),
      );
    }
    await new Promise((resolve) => setTimeout(resolve, 3600_000));
    console.log("hours", Math.floor(Date.now() / 3600_000));
    try {
      await fetch("http://example.invalid/");
    } catch {
      console.error("refused");
    }
    throw "the end";
  },
};
