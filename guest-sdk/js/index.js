// Write Tensorcell passes, samplers, operators and partitioners in JavaScript.
//
// Export what `pass`, `sampler`, `operator` or `partitioner` returns, and run `tensorcell build`. `console.log` writes
// to the log, and an exception fails the call.

export { apply, applyMany, call, callMany, HostArray, listChoice, listSample, listTopK } from "./arrays.js";
export { constant, op, opWithOutputs } from "./build.js";
export { partitioner, pass, sampler } from "./declare.js";
export { loadArrays, loadModel, readFile, writeFile } from "./files.js";
export { Graph } from "./graph.js";
export { log, panic } from "./log.js";
export { modelRuns, valueRanges } from "./measure.js";
export { model } from "./model.js";
export { Node } from "./node.js";
export { combine, domainVersion, inputCount, operator, outputCount } from "./operators.js";
export {
  attributeDefault,
  functionBodies,
  importOpset,
  newestOpset,
  operatorVersions,
  opset,
  opsetViolations,
  removeOpset,
  setOpset,
} from "./opsets.js";
export { Parameter } from "./parameter.js";
export { Match, Pattern } from "./pattern.js";
export { operatorTraits } from "./registry.js";
export { discardEdits, reportRow, reportTotal } from "./report.js";
export {
  addColumn,
  addNodes,
  addRows,
  batchArray,
  choose,
  EdgeType,
  edgeTypes,
  Frontier,
  grantedColumns,
  groupSize,
  holdsIntegers,
  Hop,
  nodeCount,
  nodeData,
  nodeIntegers,
  nodeSeedArray,
  nodeSeeds,
  nodesWith,
  nodeValues,
  NONE,
  seedArray,
  seedIntegers,
  seedTimeArray,
  seedTimes,
  timeColumn,
  weightColumn,
} from "./sampling.js";
export { duplicateConstants, extract, findValue, freezeInputs, pruneFunctions } from "./structure.js";
export { ElementType, float, Tensor } from "./tensor.js";
export { Type } from "./types.js";
export { Value } from "./value.js";
