// Write Tensorcell passes, samplers and operators in JavaScript.
//
// Export what `pass`, `sampler` or `operator` returns, and run `tensorcell build`. `console.log` reaches the log, and
// an exception fails the call. What this layer lacks can be imported as in `tensorcell:plugin/graph@1.0.0`.

export { pass, sampler } from "./declare.js";
export { readFile, writeFile } from "./files.js";
export { constant, Graph, importOpset, Match, Node, op, opset, opWithOutputs, Value } from "./graph.js";
export { modelRuns, valueRanges } from "./measure.js";
export { combine, operator } from "./operators.js";
export {
  addColumn,
  addNodes,
  addRows,
  choose,
  EdgeType,
  edgeTypes,
  Frontier,
  holdsIntegers,
  Hop,
  nodeCount,
  nodeIntegers,
  nodeValues,
  NONE,
  timeColumn,
  weightColumn,
} from "./sampling.js";
export { ElementType, float, Tensor } from "./tensor.js";
