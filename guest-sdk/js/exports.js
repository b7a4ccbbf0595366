// The component's exports. `tensorcell build` runs `load`, and snapshots the engine in that state.

import { Declared, kebab } from "./declare.js";
import { Graph, toGraph } from "./graph.js";
import { log, topology } from "./host.js";
import { nodeIds, toNode } from "./node.js";
import { Operator } from "./operators.js";
import { hops } from "./sampling.js";
import { frames } from "./stack.js";
import { toValue } from "./value.js";

/**
 * An exception becomes the call's error, and its stack goes to the log. So does a text that `work` returns.
 * @param {() => unknown} work
 */
async function report(work) {
  try {
    const refusal = await work();
    return typeof refusal === "string" ? { tag: "err", val: refusal } : undefined;
  } catch (error) {
    // The bindings throw errors of another realm, which are no `instanceof Error`.
    const stack = frames(String(Object(error).stack));
    const lines = stack.map(({ name, place, text }) => `    at ${name} (${place})\n        ${text}`);
    log.write([String(error), ...lines].join("\n"));
    return { tag: "err", val: String(error) + (stack.length ? ` (at ${stack[0].place})` : "") };
  }
}

/**
 * Like `report`, for an export that returns a value.
 * @param {() => Promise<unknown>} work
 */
async function reportValue(work) {
  let val;
  const failure = await report(async () => {
    val = await work();
  });
  return failure ?? { tag: "ok", val };
}

/**
 * @param {string} name
 * @param {Record<string, any>} module
 */
export function load(name, module) {
  const offers = Object.entries(module).filter(([, it]) => it instanceof Declared || it instanceof Operator);
  if (!offers.length) {
    throw new Error("plugin.js offers nothing; export what `pass`, `sampler`, `operator` or `partitioner` returns");
  }
  // A module lists its exports by name, and passes run in the order in which they were declared.
  offers.sort(([, a], [, b]) => (a.order ?? -1) - (b.order ?? -1));
  const { version = "0.1.0", description } = module;
  /** @type {Record<string, any>} */
  const manifest = { name, version, description, passes: [], samplers: [], operators: [], partitioners: [] };
  const byName = new Map();
  for (const [key, offer] of offers) {
    offer.entry.name ??= key === "default" ? name : kebab(key);
    manifest[offer.list].push(offer.entry);
    byName.set(offer.signature?.name ?? offer.entry.name, offer);
  }
  const json = JSON.stringify(manifest);
  return {
    manifest: { describe: () => json },
    passes: {
      run: (/** @type {string} */ name, /** @type {number} */ graph) =>
        report(async () => void (await byName.get(name).run((Graph.current = toGraph(graph))))),
    },
    samplers: {
      sample: (/** @type {string} */ name) =>
        report(async () => {
          const { entry, run } = byName.get(name);
          await run(entry.kind === "neighbors" ? hops() : Array.from(topology.seeds()));
        }),
    },
    operators: {
      infer: (/** @type {string} */ name) => report(() => byName.get(name).infer()),
      compute: (/** @type {string} */ name) => report(() => byName.get(name).compute()),
    },
    partitioners: {
      supported: (/** @type {string} */ name, /** @type {number} */ graph) =>
        reportValue(async () => nodeIds(await byName.get(name).run((Graph.current = toGraph(graph))))),
      /** @type {(name: string, nodes: Uint32Array, inputs: Uint32Array, outputs: Uint32Array) => unknown} */
      accept: (name, nodes, inputs, outputs) =>
        reportValue(async () => {
          const { accept, options } = byName.get(name);
          const group = {
            nodes: Array.from(nodes, toNode),
            inputs: Array.from(inputs, toValue),
            outputs: Array.from(outputs, toValue),
          };
          return Boolean(await accept(group, options()));
        }),
    },
  };
}
