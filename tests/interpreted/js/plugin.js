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
  const joined = op("Concat", columns.reverse(), { axis: -1 });
  assert(joined.producer.attribute("axis") === -1);
  assertThrows(RangeError, () => joined.producer.setAttribute("axis", -1));
  joined.producer.setAttribute("axis", 1);
  assert(joined.producer.attribute("axis") === 1);
  graph.setOutput(0, joined);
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

export const stop = pass({ changesResults: true }, () => sdk.panic("no luck")); // panicking

function addAlone(value) {
  return op("Add", [value]); // refused
}

const how = { type: "string", default: "edit" };

export const refused = pass({ changesResults: true, options: { how } }, (graph, { how }) => {
  try {
    if (how === "edit") addAlone(graph.inputs[0]); // calling
    sdk.nodeCount(); // misplaced
  } catch {
    console.log("caught");
  }
});

function assert(holds) {
  if (!holds) throw new Error("assertion failed");
}

function assertThrows(kind, work) {
  try {
    work();
  } catch (error) {
    return assert(error instanceof kind);
  }
  assert(false);
}

const print = (...parts) => console.log(parts.join(" "));
const words = (flags) => Object.keys(flags).filter((word) => flags[word]);

export const query = pass({ operators: ["If"] }, (graph) => {
  if (!graph.isMain) return;
  for (const { type, hasDefault } of graph.inputs) {
    const flags = words({
      ragged: type.kind === "ragged",
      pod: type.isPod,
      tensor: type.isTensor,
      composite: type.isComposite,
      default: hasDefault,
    });
    print(type, ...flags, type.elementType, type.shape?.length ?? 0, type.levels, type.parts.length);
  }
  for (const [copy, original] of sdk.duplicateConstants()) {
    print(`${copy.name} repeats ${original.name}, from ${copy.range().join(" to ")}`);
  }
  for (const value of graph.unusedValues) print(value.name, "is unused");
  print("s holds", ...sdk.findValue("s").elements());

  const [a, b, m, y] = [..."abmy"].map((name) => sdk.findValue(name).producer);
  assert(a.interchangeable(b) && !a.interchangeable(m));
  assert(a.fingerprint !== undefined && a.fingerprint === b.fingerprint);
  assert(m.attribute("alpha") === 0.5 && m.attribute("absent") === undefined);
  assert(!m.attributeType("absent") && !y.subgraph("absent") && !sdk.findValue("absent"));
  print("alpha is", m.attributeType("alpha"));
  const branch = y.subgraph("else_branch");
  const [inner] = branch;
  assert(inner.graph === branch);
  print("else runs", inner.operator);
  const pattern = new sdk.Pattern("LeakyRelu(Add(_, bias:const))");
  assert(!pattern.matchAt(a));
  sdk.log(pattern.matchAt(m).values.bias.name);
});

export const estimate = pass({}, (graph) => {
  for (const { operator, traits, cost } of graph) {
    const known = ["pure", "element-wise"].filter((trait) => traits.has(trait));
    print(operator, ...known, ...(cost ? [cost.elements, cost.operations] : []));
  }
});

export const restructure = pass({ changesResults: true }, (graph) => {
  if (!graph.isMain) return;
  const calls = graph.functionCalls;
  while (calls.length) calls.push(...calls.pop().inlineCall());
  sdk.pruneFunctions();
  sdk.removeOpset("unused");
  sdk.findValue("u").producer.subgraph("then_branch").inline();
  sdk.freezeInputs([sdk.findValue("k")]);
  print("folded", graph.fold(graph));
  graph.prune(graph.unusedValues);
  graph.removeInput(sdk.findValue("spare"));
  sdk.findValue("x").declare(ElementType.F32, [2]);
  graph.setOutput(0, graph.outputs[0].add(graph.addInput("bias", ElementType.F32, [2], Tensor.of([10, 20]))));
});

export const cut = pass(
  { changesResults: true, options: { start: { type: "string", default: "a" } } },
  (_, { start }) => sdk.extract([sdk.findValue(start)], [sdk.findValue("b")]),
);

export const widen = pass({ changesResults: true }, (graph) => {
  graph.inputs[0].retype(ElementType.F64);
  graph.inputs[1].declare(ElementType.F64);
});

export const renameVariables = pass({ changesResults: true }, (graph) => {
  for (const old of graph.constants) {
    for (const [name, value] of Object.entries(old.variableOptions)) print(old.name, `${name}=${value}`);
    const name = `new_${old.name}`;
    old.replaceWith(old.isAuxiliary ? graph.addAuxiliary(name, old.tensor()) : graph.addParameter(name, old.tensor()));
  }
});

function isLarge({ nodes, inputs, outputs }, { least }) {
  print(nodes.length, "from", inputs[0].name, "to", outputs[0].name);
  return nodes.length >= least;
}

export const offload = sdk.partitioner(
  { domain: "com.example.npu", accept: isLarge, options: { least: { type: "int", default: 2 } } },
  (graph, { least }) => {
    if (least < 0) throw new RangeError("least is negative");
    return Array.from(graph.matches("Relu|Neg(_)"), (found) => found.root);
  },
);

// Takes each seed as the number of an edge.
export const ends = sampler({ kind: "table" }, (seeds) => {
  const [sources, targets] = sdk.edgeTypes()[0].endpoints(seeds);
  sdk.addRows(
    2,
    Array.from(sources, (source, at) => [source, targets[at]]),
  );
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
  const reached = frontier.neighborsAt(seeds.keys(), first);
  const stepped = sdk.edgeTypes()[0].step(seeds, Array(seeds.length).fill(1e-9), { outgoing: true });
  if (stepped.join() !== reached.join()) throw new Error("step and neighborsAt differ");
  sdk.addRows(
    1,
    Array.from(reached, (node) => [node]),
  );
});

export const withZero = sampler({ kind: "subgraph" }, (seeds) => {
  console.log(`seeds ${seeds.length}`);
  sdk.addNodes([0]);
});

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

function rule([x]) {
  assertThrows(RangeError, () => sdk.combine(x.shape[0], "+", -1));
  assert(sdk.domainVersion() === 1 && sdk.inputCount() === 1 && sdk.outputCount() === 2);
  return [
    { elementType: x.elementType, shape: x.shape.slice(0, -1) },
    { elementType: ElementType.I64, shape: [sdk.combine(x.shape[0], "*", 2)] },
  ];
}

export const pair = operator(
  { name: "com.acme.Pair", rule, elementType: ElementType.F32, optionalInputs: 1, outputs: 2 },
  ([{ data, shape }], { scale = 1 }) => {
    const row = (_, at) => scale * Math.max(...data.subarray(at * shape[1], (at + 1) * shape[1]));
    return [Array.from({ length: shape[0] }, row), Array(2 * shape[0]).keys()];
  },
);
