// Reading a graph and answering for whole frontiers, with arrays.
//
// Nodes and indices are int64, with -1 for none. An *edge index* counts the edges of a frontier's lists, read as if
// they were concatenated. `seeds` is as in sampling.h, and `TC_NO_ARRAY` where that may be `TC_NO_SEEDS`.

#pragma once

/// The seeds, as given. Groups are rows.
tc_array tc_seed_array(void);
/// The time of each seed, as int64 or float64; `TC_NO_ARRAY` without a time column.
tc_array tc_seed_time_array(void);
/// The array of this name that the caller gave for this batch, or `TC_NO_ARRAY`. It is not copied.
tc_array tc_batch_array(const char *name);
/// Like `tc_nodes_with`.
tc_array tc_nodes_with_array(const char *column, uint32_t node_type, tc_array values);
/// A granted column with a row for each node, such as the features. It is not copied.
tc_array tc_node_data(const char *column, uint32_t node_type);
/// Like `tc_has_edges`.
tc_array tc_has_edges_array(uint32_t edge_type, tc_array sources, tc_array targets, tc_array seeds);
/// Like `tc_endpoints`. An excluded edge has -1 at both ends.
void tc_endpoint_arrays(uint32_t edge_type, tc_array edges, tc_array *sources, tc_array *targets);

/// Like `tc_look`. The node -1 has an empty list.
tc_frontier tc_look_array(uint32_t edge_type, tc_direction direction, tc_array nodes, tc_array seeds);
/// The node of each entry.
tc_array tc_node_array(tc_frontier frontier);
/// The index of the seed that each entry is read for; `TC_NO_ARRAY` unless seeds are kept apart.
tc_array tc_entry_seed_array(tc_frontier frontier);
/// The length of each entry's list.
tc_array tc_degree_array(tc_frontier frontier);
/// The neighbours at these edge indices; with `TC_NO_ARRAY`, at all.
tc_array tc_neighbor_array(tc_frontier frontier, tc_array edges);
/// Each edge's id, which is its number in the caller's order.
tc_array tc_edge_id_array(tc_frontier frontier);
/// Each edge's value in a granted column, as int64 or float64.
tc_array tc_edge_value_array(tc_frontier frontier, const char *column);

/// A column of the batch, with a number for each picked edge.
typedef struct {
    const char *name;
    tc_array values;
} tc_column;
typedef TC_LIST(tc_column) tc_columns;
#define TC_COLUMNS(...) TC_LIST_OF(tc_columns, tc_column, __VA_ARGS__)
#define TC_NO_COLUMNS ((tc_columns){NULL, 0})

/// Picks all edges of the hop at once, by edge indices or by a boolean for each edge.
void tc_pick_array(tc_array edges, tc_columns columns);
/// Like `tc_next_frontier`.
void tc_next_frontier_array(uint32_t node_type, tc_array nodes, tc_array seeds);

/// Like `tc_add_rows`, with an array of two axes.
void tc_add_row_array(tc_u32s node_types, tc_array nodes);
/// Like `tc_add_column`.
void tc_add_column_array(const char *name, tc_array values);
/// Like `tc_add_subgraph_nodes`.
tc_array tc_add_node_array(uint32_t node_type, tc_array nodes, tc_array seeds);
/// Like `tc_node_seeds`; `TC_NO_ARRAY` unless seeds are kept apart.
tc_array tc_node_seed_array(uint32_t node_type);
/// Like `tc_induce`.
void tc_induce_arrays(uint32_t edge_type, tc_array *sources, tc_array *targets);
/// Like `tc_add_node_column`.
void tc_add_node_column_array(const char *name, uint32_t node_type, tc_array values);
