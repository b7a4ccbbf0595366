// What the host calls: the manifest, and the functions that the plugin's tables name.

#include "internal.h"

#define EACH_NAMED(item, table) for (__typeof__(*(table)) *item = (table); item && item->name; item++)

static const void *own_data;

const void *tc_own_data(void) { return own_data; }

/// Ends a call. The bindings free the error once the host has it.
static bool finish(tc_result result, wit_string_t *error) {
    tc_flush_log();
    if (!result) return true;
    size_t length = strlen(result);
    // They free no empty string.
    *error = (wit_string_t){length ? memcpy(tc_grow(NULL, length, 1), result, length) : NULL, length};
    tc_repair_text((char *)error->ptr, length);
    return false;
}

/// Replaces the only node of a graph by what an operator's fallback builds.
static tc_result run_fallback(const tc_operator *op, tc_graph graph) {
    tc_node node = tc_graph_nodes(graph).items[0];
    tc_values outputs = tc_node_wiring(node).outputs;
    // The fallback may store every output that the operator can have.
    size_t room = op->outputs > outputs.count ? op->outputs : outputs.count;
    tc_value *results = TC_NEW(tc_value, room);
    for (size_t i = 0; i < room; i++) results[i] = TC_OMITTED;
    own_data = op->fallback_data ? op->fallback_data : op->data;
    TC_TRY(op->fallback(node, results));
    for (size_t i = 0; i < outputs.count; i++) {
        if (!TC_HAS(results[i])) return tc_error("the fallback gives no result for output %zu", i);
        tc_replace(outputs.items[i], results[i]);
    }
    return TC_OK;
}

bool exports_wit_passes_run(wit_string_t *name, uint32_t graph, wit_string_t *error) {
    tc_current_graph = graph;
    EACH_NAMED(pass, tc_declared()->passes) {
        if (strcmp(pass->name, (const char *)name->ptr) != 0) continue;
        own_data = pass->data;
        return finish(pass->run ? pass->run((tc_graph){graph}) : "it declares no `run`", error);
    }
    EACH_NAMED(op, tc_declared()->operators) {
        if (!op->fallback || strcmp(op->name, (const char *)name->ptr) != 0) continue;
        return finish(run_fallback(op, (tc_graph){graph}), error);
    }
    return finish("there is no such pass", error);
}

bool exports_wit_samplers_sample(wit_string_t *name, uint64_t seed, wit_string_t *error) {
    tc_rng rng = tc_seeded(seed);
    tc_entropy = tc_seeded(~seed);
    srand((unsigned)tc_bits(&tc_entropy));
    EACH_NAMED(sampler, tc_declared()->samplers) {
        if (strcmp(sampler->name, (const char *)name->ptr) != 0) continue;
        own_data = sampler->data;
        tc_result result = sampler->run ? sampler->run(&rng) : "it declares no `run`";
        if (!result) tc_flush_picks();
        return finish(result, error);
    }
    return finish("there is no such sampler", error);
}

static bool call_operator(wit_string_t *name, bool is_rule, wit_string_t *error) {
    tc_result result = "there is no such operator";
    EACH_NAMED(op, tc_declared()->operators) {
        if (strcmp(op->name, (const char *)name->ptr) != 0) continue;
        own_data = op->data;
        result = !op->rule || !op->kernel ? "it needs a `rule` and a `kernel`" : is_rule ? op->rule() : op->kernel();
        break;
    }
    bool succeeded = finish(result, error);
    // The instance serves a whole session.
    tc_release((tc_mark){0});
    return succeeded;
}

bool exports_wit_operators_infer(wit_string_t *name, wit_string_t *error) { return call_operator(name, true, error); }

bool exports_wit_operators_compute(wit_string_t *name, wit_string_t *error) {
    return call_operator(name, false, error);
}

/// The partitioner of this name, which becomes the running one, or NULL.
static const tc_partitioner *enter_partitioner(wit_string_t *name) {
    EACH_NAMED(partitioner, tc_declared()->partitioners) {
        if (strcmp(partitioner->name, (const char *)name->ptr) != 0) continue;
        own_data = partitioner->data;
        return partitioner;
    }
    return NULL;
}

bool exports_wit_partitioners_supported(wit_string_t *name, uint32_t graph, wit_list_u32_t *ids, wit_string_t *error) {
    const tc_partitioner *partitioner = enter_partitioner(name);
    if (!partitioner) return finish("there is no such partitioner", error);
    if (!partitioner->supported) return finish("it declares no `supported`", error);
    tc_nodes nodes = {0};
    if (!finish(partitioner->supported((tc_graph){graph}, &nodes), error)) return false;
    // The bindings free the list once the host has it, unless it is empty.
    *ids = (wit_list_u32_t){nodes.count ? tc_grow(NULL, nodes.count, sizeof(uint32_t)) : NULL, nodes.count};
    for (size_t i = 0; i < nodes.count; i++) ids->ptr[i] = nodes.items[i].id;
    return true;
}

bool exports_wit_partitioners_accept(wit_string_t *name, wit_list_u32_t *nodes, wit_list_u32_t *inputs,
                                     wit_list_u32_t *outputs, bool *accepted, wit_string_t *error) {
    const tc_partitioner *partitioner = enter_partitioner(name);
    if (!partitioner) return finish("there is no such partitioner", error);
    tc_group group = {
        .nodes = {(const void *)nodes->ptr, nodes->len},
        .inputs = {(const void *)inputs->ptr, inputs->len},
        .outputs = {(const void *)outputs->ptr, outputs->len},
    };
    *accepted = true;
    tc_mark mark = tc_set_mark();
    bool succeeded = finish(partitioner->accept ? partitioner->accept(group, accepted) : TC_OK, error);
    // One instance is asked about every group of the model. What `supported` allocated stays.
    tc_release(mark);
    return succeeded;
}

/// Writes JSON text, after a prefix such as a key.
static void quote(FILE *json, const char *prefix, const char *text) {
    fprintf(json, "%s\"", prefix);
    for (; text && *text; text++) {
        fprintf(json, (uint8_t)*text < ' ' || *text == '"' || *text == '\\' ? "\\u%04x" : "%c", *text);
    }
    fputc('"', json);
}

static const char *truth(bool value) { return value ? "true" : "false"; }

static void write_default(FILE *json, const tc_option *option) {
    char digits[32];
    switch (option->type) {
    case TC_OPTION_BOOL: fputs(truth(option->integer), json); break;
    case TC_OPTION_INT: fprintf(json, "%lld", (long long)option->integer); break;
    case TC_OPTION_STRING: quote(json, "", option->text); break;
    case TC_OPTION_FLOAT:
        snprintf(digits, sizeof digits, "%.15g", option->real);
        fprintf(json, strtod(digits, NULL) == option->real ? "%.15g" : "%.17g", option->real);
        break;
    }
}

/// Opens the object of a pass, a sampler or a partitioner.
static void begin(FILE *json, bool is_first, const char *name, const char *about, const tc_option *options) {
    static const char *const types[] = {"bool", "int", "float", "string"};
    quote(json, is_first ? "{\"name\":" : ",{\"name\":", name);
    quote(json, ",\"description\":", about);
    fputs(",\"options\":[", json);
    EACH_NAMED(option, options) {
        quote(json, option == options ? "{\"name\":" : ",{\"name\":", option->name);
        quote(json, ",\"help\":", option->help);
        fprintf(json, ",\"type\":\"%s\",\"default\":", types[option->type]);
        option->required ? (void)fputs("null", json) : write_default(json, option);
        fputc('}', json);
    }
    fputc(']', json);
}

static void write_manifest(FILE *json, const tc_plugin *plugin) {
    static const char *const kinds[] = {"neighbors", "table", "subgraph"};
    quote(json, "{\"name\":", plugin->name);
    quote(json, ",\"version\":", plugin->version);
    quote(json, ",\"description\":", plugin->about);
    fputs(",\"passes\":[", json);
    EACH_NAMED(pass, plugin->passes) {
        begin(json, pass == plugin->passes, pass->name, pass->about, pass->options);
        fputs(",\"operators\":[", json);
        for (const char *const *op = pass->operators; op && *op; op++)
            quote(json, op == pass->operators ? "" : ",", *op);
        fprintf(json, "],\"changes-results\":%s", truth(pass->changes_results));
        fprintf(json, ",\"visits-functions\":%s", truth(pass->visits_functions));
        if (pass->opset) fprintf(json, ",\"opset\":%u", pass->opset);
        if (pass->tolerance != 0) fprintf(json, ",\"tolerance\":%.15g", pass->tolerance);
        fputs("}", json);
    }
    fputs("],\"samplers\":[", json);
    EACH_NAMED(sampler, plugin->samplers) {
        begin(json, sampler == plugin->samplers, sampler->name, sampler->about, sampler->options);
        fprintf(json, ",\"kind\":\"%s\",\"weighted\":%s,\"frontier\":\"%s\",\"induced\":%s,\"whole-graph\":%s",
                kinds[sampler->kind], truth(sampler->weighted), sampler->expands_all ? "all" : "new",
                truth(sampler->induced), truth(sampler->whole_graph));
        fprintf(json, ",\"disjoint\":%s,\"exclude-links\":%s", truth(sampler->disjoint), truth(sampler->exclude_links));
        fprintf(json, ",\"takes-fanout\":%s,\"any-seed-type\":%s}", truth(sampler->takes_fanout),
                truth(sampler->any_seed_type));
    }
    fputs("],\"operators\":[", json);
    EACH_NAMED(op, plugin->operators) {
        const char *dot = strrchr(op->name, '.');
        quote(json, op == plugin->operators ? "{\"name\":" : ",{\"name\":", dot ? dot + 1 : op->name);
        quote(json, ",\"domain\":", dot ? strndup(op->name, (size_t)(dot - op->name)) : "");
        quote(json, ",\"description\":", op->about);
        fprintf(json, ",\"opset\":%u,\"inputs\":%u,\"optional-inputs\":%u,\"outputs\":%u,\"pure\":%s",
                op->opset ? op->opset : 1, op->inputs, op->optional_inputs, op->outputs ? op->outputs : 1,
                truth(op->pure));
        if (op->fallback_opset) fprintf(json, ",\"fallback-opset\":%u", op->fallback_opset);
        fprintf(json, ",\"fallback\":%s}", truth(op->fallback));
    }
    fputs("],\"partitioners\":[", json);
    EACH_NAMED(partitioner, plugin->partitioners) {
        begin(json, partitioner == plugin->partitioners, partitioner->name, partitioner->about, partitioner->options);
        quote(json, ",\"domain\":", partitioner->domain);
        fputc('}', json);
    }
    fputs("]}", json);
}

bool exports_wit_manifest_describe(wit_string_t *host_version, wit_string_t *manifest, wit_string_t *error) {
    (void)host_version;
    char *text;
    FILE *json = open_memstream(&text, &manifest->len);
    if (!json) return finish("out of memory", error);
    write_manifest(json, tc_declared());
    fclose(json);
    manifest->ptr = (uint8_t *)text;
    return finish(TC_OK, error);
}
