// Declaring passes, samplers and partitioners. The manifest is made from what the plugin's module exports.

import { options as wit } from "./host.js";

/** @import { Graph } from "./graph.js" */
/** @import { Node } from "./node.js" */
/** @import { Hop } from "./sampling.js" */
/** @import { Value } from "./value.js" */

/**
 * @typedef {object} Option
 * @property {"bool" | "int" | "float" | "string"} type
 * @property {boolean | number | string} [default] Without one, the user must give the option.
 * @property {string} [help]
 */

/**
 * @typedef {object} About
 * @property {string} [name] By default that of the export, with `fuseMul` as `fuse-mul`.
 * @property {string} [description] One line.
 * @property {Record<string, Option>} [options]
 */

/** @type {Record<string, (name: string) => unknown>} */
const GETTERS = {
  bool: (name) => wit.getBool(name),
  // The bindings return a bare `s64` as if it were unsigned.
  int: (name) => Number(BigInt.asIntN(64, wit.getInt(name))),
  float: (name) => wit.getFloat(name),
  string: (name) => wit.getString(name),
};

/** @param {string} name */
export const kebab = (name) => name.replace(/(?<=[a-z0-9])(?=[A-Z])|_/g, "-").toLowerCase();

/**
 * A misspelt setting would otherwise go unnoticed.
 * @type {(about: object, known: string[], run: unknown) => void}
 */
export function check(about, known, run) {
  if (typeof run !== "function") throw new TypeError("give an object of settings, and then a function");
  const unknown = Object.keys(about).find((key) => !known.includes(key));
  if (unknown) throw new TypeError(`there is no setting \`${unknown}\`; there are ${known.join(", ")}`);
}

/** A function with its entry in one of the manifest's lists. */
export class Declared {
  static count = 0;
  order = Declared.count++;

  /**
   * @param {"passes" | "samplers" | "partitioners"} list
   * @param {About} about
   * @param {string[]} traits
   * @param {Function} run
   */
  constructor(list, about, traits, run) {
    check(about, ["name", "description", "options", ...traits], run);
    const options = Object.entries(about.options ?? {}).map(([name, option]) => {
      if (!(option?.type in GETTERS))
        throw new TypeError(`option \`${name}\` needs a type: bool, int, float or string`);
      return { name, ...option };
    });
    this.list = list;
    /** @type {Record<string, any>} */
    this.entry = { ...Object.fromEntries(Object.entries(about).map(([key, it]) => [kebab(key), it])), options };
    /** The values of its options in the running call. */
    this.options = () => Object.fromEntries(options.map(({ name, type }) => [name, GETTERS[type](name)]));
    /** @param {unknown} input */
    this.run = (input) => run(input, this.options());
  }
}

/**
 * @typedef {object} PassSettings
 * @property {string[]} [operators] The pass is skipped when none of these occurs.
 * @property {boolean} [changesResults] Whether the model may compute something else afterwards. The pass then runs only
 *   when it is named.
 * @property {number} [tolerance] The share of a tensor's largest element by which it may move results. The pass is
 *   checked to that tolerance, and runs only when it is named.
 * @property {boolean} [visitsFunctions] Whether it is called for the bodies of functions too.
 * @property {number} [opset] The one that the pass is written for. The host converts the model to it first.
 */

/**
 * A pass, which is called for the main graph and then for each nested one.
 * @param {About & PassSettings} about
 * @param {(graph: Graph, options: Record<string, any>) => unknown} run
 */
export const pass = (about, run) =>
  new Declared("passes", about, ["operators", "changesResults", "tolerance", "visitsFunctions", "opset"], run);

/**
 * @typedef {object} Traits
 * @property {boolean} [weighted] Whether it may be given weights.
 * @property {"new" | "all"} [frontier] The default for the caller's argument.
 * @property {boolean} [induced] The default for the caller's argument.
 * @property {boolean} [wholeGraph] Whether it must see every edge, and so takes neither excluded edges nor a time.
 * @property {boolean} [disjoint] Whether each seed always gets a subgraph of its own.
 * @property {boolean} [excludeLinks] Whether the edges between a group's seeds are hidden from it, by default.
 * @property {boolean} [takesFanout] Whether a table or a subgraph sampler needs a fanout, which `EdgeType.fanouts` gives.
 * @property {boolean} [anySeedType] Whether the seeds of a table or a subgraph may be at either end of any edge type.
 */

/**
 * A sampler of one batch. `Math.random` is seeded per batch.
 *
 * A "table" or "subgraph" sampler gets the seeds in place of the hops, and answers with `addRows` or `addNodes`.
 * @template {"neighbors" | "table" | "subgraph"} [Kind="neighbors"]
 * @param {About & Traits & { kind?: Kind }} about
 * @param {(input: Kind extends "neighbors" ? Iterable<Hop> : number[], options: Record<string, any>) => unknown} run
 */
export function sampler(about, run) {
  const settings = { kind: "neighbors", ...about };
  const flags = ["weighted", "induced", "wholeGraph", "disjoint", "excludeLinks", "takesFanout", "anySeedType"];
  return new Declared("samplers", settings, ["kind", "frontier", ...flags], run);
}

/**
 * Nodes that the host offers to turn into one call of a function.
 * @typedef {object} Group
 * @property {Node[]} nodes In topological order.
 * @property {Value[]} inputs What the nodes read from outside the group, constants included.
 * @property {Value[]} outputs What the rest of the model reads from them.
 */

/**
 * A partitioner, whose function returns the nodes of a graph that a backend supports.
 *
 * The host groups those nodes, and turns each group into a call of a function in `domain`, by default
 * `partition.NAME`. `accept` can return false for a group that should stay as it is.
 * @param {About & { domain?: string, accept?: (group: Group, options: Record<string, any>) => boolean }} about
 * @param {(graph: Graph, options: Record<string, any>) => Iterable<Node>} supported
 */
export function partitioner(about, supported) {
  const declared = new Declared("partitioners", about, ["domain", "accept"], supported);
  const { accept = () => true, ...entry } = declared.entry;
  if (typeof accept !== "function") throw new TypeError("`accept` must be a function");
  return Object.assign(declared, { entry, accept });
}
