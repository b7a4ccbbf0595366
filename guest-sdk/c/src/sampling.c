// Reading a graph and answering. Each batch gets a fresh instance, which pays for every page that it touches, so
// degrees, lists and picks go through buffers that are reused.

#include "internal.h"

#define U32S(list) WIT_LIST(wit_list_u32_t, list)

/// A range of a frontier's neighbours, or of their values in a column, read as if the lists were joined end to end.
typedef struct reader {
    struct reader *next;
    uint8_t which;
    bool integers;
    char *column, *items;
    uint64_t start;
    uint32_t count, room;
} reader;

static reader *readers;
struct tc_internal_picks tc_internal_picks;
static struct tc_internal_picks *const picks = &tc_internal_picks;

tc_frontier tc_open_frontier(uint8_t which, uint32_t size) {
    for (reader *each = readers; each; each = each->next) {
        if (each->which == which) each->count = 0;
    }
    return (tc_frontier){which, size};
}

static reader *reader_of(uint8_t which, const char *column, bool integers) {
    for (reader *each = readers; each; each = each->next) {
        bool same_column = column && each->column ? strcmp(column, each->column) == 0 : column == each->column;
        if (each->which == which && same_column && each->integers == integers) return each;
    }
    reader *fresh = tc_grow(NULL, 1, sizeof(reader));
    *fresh = (reader){.next = readers, .which = which, .integers = integers, .column = column ? strdup(column) : NULL};
    return readers = fresh;
}

/// Asks the host for a page, and returns its length.
static uint32_t read_page(const char *column, bool integers, wit_topology_page_t *page) {
    if (!column) {
        wit_list_u32_t neighbors;
        wit_topology_neighbors(page, &neighbors);
        return neighbors.len;
    }
    if (integers) {
        wit_list_s64_t exact;
        wit_topology_edge_integers(TEXT(column), page, &exact);
        return exact.len;
    }
    wit_list_f64_t values;
    wit_topology_edge_values(TEXT(column), page, &values);
    return values.len;
}

const void *tc_internal_list(uint8_t which, const char *column, bool integers, uint32_t entry, uint32_t degree,
                             uint64_t start) {
    reader *from = reader_of(which, column, integers);
    size_t size = column ? sizeof(double) : sizeof(uint32_t);
    if (!from->items || start < from->start || start + degree > from->start + from->count) {
        uint32_t limit = degree > TC_PAGE ? degree : TC_PAGE;
        if (limit > from->room) {
            free(from->items);
            from->items = tc_grow(NULL, from->room = limit, size);
        }
        wit_topology_page_t page = {which, entry, 0, limit};
        tc_receive_into(from->items);
        from->count = read_page(column, integers, &page);
        from->start = start;
    }
    return from->items + (start - from->start) * size;
}

void tc_internal_degrees(uint8_t which, uint32_t first, uint32_t *page) {
    tc_receive_into(page);
    wit_topology_degrees(which, first, TC_PAGE, &(wit_list_u32_t){0});
}

/// Sends the picks of the next `entries` entries, which have `positions` positions in all.
static void send(uint32_t entries, uint32_t positions) {
    wit_answer_pick(&(wit_list_u32_t){picks->counts, entries}, &(wit_list_u32_t){picks->positions, positions});
    memset(picks->counts, 0, entries * sizeof(uint32_t));
    picks->first += entries;
    picks->used -= positions;
}

void tc_internal_make_room(uint32_t entry, uint32_t count) {
    if (entry < picks->last) tc_panic("entry %u is picked for after entry %u; go in order", entry, picks->last);
    while (entry - picks->first >= TC_PAGE) send(TC_PAGE, picks->used);
    // The host takes an entry's picks in one call, so those that this one has already stay.
    uint32_t before = entry - picks->first, own = picks->counts[before], sent = picks->used - own;
    if (before > 0) {
        send(before, sent);
        memmove(picks->positions, picks->positions + sent, own * sizeof(uint32_t));
        picks->counts[before] = 0;
        picks->counts[0] = own;
    }
    if (count >= picks->room - own) {
        uint64_t room = 2 * (uint64_t)own + count + 2 * TC_PAGE - 16;
        picks->room = room < UINT32_MAX ? (uint32_t)room : UINT32_MAX;
        picks->positions = tc_grow(picks->positions, picks->room, sizeof(uint32_t));
    }
}

void tc_send_picks(void) {
    if (!picks->used) return;
    send(picks->last - picks->first + 1, picks->used);
    picks->last = picks->first;
}

void tc_flush_picks(void) {
    tc_send_picks();
    picks->first = picks->last = 0;
}

bool tc_next_hop(tc_hop *hop) {
    tc_flush_picks();
    wit_topology_hop_t got;
    if (!wit_topology_next_hop(&got)) return false;
    uint32_t fanout = got.fanout.is_some ? got.fanout.val : TC_ALL;
    tc_frontier frontier = tc_open_frontier(WIT_TOPOLOGY_FRONTIER_HOP, got.size);
    *hop = (tc_hop){got.index, got.edge_type, got.direction, fanout, frontier};
    return true;
}

tc_frontier tc_look(uint32_t edge_type, tc_direction direction, tc_u32s nodes, tc_u32s seeds, tc_u32s *degrees) {
    wit_list_u32_t got;
    wit_topology_look(edge_type, (uint8_t)direction, U32S(nodes), U32S(seeds), &got);
    if (degrees) *degrees = (tc_u32s){got.ptr, got.len};
    return tc_open_frontier(WIT_TOPOLOGY_FRONTIER_OWN, nodes.count);
}

tc_edge_types tc_all_edge_types(void) {
    RETURN_LIST(tc_edge_types, wit_topology_list_edge_type_t, wit_topology_edge_types(&got));
}

uint32_t tc_node_count(uint32_t node_type) { return wit_topology_node_count(node_type); }
tc_u32s tc_seeds(void) { RETURN_LIST(tc_u32s, wit_list_u32_t, wit_topology_seeds(&got)); }
uint32_t tc_group_size(void) { return wit_topology_group_size(); }
tc_doubles tc_seed_times(void) { RETURN_LIST(tc_doubles, wit_list_f64_t, wit_topology_seed_times(&got)); }
tc_ints tc_seed_integers(void) { RETURN_LIST(tc_ints, wit_list_s64_t, wit_topology_seed_integers(&got)); }

tc_strings tc_granted_columns(void) {
    wit_list_string_t got;
    wit_topology_granted_columns(&got);
    return tc_lift_strings(got);
}

tc_u32s tc_nodes_with(const char *column, uint32_t node_type, tc_ints values) {
    RETURN_LIST(tc_u32s, wit_list_u32_t,
                wit_topology_nodes_with(TEXT(column), node_type, WIT_LIST(wit_list_s64_t, values), &got));
}

const char *tc_weight_column(void) {
    wit_string_t got;
    return wit_topology_weight_column(&got) ? (const char *)got.ptr : NULL;
}

const char *tc_time_column(void) {
    wit_string_t got;
    return wit_topology_time_column(&got) ? (const char *)got.ptr : NULL;
}

tc_doubles tc_node_values(const char *column, uint32_t node_type, tc_u32s nodes) {
    RETURN_LIST(tc_doubles, wit_list_f64_t, wit_topology_node_values(TEXT(column), node_type, U32S(nodes), &got));
}

tc_ints tc_node_integers(const char *column, uint32_t node_type, tc_u32s nodes) {
    RETURN_LIST(tc_ints, wit_list_s64_t, wit_topology_node_integers(TEXT(column), node_type, U32S(nodes), &got));
}

bool tc_holds_integers(const char *column) { return wit_topology_holds_integers(TEXT(column)); }

tc_u32s tc_step(uint32_t edge_type, tc_direction direction, tc_u32s nodes, tc_u32s seeds, tc_u64s draws) {
    RETURN_LIST(tc_u32s, wit_list_u32_t,
                wit_topology_step(edge_type, direction, U32S(nodes), U32S(seeds), WIT_LIST(wit_list_u64_t, draws), &got));
}

tc_bools tc_has_edges(uint32_t edge_type, tc_u32s sources, tc_u32s targets, tc_u32s seeds) {
    RETURN_LIST(tc_bools, wit_list_bool_t,
                wit_topology_has_edges(edge_type, U32S(sources), U32S(targets), U32S(seeds), &got));
}

void tc_endpoints(uint32_t edge_type, tc_u64s edges, tc_u32s *sources, tc_u32s *targets) {
    wit_tuple2_list_u32_list_u32_t got;
    wit_topology_endpoints(edge_type, WIT_LIST(wit_list_u64_t, edges), &got);
    *sources = (tc_u32s){got.f0.ptr, got.f0.len};
    *targets = (tc_u32s){got.f1.ptr, got.f1.len};
}

tc_u32s tc_edge_sources(uint32_t edge_type, tc_u64s edges) {
    RETURN_LIST(tc_u32s, wit_list_u32_t, wit_topology_sources(edge_type, WIT_LIST(wit_list_u64_t, edges), &got));
}

tc_u32s tc_fanouts(uint32_t edge_type) { RETURN_LIST(tc_u32s, wit_list_u32_t, wit_topology_fanouts(edge_type, &got)); }

tc_u32s tc_frontier_nodes(tc_frontier frontier) {
    RETURN_LIST(tc_u32s, wit_list_u32_t, wit_topology_nodes(frontier.which, 0, frontier.size, &got));
}

tc_u32s tc_entry_seeds(tc_frontier frontier) {
    RETURN_LIST(tc_u32s, wit_list_u32_t, wit_topology_entry_seeds(frontier.which, 0, frontier.size, &got));
}

tc_u32s tc_neighbors_at(tc_frontier frontier, tc_u32s entries, tc_u32s positions) {
    RETURN_LIST(tc_u32s, wit_list_u32_t,
                wit_topology_neighbors_at(frontier.which, U32S(entries), U32S(positions), &got));
}

tc_u32s tc_locate(tc_frontier frontier, tc_u32s entries, tc_doubles fractions) {
    RETURN_LIST(tc_u32s, wit_list_u32_t,
                wit_topology_locate(frontier.which, U32S(entries), WIT_LIST(wit_list_f64_t, fractions), &got));
}

void tc_next_frontier(uint32_t node_type, tc_u32s nodes, tc_u32s seeds) {
    tc_send_picks();
    wit_answer_next_frontier(node_type, U32S(nodes), U32S(seeds));
}

void tc_add_rows(uint32_t width, tc_u32s node_types, tc_u32s nodes) {
    wit_answer_table(width, U32S(node_types), U32S(nodes));
}

void tc_add_column(const char *name, tc_floats values) {
    wit_answer_column(TEXT(name), WIT_LIST(wit_list_f32_t, values));
}

tc_u32s tc_add_subgraph_nodes(uint32_t node_type, tc_u32s nodes, tc_u32s seeds) {
    RETURN_LIST(tc_u32s, wit_list_u32_t, wit_answer_add_nodes(node_type, U32S(nodes), U32S(seeds), &got));
}

tc_u32s tc_node_seeds(uint32_t node_type) {
    RETURN_LIST(tc_u32s, wit_list_u32_t, wit_answer_node_seeds(node_type, &got));
}

void tc_induce(uint32_t edge_type, tc_u32s *sources, tc_u32s *targets) {
    wit_tuple2_list_u32_list_u32_t got;
    wit_answer_induce(edge_type, &got);
    *sources = (tc_u32s){got.f0.ptr, got.f0.len};
    *targets = (tc_u32s){got.f1.ptr, got.f1.len};
}

void tc_induce_at(uint32_t edge_type, tc_u32s counts, tc_u32s positions) {
    wit_answer_induce_at(edge_type, U32S(counts), U32S(positions));
}

void tc_add_node_column(const char *name, uint32_t node_type, tc_floats values) {
    wit_answer_node_column(TEXT(name), node_type, WIT_LIST(wit_list_f32_t, values));
}
