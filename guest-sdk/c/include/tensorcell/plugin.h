// Declaring what a plugin offers. Each table ends with an entry without a name, which the macros add.

#pragma once

typedef enum { TC_OPTION_BOOL, TC_OPTION_INT, TC_OPTION_FLOAT, TC_OPTION_STRING } tc_option_type;

/// An option, with its default in the field for its type.
typedef struct {
    const char *name, *help;
    tc_option_type type;
    /// The user must give it, and it has no default.
    bool required;
    int64_t integer;
    double real;
    const char *text;
} tc_option;

#define TC_BOOL_OPTION(key, value, line) {key, line, TC_OPTION_BOOL, .integer = (value)}
#define TC_INT_OPTION(key, value, line) {key, line, TC_OPTION_INT, .integer = (value)}
#define TC_FLOAT_OPTION(key, value, line) {key, line, TC_OPTION_FLOAT, .real = (value)}
#define TC_STRING_OPTION(key, value, line) {key, line, TC_OPTION_STRING, .text = (value)}
#define TC_REQUIRED_OPTION(key, type, line) {key, line, type, .required = true}

typedef struct {
    const char *name, *about;
    /// Called for the main graph and then for each nested one.
    tc_result (*run)(tc_graph graph);
    /// Lets the host skip the pass when none of these occurs in the model.
    const char *const *operators;
    const tc_option *options;
    /// The model may compute something else afterwards. The pass then runs only when it is named.
    bool changes_results;
    /// For `tc_own_data`.
    const void *data;
    /// Unless it is 0, the pass approximates: results may move by this share of a tensor's largest element. The pass is
    /// checked to that tolerance, and runs only when it is named.
    double tolerance;
    /// It is also called for the body of each function, and for the graphs nested in those.
    bool visits_functions;
    /// Unless it is 0, the pass is written for this opset, and the host converts the model to it first.
    uint32_t opset;
} tc_pass;

/// How a sampler answers: with `tc_pick`, `tc_add_rows` or `tc_add_subgraph_nodes`.
typedef enum { TC_NEIGHBORS, TC_TABLE, TC_SUBGRAPH } tc_sampler_kind;

typedef struct {
    const char *name, *about;
    /// Samples one batch. The generator, like `rand`, is seeded from the batch's seed.
    tc_result (*run)(tc_rng *rng);
    tc_sampler_kind kind;
    const tc_option *options;
    /// The caller may give it a weight column.
    bool weighted;
    /// Each hop expands all nodes so far, and not only the new ones, unless the caller says otherwise.
    bool expands_all;
    /// The batch gets every edge among its nodes, unless the caller says otherwise.
    bool induced;
    /// It must see every edge, so the host refuses excluded edges and times.
    bool whole_graph;
    /// For `tc_own_data`.
    const void *data;
    /// Each seed always gets a subgraph of its own, so that every entry belongs to one.
    bool disjoint;
    /// The edges between the seeds of a group are hidden from it, unless the caller says otherwise.
    bool exclude_links;
    /// A table or a subgraph sampler needs a fanout, which it reads with `tc_fanouts`.
    bool takes_fanout;
    /// The seeds of a table or a subgraph may be at either end of any edge type.
    bool any_seed_type;
} tc_sampler;

typedef struct {
    /// Written `com.acme.Gelu`.
    const char *name, *about;
    tc_result (*rule)(void);
    tc_result (*kernel)(void);
    /// The first version of its domain that has it. 0 stands for 1.
    uint32_t opset;
    /// How many inputs a node must have, and how many more it may.
    uint32_t inputs, optional_inputs;
    /// How many outputs a node may have. 0 stands for 1.
    uint32_t outputs;
    /// Equal inputs give equal results, with no other effect, so nodes can be folded and merged.
    bool pure;
    /// For `tc_own_data`.
    const void *data;
    /// Computes a node's results with ONNX's operators, as a pass would, and stores one for each output of the node.
    /// The host checks them against the kernel and saves them as a function, so that the model runs without the plugin.
    tc_result (*fallback)(tc_node node, tc_value *results);
    /// The opset that the fallback is written for. 0 stands for the model's own.
    uint32_t fallback_opset;
    /// For `tc_own_data` in the fallback. NULL stands for `data`.
    const void *fallback_data;
} tc_operator;

/// Nodes that the host offers to turn into one call of a function.
typedef struct {
    /// In topological order.
    tc_nodes nodes;
    /// What the nodes read from outside the group, constants included.
    tc_values inputs;
    /// What the rest of the model reads from them.
    tc_values outputs;
} tc_group;

/// Says which nodes a backend supports. The host groups them, and turns each group into a call of a function.
typedef struct {
    const char *name, *about;
    /// Stores the supported nodes of the main graph or a nested one. Allocate the list with `TC_NEW`.
    tc_result (*supported)(tc_graph graph, tc_nodes *nodes);
    /// Sets `*accepted` to false for a group that should stay as it is. Without this function, all are accepted.
    tc_result (*accept)(tc_group group, bool *accepted);
    /// The domain of the functions that the host makes; by default `partition.NAME`.
    const char *domain;
    const tc_option *options;
    /// For `tc_own_data`.
    const void *data;
} tc_partitioner;

typedef struct {
    const char *name, *version, *about;
    /// Unless the user names some, they run in this order.
    const tc_pass *passes;
    const tc_sampler *samplers;
    const tc_operator *operators;
    /// Unless the user names some, they run after the passes.
    const tc_partitioner *partitioners;
} tc_plugin;

/// What the plugin offers. `TC_PLUGIN` defines it.
const tc_plugin *tc_declared(void);
/// The `data` of the running pass, sampler, operator or partitioner, so that several can share a function.
const void *tc_own_data(void);

#ifndef __cplusplus
/// Declares the plugin, once, from the fields of a `tc_plugin`.
#define TC_PLUGIN(...)                                             \
    static const tc_plugin tc_this_plugin;                         \
    const tc_plugin *tc_declared(void) { return &tc_this_plugin; } \
    static const tc_plugin tc_this_plugin = {__VA_ARGS__}

#define TC_PASSES(...) ((const tc_pass[]){__VA_ARGS__, {0}})
#define TC_SAMPLERS(...) ((const tc_sampler[]){__VA_ARGS__, {0}})
#define TC_OPERATORS(...) ((const tc_operator[]){__VA_ARGS__, {0}})
#define TC_PARTITIONERS(...) ((const tc_partitioner[]){__VA_ARGS__, {0}})
#define TC_OPTIONS(...) ((const tc_option[]){__VA_ARGS__, {0}})
#define TC_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#endif
