// The WIT interfaces, from which every other module imports them. They are wrapped, so that a call which the host
// refuses is reported with the plugin's own lines.

import * as answerImports from "tensorcell:plugin/answer@1.0.0";
import * as arraysImports from "tensorcell:plugin/arrays@1.0.0";
import * as editImports from "tensorcell:plugin/edit@1.0.0";
import * as filesImports from "tensorcell:plugin/files@1.0.0";
import * as graphImports from "tensorcell:plugin/graph@1.0.0";
import * as logImports from "tensorcell:plugin/log@1.0.0";
import * as measureImports from "tensorcell:plugin/measure@1.0.0";
import * as operandsImports from "tensorcell:plugin/operands@1.0.0";
import * as opsetsImports from "tensorcell:plugin/opsets@1.0.0";
import * as optionsImports from "tensorcell:plugin/options@1.0.0";
import * as refusals from "tensorcell:plugin/refusals@1.0.0";
import * as registryImports from "tensorcell:plugin/registry@1.0.0";
import * as reportImports from "tensorcell:plugin/report@1.0.0";
import * as samplerArraysImports from "tensorcell:plugin/sampler-arrays@1.0.0";
import * as signatureImports from "tensorcell:plugin/signature@1.0.0";
import * as structureImports from "tensorcell:plugin/structure@1.0.0";
import * as topologyImports from "tensorcell:plugin/topology@1.0.0";
import * as typesImports from "tensorcell:plugin/types@1.0.0";
import * as variablesImports from "tensorcell:plugin/variables@1.0.0";

import { frames } from "./stack.js";

/** A refused call returns a zero value. A record or a tuple may be one, whatever it looks like. */
const mayBeZero = (/** @type {any} */ result) =>
  !result || (typeof result === "object" && !(ArrayBuffer.isView(result) && result.byteLength));

function stopWithRefusal() {
  const own = frames(String(new Error().stack));
  refusals.stop(own.map(({ name, file, line }) => ({ function: name, file, line })));
}

/** @type {(imports: Record<string, any>) => Record<string, any>} */
function checked(imports) {
  const wrap = (/** @type {Function} */ call) => (/** @type {unknown[]} */ ...values) => {
    const result = call(...values);
    if (mayBeZero(result) && refusals.pending()) stopWithRefusal();
    return result;
  };
  return Object.fromEntries(Object.entries(imports).map(([name, call]) => [name, wrap(call)]));
}

export const answer = checked(answerImports);
export const arrays = checked(arraysImports);
export const edit = checked(editImports);
export const files = checked(filesImports);
export const graph = checked(graphImports);
export const log = checked(logImports);
export const measure = checked(measureImports);
export const operands = checked(operandsImports);
export const opsets = checked(opsetsImports);
export const options = checked(optionsImports);
export const registry = checked(registryImports);
export const report = checked(reportImports);
export const samplerArrays = checked(samplerArraysImports);
export const signature = checked(signatureImports);
export const structure = checked(structureImports);
export const topology = checked(topologyImports);
export const types = checked(typesImports);
export const variables = checked(variablesImports);
