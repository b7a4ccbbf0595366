// Every part of the SDK. ../python/plugin.py does the same.

import * as sdk from "tensorcell-sdk";
import { ElementType, op, operator, pass, sampler, Tensor } from "tensorcell-sdk";

const options = {
  size: { type: "int", default: 3, help: "Some size" },
  rate: { type: "float", default: 0.5 },
  loud: { type: "bool", default: false },
  label: { type: "string", default: "a" },
};

export const walk = pass({ options }, (graph, { size, rate, loud, label }) => {
  console.log(JSON.stringify([size, rate, loud, label]));
  for (const { operator, attributes, inputs, output } of graph) {
    console.log(JSON.stringify([operator, attributes, inputs.map((value) => value.ints()), output.shape]));
  }
});

export const addNodes = pass({ changesResults: true }, (graph) => {
  const sum = graph.outputs[0].mul(2).add(sdk.constant(Tensor.of([1, 2, 3])));
  const scaled = op("Elu", [sum], { alpha: sdk.float(2) });
  const columns = sdk.opWithOutputs(3, "Split", [scaled], { axis: 1, num_outputs: 3 });
  graph.setOutput(0, op("Concat", columns.reverse(), { axis: 1 }));
});

export const runaway = pass({}, () => {
  for (;;);
});

function dig(path) {
  return sdk.readFile(path); // digging
}

export const fail = pass({}, () => {
  console.log("before");
  dig("absent.txt");
});

export const dice = sampler({ kind: "table" }, (seeds) => {
  const roll = () => Math.floor(Math.random() * sdk.nodeCount());
  sdk.addRows(
    4,
    seeds.map(() => Array.from({ length: 4 }, roll)),
  );
});

export const step = sampler({ kind: "table" }, (seeds) => {
  const frontier = sdk.edgeTypes()[0].look(seeds, { outgoing: true });
  const first = frontier.degrees.map((degree) => (degree ? 0 : sdk.NONE));
  sdk.addRows(
    1,
    Array.from(frontier.neighborsAt(seeds.keys(), first), (node) => [node]),
  );
});

export const withZero = sampler({ kind: "subgraph" }, () => sdk.addNodes([0]));

export const heavyEven = sampler({ weighted: true }, (hops) => {
  for (const hop of hops) {
    const [lists, weights] = [[...hop.neighbors()], [...hop.edgeValues(sdk.weightColumn())]];
    hop.pick((_, entry) =>
      [...lists[entry].keys()].filter((at) => lists[entry][at] % 2 === 0 && weights[entry][at] > 0.5),
    );
  }
});

export const sameParity = sampler({}, (hops) => {
  if (!sdk.holdsIntegers(sdk.timeColumn())) throw new Error("its times must be integers");
  for (const hop of hops) {
    const times = [...hop.edgeIntegers(sdk.timeColumn())];
    const born = sdk.nodeIntegers("born", hop.nodes());
    hop.pick((_, entry) => [...times[entry].keys()].filter((at) => times[entry][at] % 2n === born[entry] % 2n));
  }
});

export const fraction = sampler({}, (hops) => {
  for (const hop of hops) hop.pick((degree) => [degree / 7]);
});

const rule = ([x]) => [
  { elementType: x.elementType, shape: x.shape.slice(0, -1) },
  { elementType: ElementType.I64, shape: [sdk.combine(x.shape[0], "*", 2)] },
];

export const pair = operator(
  { name: "com.acme.Pair", rule, elementType: ElementType.F32, optionalInputs: 1, outputs: 2 },
  ([{ data, shape }], { scale = 1 }) => {
    const row = (_, at) => scale * Math.max(...data.subarray(at * shape[1], (at + 1) * shape[1]));
    return [Array.from({ length: shape[0] }, row), Array(2 * shape[0]).keys()];
  },
);
