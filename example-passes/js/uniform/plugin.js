// A sampler: neighbours drawn uniformly, without replacement.

import { choose, sampler } from "tensorcell-sdk";

export const version = "1.0.0";

export const uniform = sampler({ description: "Distinct neighbours, each as likely as any other" }, (hops) => {
  for (const hop of hops) hop.pick((degree) => choose(hop.fanout, degree));
});
