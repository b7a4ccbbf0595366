// Arrays in passes, an operator and samplers. `tests/plugins/arrays.rs` says what each does.

import * as tc from "tensorcell-sdk";

const { call, ElementType, HostArray } = tc;

function show(array) {
  const elements = array.astype(ElementType.I64).tensor().data;
  tc.log(`${array.elementType} [${array.shape.join(", ")}] [${elements.join(", ")}]`);
}

export const functions = tc.pass({}, () => {
  const x = HostArray.of([3, -1, 4, 1, -5, 4], ElementType.I16).reshape([2, -1]);
  const indices = HostArray.of([1, 0], ElementType.I64);
  show(x.take(indices, 1));
  show(x.take(indices, -2));
  show(call("subtract", [10, x.mul(-2)]));
  show(x.astype(ElementType.F32).mul(-2));
  show(x.reduce("max", { axes: [0], keepAxes: true }));
  show(x.reduce("sum"));
  show(call("where", [call("less", [x, 0]), -7, x]));
  tc.callMany("unique", [x], [0, 0, 1]).forEach(show);
  tc.applyMany("Split<axis=0, num_outputs=2>", [x], 2).forEach(show);
});

export const churn = tc.pass({}, () => {
  for (let turn = 0; turn < 64; turn++) call("random", [], [1 << 17]).release();
});

export const mismatch = tc.pass({}, () => show(call("arange", [], [0, 2, 1]).add(call("arange", [], [0, 3, 1]))));

export const quantize = tc.pass({ changesResults: true }, (graph) => {
  for (const value of [...graph.inputs, ...graph.constants]) {
    const weights = value.array();
    if (!weights) continue;
    const largest = call("abs", [weights]).reduce("max", { axes: [-1], keepAxes: true });
    const scale = largest.div(7);
    const levels = call("round", [weights.div(scale)]).astype(ElementType.I8);
    value.replaceWith(tc.constant(levels.mul(scale)));
  }
});

export const mix = tc.operator({ name: "test.Mix", arrays: true }, ([x]) => {
  const mean = x.reduce("mean", { axes: [-1], keepAxes: true });
  return tc.apply("Softmax<axis=0>", [x]).mul(2.5).sub(mean);
});

export const heaviest = tc.sampler({ weighted: true, frontier: "all" }, (hops) => {
  for (const hop of hops) {
    const weights = hop.edgeValueArray("w");
    const edges = tc.listTopK(hop.degreeArray(), hop.fanout, weights);
    hop.pickArray(edges, { twice: weights.take(edges).mul(2) });
    const reached = hop.neighborArray(edges);
    hop.nextFrontier(reached.take(call("less", [call("bitwise_and", [reached, 1]), 1])));
  }
});

export const positive = tc.sampler({ weighted: true }, (hops) => {
  for (const hop of hops) {
    const degrees = hop.degreeArray();
    const weights = call("maximum", [hop.edgeValueArray("w").sub(0.5), 0]);
    const edges = tc.listSample(degrees, hop.fanout, { weights });
    const owners = hop.entrySeedArray() ?? hop.nodeArray();
    hop.pickArray(edges, { owner: call("repeat", [owners, degrees]).take(edges) });
  }
});

export const step = tc.sampler({ kind: "table" }, () => {
  const [edges] = tc.edgeTypes();
  const seeds = tc.seedArray();
  const frontier = edges.lookArray(seeds);
  const reached = frontier.neighborArray(tc.listChoice(frontier.degreeArray()));
  tc.addRows(1, reached);
  tc.addColumn("mutual", edges.hasEdgesArray(seeds, reached));
});

export const sources = tc.sampler({ kind: "subgraph" }, () => {
  const [edges] = tc.edgeTypes();
  const [starts, targets] = edges.endpointArrays(call("arange", [], [0, edges.edges, 1]));
  const nodes = tc.addNodes(starts);
  const degrees = call("bincount", [targets], [tc.nodeCount()]);
  const sums = tc.nodeData("x").reduce("sum", { axes: [1] });
  tc.addColumn("score", degrees.add(sums).take(nodes), 0);
});

export const parts = tc.sampler({ kind: "subgraph", excludeLinks: true }, () => {
  let nodes = [];
  for (const [pair, time] of tc.seedIntegers().entries()) {
    const members = tc.nodesWith(tc.grantedColumns()[0], [time]);
    nodes = tc.addNodes(members, 0, Array(members.length).fill(pair));
  }
  const [times, pairs, [sources]] = [tc.seedTimes(), tc.nodeSeeds(), tc.edgeTypes()[0].induce()];
  const value = (source) => times[pairs[source]] + nodes[source] * tc.groupSize();
  tc.addColumn("value", Array.from(sources, value));
  tc.addColumn("score", tc.batchArray("scores").add(tc.seedTimeArray()).take(tc.nodeSeedArray()), 0);
});
