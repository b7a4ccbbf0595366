// A graph pass: `x * a * b` becomes `x * (a * b)`.

import { pass } from "tensorcell-sdk";

export const fuseMul = pass({ description: "Merges two multiplications by scalars into one", operators: ["Mul"] }, (graph) => {
  let merged = 0;
  for (const found of graph.matches("Mul(Mul(x, a:scalar), b:scalar)")) {
    const { x, a, b } = found.values;
    // Arithmetic on values adds nodes. The host computes `a.mul(b)`, since both are constant.
    found.replaceWith(x.mul(a.mul(b)));
    merged++;
  }
  console.log(`merged ${merged}`);
});
