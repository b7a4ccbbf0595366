// Edits a model's interface and structure. The plugins in ../c and ../cpp offer the same.

import {
  attributeDefault,
  constant,
  discardEdits,
  ElementType,
  findValue,
  float,
  functionBodies,
  Graph,
  loadArrays,
  loadModel,
  model,
  newestOpset,
  op,
  operator,
  operatorVersions,
  opsetViolations,
  Parameter,
  pass,
  reportRow,
  reportTotal,
  setOpset,
  Tensor,
} from "tensorcell-sdk";

const { BOOL, F32, I64, U8 } = ElementType;
const changesResults = true;
const text = (fallback) => ({ type: "string", default: fallback });

export const wrap = pass({ changesResults }, (graph) => {
  const [old, b] = graph.inputs;
  const [y] = graph.outputs;
  const bytes = graph.replaceInput(old, U8, ["B", 3]);
  old.replaceWith(op("Cast", [bytes], { to: F32 }).div(255));
  const scale = graph.addInput("scale", F32, [1]);
  const shift = graph.addInput("shift", b.type);
  graph.inputs = [scale, b, bytes, shift];
  y.insertAfter(y.mul(scale).add(shift));

  const [logits] = graph.outputs;
  const scores = op("Softmax", [logits]);
  graph.outputs = { scores, again: scores, bias: b };
  graph.addOutput(scores.neg(), "negated");
  graph.addOutput(logits);
});

export const annotate = pass({ changesResults }, (graph) => {
  const t = findValue("t");
  const node = t.producer;
  for (const entry of Object.entries(model.metadata)) console.log(entry.join("="));
  console.log([model, graph, node, findValue("x")].map((it) => it.description).join("|"));
  if ("absent" in model.metadata) throw new Error("it has a key that was never set");
  model.metadata.copied = model.metadata.author;
  model.metadata.author = "Zoë";
  delete model.metadata.draft;
  t.name = "hidden";
  node.name = "first";
  model.description = "new model";
  graph.description = "new graph";
  node.description = "new node";
  findValue("y").description = "new value";
});

// Multiplies by `x` in the first round, and adds it in the others.
export const repeat = pass({ changesResults }, (graph) => {
  if (!graph.isMain) return;
  const [x, y] = ["x", "y"].map(findValue);
  const rounds = graph.addInput("rounds", I64, []);
  const body = Graph.new((body) => {
    const round = body.addInput("round", I64, []);
    const more = body.addInput("", BOOL, []);
    const state = body.addInput("state", y.type);
    const then_branch = Graph.new((branch) => (branch.outputs = [state.add(x)]));
    const else_branch = Graph.new((branch) => branch.addOutput(state.mul(x)));
    body.outputs = [more, op("If", [op("Cast", [round], { to: BOOL })], { then_branch, else_branch })];
  });
  const last = op("Loop", [rounds, undefined, y], { body });
  graph.outputs = { last };
  last.declare(F32, y.shape);
});

export const outline = pass({ changesResults }, (graph) => {
  Graph.function("com.acme.Block", { slope: 0.25 }, (body) => {
    const y = op("LeakyRelu", [body.addInput("x")], { alpha: new Parameter("slope", "float") });
    body.outputs = [op("Transpose", [y.mul(2)], { perm: new Parameter("order", "ints") })];
  });
  const once = op("com.acme.Block", [findValue("x")], { order: [1, 0] });
  graph.setOutput(0, op("com.acme.Block", [once], { order: [1, 0], slope: float(3) }));
});

export const rewriteBodies = pass({ changesResults, visitsFunctions: true }, (graph) => {
  console.log(graph.functionName ?? "no function");
  for (const node of graph) {
    for (const [key, { name, type }] of Object.entries(node.references)) console.log(`${key} is ${name}, a ${type}`);
    if (node.operator === "Elu") node.output.replaceWith(op("LeakyRelu", node.inputs, node.references));
  }
});

const options = { path: text("other.onnx"), second: text("b") };

export const surround = pass({ changesResults, options }, (graph, { path, second }) => {
  const other = loadModel(path);
  const [a] = other.copy(["x", "y"].map(findValue));
  graph.setOutput(0, other.copy({ [second]: findValue("x"), a })[0]);
});

export const merge = pass({ changesResults, options: { path: text("changes.npz") } }, (graph, { path }) => {
  const changes = loadArrays(path);
  for (const weight of graph.constants) {
    if (weight.name in changes) weight.replaceWith(constant(weight.array().add(changes[weight.name])));
  }
});

// The engine would abort on these calls.
function assertOutOfRange(call) {
  try {
    call();
  } catch (error) {
    if (error instanceof RangeError) return;
  }
  throw new Error("it threw no RangeError");
}

export const count = pass({ changesResults }, (graph) => {
  for (const node of graph) {
    const { operator: op, inputs, output } = node;
    reportRow("nodes", { op, change: -inputs.length, alpha: node.attribute("alpha"), last: output.isOutput });
    reportTotal("large", 5_000_000_000);
    reportTotal("half", float(0.5));
    reportTotal("op", op);
  }
  reportRow("none");
  assertOutOfRange(() => reportTotal("large", -2));
  assertOutOfRange(() => reportTotal("half", -0.5));
  assertOutOfRange(() => findValue("t").producer.setAttribute("alpha", -0.5));
  graph.setOutput(0, op("Abs", [findValue("x")]));
  discardEdits();
});

const squeeze = (x, axes) => op("Squeeze", [x, constant(Tensor.of(axes, I64))]);

export const upgrade = pass({ changesResults, visitsFunctions: true }, (graph) => {
  if (!graph.isMain) return;
  console.log(`${newestOpset()} ${newestOpset("unknown") === undefined ? "only" : "and more"}`);
  console.log(`${operatorVersions("Squeeze").join(";")};`);
  console.log([12, 13].map((version) => attributeDefault("Softmax", version, "axis")).join(" then "));
  if (attributeDefault("Squeeze", 12, "axes") !== undefined) throw new Error("axes has a default");
  for (const body of functionBodies()) console.log(body.functionName);
  setOpset("", 13);
  for (const [node, reason] of opsetViolations()) {
    console.log(reason);
    node.output.replaceWith(squeeze(node.inputs[0], node.attribute("axes")));
  }
});

export const flatten = pass({ changesResults, opset: 13 }, (graph) => {
  graph.addOutput(squeeze(findValue("x"), [0]), "flat");
});

const kernel = ([x], { factor = 1 }) => [x.mul(float(factor)), x.mul(float(-1))];
const signature = { outputs: 2, arrays: true };

export const spread = operator(
  { name: "com.acme.Spread", ...signature, fallback: ([x], { factor = 1 }) => [x.mul(factor), x.neg()] },
  kernel,
);

// This form of Unsqueeze and Squeeze ends at opset 12.
const fallback = (inputs) => op("Squeeze", [op("Unsqueeze", inputs, { axes: [0] })], { axes: [0] });

export const partial = operator({ name: "com.acme.Partial", ...signature, fallback, fallbackOpset: 11 }, kernel);
