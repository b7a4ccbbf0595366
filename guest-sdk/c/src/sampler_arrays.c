// Reading a graph and answering for whole frontiers, with arrays.

#include "internal.h"

tc_array tc_seed_array(void) { return (tc_array){wit_sampler_arrays_seeds()}; }
tc_array tc_seed_time_array(void) { return (tc_array){wit_sampler_arrays_seed_times()}; }
tc_array tc_batch_array(const char *name) { return (tc_array){wit_sampler_arrays_batch_array(TEXT(name))}; }

tc_array tc_nodes_with_array(const char *column, uint32_t node_type, tc_array values) {
    return (tc_array){wit_sampler_arrays_nodes_with(TEXT(column), node_type, values.handle)};
}

tc_array tc_node_data(const char *column, uint32_t node_type) {
    return (tc_array){wit_sampler_arrays_node_data(TEXT(column), node_type)};
}

tc_array tc_has_edges_array(uint32_t edge_type, tc_array sources, tc_array targets, tc_array seeds) {
    return (tc_array){wit_sampler_arrays_has_edges(edge_type, sources.handle, targets.handle, seeds.handle)};
}

void tc_endpoint_arrays(uint32_t edge_type, tc_array edges, tc_array *sources, tc_array *targets) {
    wit_sampler_arrays_tuple2_array_array_t got;
    wit_sampler_arrays_endpoints(edge_type, edges.handle, &got);
    sources->handle = got.f0;
    targets->handle = got.f1;
}

tc_frontier tc_look_array(uint32_t edge_type, tc_direction direction, tc_array nodes, tc_array seeds) {
    wit_sampler_arrays_look(edge_type, (uint8_t)direction, nodes.handle, seeds.handle);
    return tc_open_frontier(WIT_TOPOLOGY_FRONTIER_OWN, (uint32_t)tc_array_size(nodes));
}

tc_array tc_node_array(tc_frontier frontier) { return (tc_array){wit_sampler_arrays_nodes(frontier.which)}; }
tc_array tc_degree_array(tc_frontier frontier) { return (tc_array){wit_sampler_arrays_degrees(frontier.which)}; }
tc_array tc_edge_id_array(tc_frontier frontier) { return (tc_array){wit_sampler_arrays_edge_ids(frontier.which)}; }

tc_array tc_entry_seed_array(tc_frontier frontier) {
    return (tc_array){wit_sampler_arrays_entry_seeds(frontier.which)};
}

tc_array tc_neighbor_array(tc_frontier frontier, tc_array edges) {
    return (tc_array){wit_sampler_arrays_neighbors(frontier.which, edges.handle)};
}

tc_array tc_edge_value_array(tc_frontier frontier, const char *column) {
    return (tc_array){wit_sampler_arrays_edge_values(frontier.which, TEXT(column))};
}

void tc_pick_array(tc_array edges, tc_columns columns) {
    tc_send_picks();
    tc_mark mark = tc_set_mark();
    wit_list_string_t names = {TC_NEW(wit_string_t, columns.count), columns.count};
    wit_sampler_arrays_list_array_t values = {TC_NEW(uint64_t, columns.count), columns.count};
    for (size_t i = 0; i < columns.count; i++) {
        names.ptr[i] = *TEXT(columns.items[i].name);
        values.ptr[i] = columns.items[i].values.handle;
    }
    wit_sampler_arrays_pick(edges.handle, &names, &values);
    tc_release(mark);
}

void tc_next_frontier_array(uint32_t node_type, tc_array nodes, tc_array seeds) {
    tc_send_picks();
    wit_sampler_arrays_next_frontier(node_type, nodes.handle, seeds.handle);
}

void tc_add_row_array(tc_u32s node_types, tc_array nodes) {
    wit_sampler_arrays_table(WIT_LIST(wit_list_u32_t, node_types), nodes.handle);
}

void tc_add_column_array(const char *name, tc_array values) { wit_sampler_arrays_column(TEXT(name), values.handle); }

tc_array tc_add_node_array(uint32_t node_type, tc_array nodes, tc_array seeds) {
    return (tc_array){wit_sampler_arrays_add_nodes(node_type, nodes.handle, seeds.handle)};
}

tc_array tc_node_seed_array(uint32_t node_type) { return (tc_array){wit_sampler_arrays_node_seeds(node_type)}; }

void tc_induce_arrays(uint32_t edge_type, tc_array *sources, tc_array *targets) {
    wit_sampler_arrays_tuple2_array_array_t got;
    wit_sampler_arrays_induce(edge_type, &got);
    sources->handle = got.f0;
    targets->handle = got.f1;
}

void tc_add_node_column_array(const char *name, uint32_t node_type, tc_array values) {
    wit_sampler_arrays_node_column(TEXT(name), node_type, values.handle);
}
