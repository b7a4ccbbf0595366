// Folds a BatchNormalization into the Conv before it. The host does the arithmetic on the weights.

import { ElementType, pass } from "tensorcell-sdk";

export const version = "1.0.0";

const PATTERN =
  "BatchNormalization(conv = Conv(x, w:const, b:const?), scale:const, shift:const, mean:const, var:const)";

export const foldBatchNorm = pass(
  { description: "Folds BatchNormalization into Conv", operators: ["BatchNormalization"] },
  (graph) => {
    for (const found of graph.matches(PATTERN)) {
      const { conv, w, b, scale, shift, mean, var: variance } = found.values;
      const isTraining = found.root.outputs.length > 1;
      if (isTraining || [w, scale, mean].some((value) => value.elementType !== ElementType.F32)) continue;
      const factor = scale.div(variance.add(found.root.attributes.epsilon ?? 1e-5).sqrt());
      const perFilter = w.shape.map((_, axis) => (axis === 0 ? -1 : 1));

      const node = conv.producer;
      node.setInput(1, w.mul(factor.reshape(perFilter)));
      node.setInput(2, (b ? b.sub(mean) : mean.neg()).mul(factor).add(shift));
      found.replaceWith(conv);
    }
  },
);
