// Reading a graph and answering for whole frontiers, with arrays. `Frontier` has the methods that read its lists.
//
// Nodes and indices are int64, with -1 for none. An *edge index* counts the edges of a frontier's lists, read as if
// they were concatenated. `seeds` is as in sampling.hpp.

#pragma once

namespace tc {

/// The seeds, as given. Groups are rows.
inline Array seed_array() { return Array(tc_seed_array()); }
/// The time of each seed, as int64 or float64. There is none without a time column.
inline Array seed_time_array() { return Array(tc_seed_time_array()); }
/// The array of this name that the caller gave for this batch, if any. It is not copied.
inline Array batch_array(Text name) { return Array(tc_batch_array(name.c_str)); }
/// A granted column with a row for each node, such as the features. It is not copied.
inline Array node_data(Text column, uint32_t node_type) { return Array(tc_node_data(column.c_str, node_type)); }

/// Like `look`. The node -1 has an empty list.
inline Frontier look_array(uint32_t edge_type, tc_direction direction, const Array &nodes, const Array &seeds = {}) {
    return {tc_look_array(edge_type, direction, nodes.raw(), seeds.raw())};
}

/// Like `nodes_with`.
inline Array nodes_with_array(Text column, uint32_t node_type, const Array &values) {
    return Array(tc_nodes_with_array(column.c_str, node_type, values.raw()));
}

/// Like `has_edges`.
inline Array has_edges_array(uint32_t edge_type, const Array &sources, const Array &targets, const Array &seeds = {}) {
    return Array(tc_has_edges_array(edge_type, sources.raw(), targets.raw(), seeds.raw()));
}

/// Like `endpoints`. An excluded edge has -1 at both ends.
inline std::pair<Array, Array> endpoint_arrays(uint32_t edge_type, const Array &edges) {
    tc_array sources, targets;
    tc_endpoint_arrays(edge_type, edges.raw(), &sources, &targets);
    return {Array(sources), Array(targets)};
}

/// A column of the batch, with a number for each picked edge. It is written `{"weight", values}`.
struct Column : tc_column {
    Column(Text name, const Array &values) : tc_column{name.c_str, values.raw()} {}
};

/// Picks all edges of the hop at once, by edge indices or by a boolean for each edge.
inline void pick_array(const Array &edges, List<Column> columns = {}) {
    tc_pick_array(edges.raw(), detail::c_list<tc_columns>(columns));
}

/// Like `next_frontier`.
inline void next_frontier_array(uint32_t node_type, const Array &nodes, const Array &seeds = {}) {
    tc_next_frontier_array(node_type, nodes.raw(), seeds.raw());
}

/// Like `add_rows`, with an array of two axes.
inline void add_row_array(List<uint32_t> node_types, const Array &nodes) {
    tc_add_row_array(detail::c_list<tc_u32s>(node_types), nodes.raw());
}

/// Like `add_column`.
inline void add_column_array(Text name, const Array &values) { tc_add_column_array(name.c_str, values.raw()); }

/// Like `add_subgraph_nodes`.
inline Array add_node_array(uint32_t node_type, const Array &nodes, const Array &seeds = {}) {
    return Array(tc_add_node_array(node_type, nodes.raw(), seeds.raw()));
}

/// Like `node_seeds`. There is none unless seeds are kept apart.
inline Array node_seed_array(uint32_t node_type) { return Array(tc_node_seed_array(node_type)); }

/// Like `induce`.
inline std::pair<Array, Array> induce_arrays(uint32_t edge_type) {
    tc_array sources, targets;
    tc_induce_arrays(edge_type, &sources, &targets);
    return {Array(sources), Array(targets)};
}

/// Like `add_node_column`.
inline void add_node_column_array(Text name, uint32_t node_type, const Array &values) {
    tc_add_node_column_array(name.c_str, node_type, values.raw());
}

} // namespace tc
