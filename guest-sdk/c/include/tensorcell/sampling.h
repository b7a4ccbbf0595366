// Reading a graph and answering, for samplers.
//
// A parameter `seeds` gives, for each node beside it, the index of the seed that it is read for. It may be
// `TC_NO_SEEDS` unless the caller gave a time column or keeps seeds apart.

#pragma once

/// How many items make a good call to the host: enough to hide its cost, and few enough to stay in the cache.
#define TC_PAGE 2048
/// The fanout that asks for every neighbour.
#define TC_ALL UINT32_MAX
#define TC_NO_SEEDS ((tc_u32s){NULL, 0})

static inline uint32_t tc_min(uint32_t a, uint32_t b) { return a < b ? a : b; }

/// Which edges of a node make up its list.
typedef enum { TC_INCOMING, TC_OUTGOING } tc_direction;

/// A kind of edge, between two node types. A plain graph has one, between nodes of type 0.
typedef struct {
    uint32_t source, target;
    uint64_t edges;
} tc_edge_type;
typedef TC_LIST(tc_edge_type) tc_edge_types;

tc_edge_types tc_all_edge_types(void);
uint32_t tc_node_count(uint32_t node_type);
/// The seeds, as given; groups follow each other. For a table or a subgraph they are sources of the first edge type.
tc_u32s tc_seeds(void);
/// How many nodes each group of seeds has; 1 if they are single. A group counts as one seed.
uint32_t tc_group_size(void);
/// The time of each seed. There are none without a time column.
tc_doubles tc_seed_times(void);
/// Like `tc_seed_times` if the caller gave integers, but exact.
tc_ints tc_seed_integers(void);
/// The names that the caller listed in `columns`.
tc_strings tc_granted_columns(void);
/// For each value in turn, the nodes that have it in a granted column of integers, in ascending order.
tc_u32s tc_nodes_with(const char *column, uint32_t node_type, tc_ints values);
/// The name of the edge column that the caller gave as weights, or NULL.
const char *tc_weight_column(void);
/// The name of the column that the caller gave as times, or NULL. With one, lists run from oldest to latest.
const char *tc_time_column(void);
/// The values of a granted node column; NaN for `TC_NONE`.
tc_doubles tc_node_values(const char *column, uint32_t node_type, tc_u32s nodes);
/// Like `tc_node_values` for a column of integers, but exact; `INT64_MIN` for `TC_NONE`.
tc_ints tc_node_integers(const char *column, uint32_t node_type, tc_u32s nodes);
/// Whether a granted column holds integers, in every type of nodes or edges that has it.
bool tc_holds_integers(const char *column);
/// A random neighbour of each node, uniformly or by the caller's weights, given 64 random bits for each. A dead end
/// gives `TC_NONE`.
tc_u32s tc_step(uint32_t edge_type, tc_direction direction, tc_u32s nodes, tc_u32s seeds, tc_u64s draws);
/// Whether an edge runs from each source to the target beside it.
tc_bools tc_has_edges(uint32_t edge_type, tc_u32s sources, tc_u32s targets, tc_u32s seeds);
/// Stores the sources and the targets of the edges with these numbers. An excluded edge has `TC_NONE` at both ends.
void tc_endpoints(uint32_t edge_type, tc_u64s edges, tc_u32s *sources, tc_u32s *targets);
/// Like `tc_endpoints` for the sources alone, which is several times as fast.
tc_u32s tc_edge_sources(uint32_t edge_type, tc_u64s edges);
/// The caller's fanout for an edge type at each hop, with `TC_NONE` for all.
tc_u32s tc_fanouts(uint32_t edge_type);

/// A row of entries, each a node with its list of neighbours. The lists leave out excluded and later edges.
typedef struct {
    uint8_t which;
    uint32_t size;
} tc_frontier;

/// One edge type's part of one hop.
typedef struct {
    /// 0 for the hop next to the seeds.
    uint32_t index;
    uint32_t edge_type;
    tc_direction direction;
    /// How many neighbours the caller wants for each entry, or `TC_ALL`. It is never 0.
    uint32_t fanout;
    tc_frontier frontier;
} tc_hop;

/// Loops over the hops of a batch, from the seeds outward.
#define TC_EACH_HOP(hop) for (tc_hop hop; tc_next_hop(&hop);)
bool tc_next_hop(tc_hop *hop);

/// Opens a frontier of these nodes, in place of the one that it opened before, and gives the length of each list.
tc_frontier tc_look(uint32_t edge_type, tc_direction direction, tc_u32s nodes, tc_u32s seeds, tc_u32s *degrees);
/// The node of each entry.
tc_u32s tc_frontier_nodes(tc_frontier frontier);
/// The index of the seed that each entry belongs to. There are none unless seeds are kept apart.
tc_u32s tc_entry_seeds(tc_frontier frontier);
/// The neighbour at each position, in the list of the entry beside it.
tc_u32s tc_neighbors_at(tc_frontier frontier, tc_u32s entries, tc_u32s positions);
/// Where each fraction falls in the summed weights of the entry beside it. So `tc_fraction` draws a position in
/// proportion to its weight. A list with no weight at all gives `TC_NONE`.
tc_u32s tc_locate(tc_frontier frontier, tc_u32s entries, tc_doubles fractions);

/// One node of a frontier.
typedef struct {
    /// Its place in the frontier.
    uint32_t index;
    /// The length of its list.
    uint32_t degree;
    /// The summed lengths of the lists before it.
    uint64_t start;
    tc_frontier frontier;
    uint32_t *page;
} tc_entry;

/// Loops over the entries of a frontier, in order.
#define TC_EACH_ENTRY(entry, frontier) for (tc_entry entry = tc_entries(frontier); tc_next_entry(&entry);)

// The parts of the inline functions that call the host.
void tc_internal_degrees(uint8_t which, uint32_t first, uint32_t *page);
void tc_internal_make_room(uint32_t entry, uint32_t count);
const void *tc_internal_list(uint8_t which, const char *column, bool integers, uint32_t entry, uint32_t degree,
                             uint64_t start);

static inline tc_entry tc_entries(tc_frontier frontier) {
    tc_entry before = {TC_NONE, 0, 0, frontier, TC_NEW(uint32_t, tc_min(frontier.size, TC_PAGE))};
    return before;
}

static inline bool tc_next_entry(tc_entry *entry) {
    if (++entry->index >= entry->frontier.size) return false;
    if (entry->index % TC_PAGE == 0) tc_internal_degrees(entry->frontier.which, entry->index, entry->page);
    entry->start += entry->degree;
    entry->degree = entry->page[entry->index % TC_PAGE];
    return true;
}

/// An entry's `degree` neighbours, until the next call. It reads ahead, so going through entries in order is quick.
static inline const uint32_t *tc_neighbors(tc_entry entry) {
    return (const uint32_t *)tc_internal_list(entry.frontier.which, NULL, false, entry.index, entry.degree,
                                              entry.start);
}

/// An entry's `degree` values in a granted edge column, such as the weights, until the next call for that column.
static inline const double *tc_edge_values(tc_entry entry, const char *column) {
    if (!column) tc_panic("tc_edge_values was given no column");
    return (const double *)tc_internal_list(entry.frontier.which, column, false, entry.index, entry.degree,
                                            entry.start);
}

/// Like `tc_edge_values` for a column of integers, such as times in nanoseconds, but exact.
static inline const int64_t *tc_edge_integers(tc_entry entry, const char *column) {
    if (!column) tc_panic("tc_edge_integers was given no column");
    return (const int64_t *)tc_internal_list(entry.frontier.which, column, true, entry.index, entry.degree,
                                             entry.start);
}

/// The picks not yet sent to the host. `counts` is for the entries from `first` on, and is zero after `last`.
extern struct tc_internal_picks {
    uint32_t first, last, used, room, *positions, counts[TC_PAGE];
} tc_internal_picks;

/// Picks `count` edges for an entry of the hop, and returns where to write their positions in its list, before the
/// next call. Entries must come in order. One may be left out, or get several calls.
static inline uint32_t *tc_pick(tc_entry entry, uint32_t count) {
    struct tc_internal_picks *picks = &tc_internal_picks;
    bool fits = entry.index >= picks->last && entry.index - picks->first < TC_PAGE && count < picks->room - picks->used;
    if (__builtin_expect(!fits, 0)) tc_internal_make_room(entry.index, count);
    uint32_t *slots = picks->positions + picks->used;
    picks->last = entry.index;
    picks->used += count;
    picks->counts[entry.index - picks->first] += count;
    return slots;
}

/// Picks the edge at one position.
static inline void tc_pick_one(tc_entry entry, uint32_t position) { *tc_pick(entry, 1) = position; }

/// Makes the next hop expand only these nodes of that type. They must be among those that it would expand.
void tc_next_frontier(uint32_t node_type, tc_u32s nodes, tc_u32s seeds);

/// Adds whole rows to the table, which must end up with one for each seed. Column `c` holds nodes of type
/// `node_types[c % count]`. Call it even if there are no seeds, to give the width.
void tc_add_rows(uint32_t width, tc_u32s node_types, tc_u32s nodes);
/// Adds to a named column, which must end up with a value for each picked or induced edge, or each node of the table.
void tc_add_column(const char *name, tc_floats values);
/// Adds nodes to the subgraph. Returns all nodes of that type that it has now, each once, seeds first.
tc_u32s tc_add_subgraph_nodes(uint32_t node_type, tc_u32s nodes, tc_u32s seeds);
/// The seed that each of the batch's nodes of a type belongs to. There are none unless seeds are kept apart.
tc_u32s tc_node_seeds(uint32_t node_type);
/// Stores the sources and the targets of the subgraph's edges of a type, as places among its nodes, in order of target.
/// Afterwards no node can be added, and `tc_add_column` adds to these edges.
void tc_induce(uint32_t edge_type, tc_u32s *sources, tc_u32s *targets);
/// Limits the subgraph's edges of a type to those at `counts[i]` of `positions` in the incoming lists of its next
/// nodes. An edge whose source is not in the subgraph is left out. Afterwards no node can be added.
void tc_induce_at(uint32_t edge_type, tc_u32s counts, tc_u32s positions);
/// Adds to a named column, which must end up with a value for each of the subgraph's nodes of that type.
void tc_add_node_column(const char *name, uint32_t node_type, tc_floats values);
