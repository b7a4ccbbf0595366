// A graph sampler: neighbours drawn uniformly from the end of each node's list.

import { choose, sampler } from "tensorcell-sdk";

export const recent = sampler(
  {
    description: "Draws from each node's last neighbours",
    options: { window: { type: "int", default: 100, help: "How many of the last neighbours can be drawn" } },
  },
  (hops, { window }) => {
    if (window < 1) throw new RangeError(`option \`window\` must be at least 1, not ${window}`);
    for (const hop of hops) {
      // The answer is positions in each node's list. The host checks them and fetches the edges.
      hop.pick((degree) => choose(hop.fanout, Math.min(degree, window)).map((back) => degree - 1 - back));
    }
  },
);
