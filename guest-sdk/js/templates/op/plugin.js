// A custom operator: `alpha * tanh(x)`.

import { ElementType, operator } from "tensorcell-sdk";

// Without a `rule`, the output has the type and shape of the first input.
export const scaledTanh = operator(
  {
    name: "com.example.ScaledTanh",
    description: "alpha * tanh(x), for float32",
    elementType: ElementType.F32,
    pure: true,
  },
  ([x], { alpha = 1 }) => x.data.map((element) => alpha * Math.tanh(element)),
);
