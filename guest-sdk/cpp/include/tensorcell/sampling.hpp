// Reading a graph and answering, for samplers.
//
// A parameter `seeds` gives, for each node beside it, the index of the seed that it is read for. It may be left out
// unless the caller gave a time column or keeps seeds apart.

#pragma once

namespace tc {

/// A seeded generator. It also serves `std::shuffle`, `std::sample` and the distributions of <random>.
struct Rng : tc_rng {
    using result_type = uint64_t;
    static constexpr uint64_t min() { return 0; }
    static constexpr uint64_t max() { return UINT64_MAX; }
    uint64_t operator()() { return tc_bits(this); }

    /// A number below `bound`, each exactly as likely. It is 0 if `bound` is.
    uint32_t below(uint32_t bound) { return tc_below(this, bound); }
    /// A uniform number, at least 0 and below 1.
    double fraction() { return tc_fraction(this); }
    /// Fills `chosen` with distinct numbers below `bound`, so that every subset is as likely, though not every order.
    void choose(uint32_t bound, std::span<uint32_t> chosen) { tc_choose(this, bound, chosen.size(), chosen.data()); }
};

using U32s = std::span<const uint32_t>;

/// One node of a frontier, with its `index` there and the `degree` that is the length of its list.
struct Entry : tc_entry {
    /// Its neighbours, until the next call. This reads ahead, so going through entries in order is quick.
    U32s neighbors() const { return {tc_neighbors(*this), degree}; }
    /// Its values in a granted edge column, such as the weights, until the next call for that column.
    std::span<const double> edge_values(const char *column) const { return {tc_edge_values(*this, column), degree}; }
    /// The same for a column of integers, such as times in nanoseconds, but exact.
    std::span<const int64_t> edge_integers(const char *column) const {
        return {tc_edge_integers(*this, column), degree};
    }

    /// Picks `count` edges, and returns where to write their positions in the list, before the next call. A hop's
    /// entries must come in order. One may be left out, or get several calls.
    std::span<uint32_t> pick(uint32_t count) const { return {tc_pick(*this, count), count}; }
    /// Picks the edge at one position.
    void pick_one(uint32_t position) const { tc_pick_one(*this, position); }
};

/// A range of entries. Their lists leave out excluded edges, and edges later than the entry's seed.
struct Frontier {
    tc_frontier raw;

    uint32_t size() const { return raw.size; }
    auto begin() const { return detail::Stream<Entry, tc_entry, tc_next_entry>{tc_entries(raw)}.begin(); }
    std::default_sentinel_t end() const { return {}; }
    /// The node of each entry.
    U32s nodes() const { return detail::view<uint32_t>(tc_frontier_nodes(raw)); }
    /// The index of the seed that each entry belongs to. There are none unless seeds are kept apart.
    U32s entry_seeds() const { return detail::view<uint32_t>(tc_entry_seeds(raw)); }

    /// The neighbour at each position, in the list of the entry beside it.
    U32s neighbors_at(List<uint32_t> entries, List<uint32_t> positions) const {
        using detail::c_list;
        return detail::view<uint32_t>(tc_neighbors_at(raw, c_list<tc_u32s>(entries), c_list<tc_u32s>(positions)));
    }

    /// Where each fraction falls in the summed weights of the entry beside it; `TC_NONE` in a list with no weight.
    U32s locate(List<uint32_t> entries, List<double> fractions) const {
        using detail::c_list;
        return detail::view<uint32_t>(tc_locate(raw, c_list<tc_u32s>(entries), c_list<tc_doubles>(fractions)));
    }

    // The whole frontier as arrays: see sampler_arrays.hpp.

    Array node_array() const { return Array(tc_node_array(raw)); }
    /// The index of the seed that each entry is read for. There is none unless seeds are kept apart.
    Array entry_seed_array() const { return Array(tc_entry_seed_array(raw)); }
    /// The length of each entry's list.
    Array degree_array() const { return Array(tc_degree_array(raw)); }
    /// The neighbours at these edge indices, or at all.
    Array neighbor_array(const Array &edges = {}) const { return Array(tc_neighbor_array(raw, edges.raw())); }
    /// Each edge's id, which is its number in the caller's order.
    Array edge_id_array() const { return Array(tc_edge_id_array(raw)); }
    /// Each edge's value in a granted column, as int64 or float64.
    Array edge_value_array(Text column) const { return Array(tc_edge_value_array(raw, column.c_str)); }
};

/// One edge type's part of one hop.
struct Hop {
    /// 0 for the hop next to the seeds.
    uint32_t index;
    uint32_t edge_type;
    tc_direction direction;
    /// How many neighbours the caller wants for each entry, or `TC_ALL`. It is never 0.
    uint32_t fanout;
    Frontier frontier;

    Hop(tc_hop hop)
        : index(hop.index), edge_type(hop.edge_type), direction(hop.direction), fanout(hop.fanout),
          frontier{hop.frontier} {}
};

/// The hops of the batch, from the seeds outward.
inline auto hops() { return detail::Stream<Hop, tc_hop, tc_next_hop>{}; }

inline std::span<const tc_edge_type> edge_types() { return detail::view<tc_edge_type>(tc_all_edge_types()); }
inline uint32_t node_count(uint32_t node_type) { return tc_node_count(node_type); }
/// The seeds, as given; groups follow each other. For a table or a subgraph they are sources of the first edge type.
inline U32s seeds() { return detail::view<uint32_t>(tc_seeds()); }
/// How many nodes each group of seeds has; 1 if they are single. A group counts as one seed.
inline uint32_t group_size() { return tc_group_size(); }
/// The time of each seed. There are none without a time column.
inline std::span<const double> seed_times() { return detail::view<double>(tc_seed_times()); }
/// Like `seed_times` if the caller gave integers, but exact.
inline std::span<const int64_t> seed_integers() { return detail::view<int64_t>(tc_seed_integers()); }
/// The names that the caller listed in `columns`.
inline std::span<const char *const> granted_columns() {
    tc_strings names = tc_granted_columns();
    return {names.items, names.count};
}
/// The name of the edge column that the caller gave as weights, or null.
inline const char *weight_column() { return tc_weight_column(); }
/// The name of the column that the caller gave as times, or null. With one, lists run from oldest to latest.
inline const char *time_column() { return tc_time_column(); }

/// The values of a granted node column; NaN for `TC_NONE`.
inline std::span<const double> node_values(Text column, uint32_t node_type, List<uint32_t> nodes) {
    return detail::view<double>(tc_node_values(column.c_str, node_type, detail::c_list<tc_u32s>(nodes)));
}

/// Like `node_values` for a column of integers, but exact; `INT64_MIN` for `TC_NONE`.
inline std::span<const int64_t> node_integers(Text column, uint32_t node_type, List<uint32_t> nodes) {
    return detail::view<int64_t>(tc_node_integers(column.c_str, node_type, detail::c_list<tc_u32s>(nodes)));
}

/// For each value in turn, the nodes that have it in a granted column of integers, in ascending order.
inline U32s nodes_with(Text column, uint32_t node_type, List<int64_t> values) {
    return detail::view<uint32_t>(tc_nodes_with(column.c_str, node_type, detail::c_list<tc_ints>(values)));
}

/// Whether a granted column holds integers, in every type of nodes or edges that has it.
inline bool holds_integers(Text column) { return tc_holds_integers(column.c_str); }

/// Opens a frontier of these nodes, in place of the one that it opened before, and gives the length of each list.
inline std::pair<Frontier, U32s> look(uint32_t edge_type, tc_direction direction, List<uint32_t> nodes,
                                      List<uint32_t> seeds = {}) {
    using detail::c_list;
    tc_u32s degrees;
    Frontier frontier{tc_look(edge_type, direction, c_list<tc_u32s>(nodes), c_list<tc_u32s>(seeds), &degrees)};
    return {frontier, detail::view<uint32_t>(degrees)};
}

/// A random neighbour of each node, uniformly or by the caller's weights, given 64 random bits for each. A dead end
/// gives `TC_NONE`.
inline U32s step(uint32_t edge_type, tc_direction direction, List<uint32_t> nodes, List<uint32_t> seeds,
                 List<uint64_t> draws) {
    using detail::c_list;
    return detail::view<uint32_t>(
        tc_step(edge_type, direction, c_list<tc_u32s>(nodes), c_list<tc_u32s>(seeds), c_list<tc_u64s>(draws)));
}

/// Whether an edge runs from each source to the target beside it.
inline std::span<const bool> has_edges(uint32_t edge_type, List<uint32_t> sources, List<uint32_t> targets,
                                       List<uint32_t> seeds = {}) {
    using detail::c_list;
    return detail::view<bool>(
        tc_has_edges(edge_type, c_list<tc_u32s>(sources), c_list<tc_u32s>(targets), c_list<tc_u32s>(seeds)));
}

/// The sources and the targets of the edges with these numbers. An excluded edge has `TC_NONE` at both ends.
inline std::pair<U32s, U32s> endpoints(uint32_t edge_type, List<uint64_t> edges) {
    tc_u32s sources, targets;
    tc_endpoints(edge_type, detail::c_list<tc_u64s>(edges), &sources, &targets);
    return {detail::view<uint32_t>(sources), detail::view<uint32_t>(targets)};
}

/// Like `endpoints` for the sources alone, which is several times as fast.
inline U32s edge_sources(uint32_t edge_type, List<uint64_t> edges) {
    return detail::view<uint32_t>(tc_edge_sources(edge_type, detail::c_list<tc_u64s>(edges)));
}

/// The caller's fanout for an edge type at each hop, with `TC_NONE` for all.
inline U32s fanouts(uint32_t edge_type) { return detail::view<uint32_t>(tc_fanouts(edge_type)); }

/// Makes the next hop expand only these nodes of that type. They must be among those that it would expand.
inline void next_frontier(uint32_t node_type, List<uint32_t> nodes, List<uint32_t> seeds = {}) {
    tc_next_frontier(node_type, detail::c_list<tc_u32s>(nodes), detail::c_list<tc_u32s>(seeds));
}

/// Adds whole rows to the table, which must end up with one for each seed. Column `c` holds nodes of type
/// `node_types[c % size]`. Call it even if there are no seeds, to give the width.
inline void add_rows(uint32_t width, List<uint32_t> node_types, List<uint32_t> nodes) {
    tc_add_rows(width, detail::c_list<tc_u32s>(node_types), detail::c_list<tc_u32s>(nodes));
}

/// Adds to a named column, which must end up with a value for each picked or induced edge, or each node of the table.
inline void add_column(Text name, List<float> values) { tc_add_column(name.c_str, detail::c_list<tc_floats>(values)); }

/// Adds nodes to the subgraph. Returns all nodes of that type that it has now, each once, seeds first.
inline U32s add_subgraph_nodes(uint32_t node_type, List<uint32_t> nodes, List<uint32_t> seeds = {}) {
    using detail::c_list;
    return detail::view<uint32_t>(tc_add_subgraph_nodes(node_type, c_list<tc_u32s>(nodes), c_list<tc_u32s>(seeds)));
}

/// The seed that each of the batch's nodes of a type belongs to. There are none unless seeds are kept apart.
inline U32s node_seeds(uint32_t node_type) { return detail::view<uint32_t>(tc_node_seeds(node_type)); }

/// The sources and the targets of the subgraph's edges of a type, as places among its nodes, in order of target.
/// Afterwards no node can be added, and `add_column` adds to these edges.
inline std::pair<U32s, U32s> induce(uint32_t edge_type) {
    tc_u32s sources, targets;
    tc_induce(edge_type, &sources, &targets);
    return {detail::view<uint32_t>(sources), detail::view<uint32_t>(targets)};
}

/// Limits the subgraph's edges of a type to those at `counts[i]` of `positions` in the incoming lists of its next
/// nodes. An edge whose source is not in the subgraph is left out. Afterwards no node can be added.
inline void induce_at(uint32_t edge_type, List<uint32_t> counts, List<uint32_t> positions) {
    tc_induce_at(edge_type, detail::c_list<tc_u32s>(counts), detail::c_list<tc_u32s>(positions));
}

/// Adds to a named column, which must end up with a value for each of the subgraph's nodes of that type.
inline void add_node_column(Text name, uint32_t node_type, List<float> values) {
    tc_add_node_column(name.c_str, node_type, detail::c_list<tc_floats>(values));
}

} // namespace tc
