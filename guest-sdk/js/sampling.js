// What a sampler reads, and how it answers. The graph stays in the host, and is read in bulk.
//
// In a `HostArray`, nodes and indices are int64, with -1 for none. An *edge index* counts the edges of a frontier's
// lists, read as if they were concatenated.

import { HostArray, liftOptional, lowerArray, lowerOptional } from "./arrays.js";
import { answer, samplerArrays, topology } from "./host.js";

/** No node, or no position. The host passes it through. */
export const NONE = 0xffffffff;

/** About how many numbers are exchanged with the host in one call. */
const PAGE = 8192;

/**
 * The bindings check each number of an array, and copy a typed one as it is, whatever its type.
 * @type {(numbers: Iterable<number>) => Uint32Array | number[]}
 */
const ids = (numbers) => (numbers instanceof Uint32Array ? numbers : [...numbers]);

/**
 * A row of entries, each a node with its list of neighbours.
 *
 * The lists leave out excluded edges, and edges later than the entry's seed. With a time column, oldest is first.
 */
export class Frontier {
  #which;
  #typedDegrees;
  /** @type {number[] | undefined} It is made on first use, since a sampler on arrays needs none. */
  #degrees;

  /**
   * @param {string} which
   * @param {Uint32Array} degrees
   */
  constructor(which, degrees) {
    this.#which = which;
    this.#typedDegrees = degrees;
  }

  /** The length of each entry's list. */
  get degrees() {
    return (this.#degrees ??= Array.from(this.#typedDegrees));
  }

  /** @returns {number[]} The node of each entry. */
  nodes() {
    return Array.from(topology.nodes(this.#which, 0, this.degrees.length));
  }

  /** @returns {Uint32Array} The index of the seed that each entry belongs to; none unless seeds are kept apart. */
  entrySeeds() {
    return topology.entrySeeds(this.#which, 0, this.#typedDegrees.length);
  }

  /** @returns {Generator<Uint32Array>} Each entry's list. */
  neighbors() {
    return this.#lists(topology.neighbors, new Uint32Array());
  }

  /**
   * Each entry's values in a granted edge column. The weight and time columns are granted.
   * @param {string} column
   * @returns {Generator<Float64Array>}
   */
  edgeValues(column) {
    return this.#lists((page) => topology.edgeValues(column, page), new Float64Array());
  }

  /**
   * Like `edgeValues` for a column of integers, such as times in nanoseconds, but exact.
   * @param {string} column
   * @returns {Generator<BigInt64Array>}
   */
  edgeIntegers(column) {
    return this.#lists((page) => topology.edgeIntegers(column, page), new BigInt64Array());
  }

  /**
   * The neighbour at each position, in the list of the entry beside it.
   * @param {Iterable<number>} entries
   * @param {Iterable<number>} positions
   * @returns {Uint32Array}
   */
  neighborsAt(entries, positions) {
    return topology.neighborsAt(this.#which, ids(entries), ids(positions));
  }

  /**
   * Where each fraction falls in the summed weights of the entry beside it; `NONE` if it has no weight. So
   * `Math.random()` draws a position in proportion to its weight.
   * @param {Iterable<number>} entries
   * @param {Iterable<number>} fractions
   * @returns {Uint32Array}
   */
  locate(entries, fractions) {
    return topology.locate(this.#which, ids(entries), new Float64Array(fractions));
  }

  /** The node of each entry. */
  nodeArray() {
    return new HostArray(samplerArrays.nodes(this.#which));
  }

  /** The index of the seed that each entry is read for, if seeds are kept apart. */
  entrySeedArray() {
    return liftOptional(samplerArrays.entrySeeds(this.#which));
  }

  /** The length of each entry's list. */
  degreeArray() {
    return new HostArray(samplerArrays.degrees(this.#which));
  }

  /**
   * The neighbours at these edge indices, or at all.
   * @param {HostArray} [edges]
   */
  neighborArray(edges) {
    return new HostArray(samplerArrays.neighbors(this.#which, lowerOptional(edges)));
  }

  /** Each edge's id, which is its number in the caller's order. */
  edgeIdArray() {
    return new HostArray(samplerArrays.edgeIds(this.#which));
  }

  /**
   * Each edge's value in a granted column, as int64 or float64.
   * @param {string} column
   */
  edgeValueArray(column) {
    return new HostArray(samplerArrays.edgeValues(this.#which, column));
  }

  /**
   * @param {(page: object) => any} read
   * @param {any} page
   */
  *#lists(read, page) {
    let start = 0;
    for (const [entry, degree] of this.degrees.entries()) {
      if (start + degree > page.length) {
        page = read({ frontier: this.#which, entry, position: 0, limit: Math.max(degree, PAGE) });
        start = 0;
      }
      yield page.subarray(start, (start += degree));
    }
  }
}

/** One edge type's part of one hop: a frontier to pick edges for. It is valid until the loop moves on. */
export class Hop extends Frontier {
  /** @param {{ index: number, edgeType: number, direction: string, fanout?: number, size: number }} hop */
  constructor(hop) {
    super("hop", topology.degrees("hop", 0, hop.size));
    /** 0 for the hop next to the seeds. */
    this.index = hop.index;
    /** An index into `edgeTypes()`. */
    this.edgeType = hop.edgeType;
    /** Whether a node's list has the edges that start at it, and not those that end at it. */
    this.outgoing = hop.direction === "outgoing";
    /** How many neighbours the caller wants for each entry; `Infinity` for all. It is never 0. */
    this.fanout = hop.fanout ?? Infinity;
  }

  /**
   * Answers the hop: `chooser` is called for each entry in turn, and returns positions in its list.
   * @param {(degree: number, entry: number) => ArrayLike<number> | Iterable<number>} chooser
   */
  pick(chooser) {
    const { degrees } = this;
    let [counts, positions, first, used] = [new Uint32Array(degrees.length), new Uint32Array(PAGE), 0, 0];
    for (let entry = 0; entry < degrees.length; entry++) {
      const given = /** @type {any} */ (chooser(degrees[entry], entry));
      const chosen = given.length === undefined ? [...given] : given;
      const count = (counts[entry] = chosen.length);
      if (used + count > positions.length) {
        answer.pick(counts.subarray(first, entry), positions.subarray(0, used));
        [positions, first, used] = [count > positions.length ? new Uint32Array(count) : positions, entry, 0];
      }
      for (let at = 0; at < count; at++) {
        const position = chosen[at];
        if (position >>> 0 !== position) throw new RangeError(`${position} is not a position in a list`);
        positions[used++] = position;
      }
    }
    answer.pick(counts.subarray(first), positions.subarray(0, used));
  }

  /**
   * Answers the hop at once, by edge indices or by a boolean for each edge.
   * @param {HostArray} edges
   * @param {Record<string, HostArray>} [columns] Each has a number for each picked edge, and becomes a column.
   */
  pickArray(edges, columns = {}) {
    samplerArrays.pick(lowerArray(edges), Object.keys(columns), Object.values(columns).map(lowerArray));
  }

  /**
   * Makes the next hop expand only these nodes. They must be among those that it would expand.
   * @param {Iterable<number> | HostArray} nodes
   * @param {{ nodeType?: number, seeds?: any }} [how] `seeds` are of the same kind. The type is by default that of the neighbours.
   */
  nextFrontier(nodes, { nodeType, seeds } = {}) {
    nodeType ??= edgeTypes()[this.edgeType][this.outgoing ? "target" : "source"];
    if (nodes instanceof HostArray) samplerArrays.nextFrontier(nodeType, nodes.handle, lowerOptional(seeds));
    else answer.nextFrontier(nodeType, ids(nodes), ids(seeds ?? []));
  }
}

export function* hops() {
  for (let hop; (hop = topology.nextHop());) yield new Hop(hop);
}

/**
 * Draws `count` distinct whole numbers below `bound`, or all if there are no more, by Floyd's algorithm.
 * @param {number} count
 * @param {number} bound
 * @returns {number[]}
 */
export function choose(count, bound) {
  const chosen = [];
  if (count >= bound) {
    for (let number = 0; number < bound; number++) chosen[number] = number;
    return chosen;
  }
  // Searching a short array is quicker than keeping a set.
  const taken = count > 64 ? new Set() : undefined;
  for (let last = bound - count, at = 0; last < bound; last++) {
    const drawn = (Math.random() * (last + 1)) >>> 0;
    /** @type {number} */
    const number = (taken ? taken.has(drawn) : chosen.indexOf(drawn) >= 0) ? last : drawn;
    taken?.add(number);
    chosen[at++] = number;
  }
  return chosen;
}

/**
 * A kind of edge. A plain graph has one, between nodes of type 0.
 *
 * `seeds` gives the index of the seed that each node is read for, and is needed only if the caller gave a time column
 * or keeps seeds apart.
 */
export class EdgeType {
  /**
   * @param {{ source: number, target: number, edges: bigint }} type
   * @param {number} index
   */
  constructor({ source, target, edges }, index) {
    this.index = index;
    this.source = source;
    this.target = target;
    this.edges = Number(edges);
  }

  /**
   * Opens a frontier of these nodes, in place of the one opened before.
   * @param {Iterable<number>} nodes
   * @param {{ outgoing?: boolean, seeds?: Iterable<number> }} [how]
   */
  look(nodes, { outgoing = false, seeds = [] } = {}) {
    return new Frontier("own", topology.look(this.index, outgoing ? "outgoing" : "incoming", ids(nodes), ids(seeds)));
  }

  /**
   * The neighbour of each node on which its fraction, at least 0 and below 1, falls: in its list, or in its summed
   * weights if the caller gave any. So `Math.random()` gives a step of a random walk. A dead end gives `NONE`.
   * @param {Iterable<number>} nodes
   * @param {Iterable<number>} fractions
   * @param {{outgoing?: boolean, seeds?: Iterable<number>}} [options]
   * @returns {Uint32Array}
   */
  step(nodes, fractions, { outgoing = false, seeds = [] } = {}) {
    const draws = BigUint64Array.from(fractions, (fraction) => {
      if (!(fraction >= 0 && fraction < 1)) throw new RangeError("a fraction is not from 0 to below 1");
      return BigInt(Math.floor(fraction * 2 ** 64));
    });
    return topology.step(this.index, outgoing ? "outgoing" : "incoming", ids(nodes), ids(seeds), draws);
  }

  /**
   * Whether an edge runs from each source to the target beside it.
   * @param {Iterable<number>} sources
   * @param {Iterable<number>} targets
   * @param {Iterable<number>} [seeds]
   * @returns {boolean[]}
   */
  hasEdges(sources, targets, seeds = []) {
    return topology.hasEdges(this.index, ids(sources), ids(targets), ids(seeds));
  }

  /**
   * The sources and the targets of the edges with these numbers. An excluded edge has `NONE` at both ends.
   * @param {Iterable<number>} edges
   * @returns {[Uint32Array, Uint32Array]}
   */
  endpoints(edges) {
    return topology.endpoints(this.index, BigUint64Array.from(edges, BigInt));
  }

  /**
   * Like `endpoints` for the sources alone, which is several times as fast.
   * @param {Iterable<number>} edges
   * @returns {Uint32Array}
   */
  sources(edges) {
    return topology.sources(this.index, BigUint64Array.from(edges, BigInt));
  }

  /** @returns {(number | undefined)[]} The caller's fanout for this type at each hop, with `undefined` for all. */
  fanouts() {
    return Array.from(topology.fanouts(this.index), (fanout) => (fanout === NONE ? undefined : fanout));
  }

  /**
   * Limits the subgraph's edges of this type to those at `counts[i]` of `positions` in the incoming lists of its next
   * nodes. An edge whose source is not in the subgraph is left out. Afterwards no node can be added.
   * @param {Iterable<number>} counts
   * @param {Iterable<number>} positions
   */
  induceAt(counts, positions) {
    answer.induceAt(this.index, ids(counts), ids(positions));
  }

  /**
   * The sources and the targets of the subgraph's edges of this type, as places among its nodes, in order of target.
   * Afterwards no node can be added, and `addColumn` adds to these edges.
   * @returns {[Uint32Array, Uint32Array]}
   */
  induce() {
    return answer.induce(this.index);
  }

  /**
   * Like `induce`.
   * @returns {[HostArray, HostArray]}
   */
  induceArrays() {
    const [sources, targets] = samplerArrays.induce(this.index);
    return [new HostArray(sources), new HostArray(targets)];
  }

  /**
   * Like `look`. The node -1 has an empty list.
   * @param {HostArray} nodes
   * @param {{ outgoing?: boolean, seeds?: HostArray }} [how]
   */
  lookArray(nodes, { outgoing = false, seeds } = {}) {
    samplerArrays.look(this.index, outgoing ? "outgoing" : "incoming", lowerArray(nodes), lowerOptional(seeds));
    const size = nodes.shape.reduce((product, size) => product * size, 1);
    return new Frontier("own", topology.degrees("own", 0, size));
  }

  /**
   * Like `hasEdges`.
   * @param {HostArray} sources
   * @param {HostArray} targets
   * @param {HostArray} [seeds]
   */
  hasEdgesArray(sources, targets, seeds) {
    const found = samplerArrays.hasEdges(this.index, lowerArray(sources), lowerArray(targets), lowerOptional(seeds));
    return new HostArray(found);
  }

  /**
   * Like `endpoints`. An excluded edge has -1 at both ends.
   * @param {HostArray} edges
   * @returns {[HostArray, HostArray]}
   */
  endpointArrays(edges) {
    const [sources, targets] = samplerArrays.endpoints(this.index, lowerArray(edges));
    return [new HostArray(sources), new HostArray(targets)];
  }
}

/** @returns {EdgeType[]} Those that the caller chose; by default all. */
export const edgeTypes = () => Array.from(topology.edgeTypes(), (type, index) => new EdgeType(type, index));

/** The seeds, as given. Groups are rows. */
export const seedArray = () => new HostArray(samplerArrays.seeds());

/** @returns {number} How many nodes each group of seeds has; 1 if they are single. A group counts as one seed. */
export const groupSize = () => topology.groupSize();

/** @returns {Float64Array} The time of each seed; none without a time column. */
export const seedTimes = () => topology.seedTimes();

/** @returns {BigInt64Array} Like `seedTimes` if the caller gave integers, but exact. */
export const seedIntegers = () => topology.seedIntegers();

/** The time of each seed, as int64 or float64, if there is a time column. */
export const seedTimeArray = () => liftOptional(samplerArrays.seedTimes());

/** The array of this name that the caller gave for this batch, if any. It is not copied. */
export const batchArray = (/** @type {string} */ name) => liftOptional(samplerArrays.batchArray(name));

/** @returns {string[]} The names that the caller listed in `columns`. */
export const grantedColumns = () => Array.from(topology.grantedColumns());

/**
 * For each value in turn, the nodes that have it in a granted column of integers, in ascending order.
 * @param {string} column
 * @param {Iterable<number | bigint> | HostArray} values An array gives an array.
 */
export const nodesWith = (column, values, nodeType = 0) =>
  values instanceof HostArray
    ? new HostArray(samplerArrays.nodesWith(column, nodeType, values.handle))
    : topology.nodesWith(column, nodeType, BigInt64Array.from([...values], BigInt));

/** @returns {Uint32Array} The seed that each of the batch's nodes belongs to; none unless seeds are kept apart. */
export const nodeSeeds = (nodeType = 0) => answer.nodeSeeds(nodeType);

/** Like `nodeSeeds`. */
export const nodeSeedArray = (nodeType = 0) => liftOptional(samplerArrays.nodeSeeds(nodeType));

/**
 * A granted column with a row for each node, such as the features. It is not copied.
 * @type {(column: string, nodeType?: number) => HostArray}
 */
export const nodeData = (column, nodeType = 0) => new HostArray(samplerArrays.nodeData(column, nodeType));

/** @returns {number} How many nodes a type has. */
export const nodeCount = (nodeType = 0) => topology.nodeCount(nodeType);

/** @returns {string | undefined} The edge column that the caller gave as weights. They are finite and not negative. */
export const weightColumn = () => topology.weightColumn();

/** @returns {string | undefined} The edge or node column that the caller gave as times. */
export const timeColumn = () => topology.timeColumn();

/**
 * The values of a granted node column; NaN for `NONE`.
 * @type {(column: string, nodes: Iterable<number>, nodeType?: number) => Float64Array}
 */
export const nodeValues = (column, nodes, nodeType = 0) => topology.nodeValues(column, nodeType, ids(nodes));

/**
 * Like `nodeValues` for a column of integers, but exact; -2^63 for `NONE`.
 * @type {(column: string, nodes: Iterable<number>, nodeType?: number) => BigInt64Array}
 */
export const nodeIntegers = (column, nodes, nodeType = 0) => topology.nodeIntegers(column, nodeType, ids(nodes));

/**
 * Whether a granted column holds integers, in every type of nodes or edges that has it.
 * @type {(column: string) => boolean}
 */
export const holdsIntegers = (column) => topology.holdsIntegers(column);

/**
 * Answers for a table sampler, with a row for each seed. The columns take `nodeTypes` in turn.
 * @param {number} width
 * @param {Iterable<Iterable<number>> | HostArray} rows An array is cut into rows of this width.
 */
export function addRows(width, rows, nodeTypes = [0]) {
  if (rows instanceof HostArray) {
    const { shape } = rows;
    if (shape.length > 1 && shape[1] !== width) throw new RangeError(`the rows have width ${shape[1]}, not ${width}`);
    samplerArrays.table(nodeTypes, (shape.length > 1 ? rows : rows.reshape([-1, width])).handle);
    return;
  }
  const nodes = [...rows].flatMap((row) => [...row]);
  answer.table(width, nodeTypes, nodes);
}

/**
 * Answers for a subgraph sampler. Returns all nodes of that type that the subgraph has now, seeds first.
 * @type {{
 *   (nodes: Iterable<number>, nodeType?: number, seeds?: Iterable<number>): Uint32Array;
 *   (nodes: HostArray, nodeType?: number, seeds?: HostArray): HostArray;
 * }}
 */
export const addNodes = (/** @type {any} */ nodes, nodeType = 0, /** @type {any} */ seeds = undefined) =>
  nodes instanceof HostArray
    ? new HostArray(samplerArrays.addNodes(nodeType, nodes.handle, lowerOptional(seeds)))
    : answer.addNodes(nodeType, ids(nodes), ids(seeds ?? []));

/**
 * Adds a value for each picked edge or node of the table; or, with `nodeType`, for each node of the subgraph.
 * @param {string} name
 * @param {Iterable<number> | HostArray} values
 * @param {number} [nodeType]
 */
export function addColumn(name, values, nodeType) {
  if (values instanceof HostArray) {
    if (nodeType === undefined) samplerArrays.column(name, values.handle);
    else samplerArrays.nodeColumn(name, nodeType, values.handle);
  } else if (nodeType === undefined) answer.column(name, new Float32Array(values));
  else answer.nodeColumn(name, nodeType, new Float32Array(values));
}
