// Edits a model's interface and structure. The plugins in ../c and ../js offer the same.

#include <tensorcell.hpp>

using tc::Graph, tc::op, tc::Value;

static Value named(const char *name) { return *tc::find_value(name); }

static void print(std::initializer_list<std::string_view> parts) {
    std::string line;
    for (auto part : parts) line += part;
    tc::log(line);
}

static void wrap(Graph graph) {
    Value old = named("x"), b = named("b"), y = graph.outputs()[0];
    Value bytes = tc::replace_input(old, TC_U8, {"B", 3});
    old.replace_with(op("Cast", {bytes}, {{"to", TC_F32}}) / 255);
    Value scale = graph.add_input("scale", TC_F32, {1});
    Value shift = graph.add_input("shift", b.type());
    tc::set_inputs({scale, b, bytes, shift});
    y.insert_after(y * scale + shift);

    Value logits = graph.outputs()[0], scores = op("Softmax", {logits});
    graph.set_outputs({{"scores", scores}, {"again", scores}, {"bias", b}});
    graph.add_output("negated", -scores);
    graph.add_output(logits);
}

static tc::Result annotate(Graph graph) {
    Value t = named("t");
    tc::Node node = *t.producer();
    for (auto [key, value] : tc::metadata()) print({key, "=", value});
    print({tc::model_description(), "|", graph.description(), "|", node.description(), "|", named("x").description()});
    if (tc::metadata("absent")) return tc::error("it has a key that was never set");
    tc::set_metadata("copied", *tc::metadata("author"));
    tc::set_metadata("author", "Zoë");
    tc::remove_metadata("draft");
    t.set_name("hidden");
    node.set_name("first");
    tc::set_model_description("new model");
    graph.set_description("new graph");
    node.set_description("new node");
    named("y").set_description("new value");
    return {};
}

// Multiplies by `x` in the first round, and adds it in the others.
static void repeat(Graph graph) {
    if (!graph.is_main()) return;
    Value x = named("x"), y = named("y");
    Value rounds = graph.add_input("rounds", TC_I64, {});
    Graph body = tc::new_graph([&](Graph body) {
        Value round = body.add_input("round", TC_I64, {});
        Value more = body.add_input("", TC_BOOL, {});
        Value state = body.add_input("state", y.type());
        Graph add = tc::new_graph([&](Graph branch) { branch.set_outputs({state + x}); });
        Graph multiply = tc::new_graph([&](Graph branch) { branch.add_output(state * x); });
        Value is_later = op("Cast", {round}, {{"to", TC_BOOL}});
        body.set_outputs({more, op("If", {is_later}, {{"then_branch", add}, {"else_branch", multiply}})});
    });
    Value last = op("Loop", {rounds, tc::omitted, y}, {{"body", body}});
    graph.set_outputs({{"last", last}});
    last.declare(TC_F32, *y.shape());
}

static void outline(Graph graph) {
    tc::define_function("com.acme.Block", {{"slope", 0.25}}, [](Graph body) {
        Value y = op("LeakyRelu", {body.add_input("x")}, {{"alpha", tc::Parameter{"slope", TC_REAL}}});
        body.set_outputs({op("Transpose", {y * 2}, {{"perm", tc::Parameter{"order", TC_INTEGERS}}})});
    });
    Value once = op("com.acme.Block", {named("x")}, {{"order", {1, 0}}});
    graph.set_output(0, op("com.acme.Block", {once}, {{"order", {1, 0}}, {"slope", 3.0}}));
}

static void rewrite_bodies(Graph graph) {
    tc::log(graph.function_name().value_or("no function"));
    for (tc::Node node : graph.nodes()) {
        for (auto each : node.references()) {
            print({each.name, " is ", each.parameter.name, each.parameter.kind == TC_REAL ? ", a float" : ""});
        }
        if (node.op() == "Elu") node.output().replace_with(op("LeakyRelu", node.inputs(), node.references()));
    }
}

static tc::Result surround(Graph graph) {
    Graph other;
    if (auto loaded = tc::load_model(tc::option<std::string>("path"), other); !loaded.ok()) return loaded;
    Value by_place = other.copy({named("x"), named("y")})[0];
    graph.set_output(0, other.copy({{tc::option<std::string>("second"), named("x")}, {"a", by_place}})[0]);
    return {};
}

static tc::Result merge(Graph graph) {
    std::map<std::string, tc::Array> changes;
    if (auto loaded = tc::load_arrays(tc::option<std::string>("path"), changes); !loaded.ok()) return loaded;
    for (Value weight : graph.constants()) {
        auto found = changes.find(std::string(weight.name()));
        if (found != changes.end()) weight.replace_with(tc::add_array(weight.array() + found->second));
    }
    return {};
}

static void count(Graph graph) {
    for (tc::Node node : graph.nodes()) {
        tc::report_row("nodes", {{"op", node.op()},
                                 {"change", -int(node.inputs().size())},
                                 {"alpha", node.attribute<float>("alpha")},
                                 {"last", node.output().is_output()}});
        tc::report_total("large", 5'000'000'000u);
        tc::report_total("half", 0.5);
        tc::report_total("op", node.op());
    }
    tc::report_row("none", {});
    graph.set_output(0, op("Abs", {named("x")}));
    tc::discard_edits();
}

static Value squeeze(Value x, tc::List<int64_t> axes) { return op("Squeeze", {x, tc::ints(axes)}); }

static tc::Result upgrade(Graph graph) {
    if (!graph.is_main()) return {};
    std::printf("%lld %s\n", *tc::newest_opset(""), tc::newest_opset("unknown") ? "and more" : "only");
    for (int64_t version : tc::operator_versions("Squeeze")) std::printf("%lld;", version);
    std::printf("\n%lld then %lld\n", *tc::attribute_default<int64_t>("Softmax", 12, "axis"),
                *tc::attribute_default<int64_t>("Softmax", 13, "axis"));
    if (tc::attribute_default<std::span<const int64_t>>("Squeeze", 12, "axes")) return tc::error("axes has a default");
    for (Graph body : tc::function_bodies()) tc::log(*body.function_name());
    if (auto set = tc::set_opset("", 13); !set.ok()) return set;
    for (auto [node, reason] : tc::opset_violations()) {
        tc::log(reason);
        node.output().replace_with(squeeze(node.inputs()[0], *node.attribute<std::span<const int64_t>>("axes")));
    }
    return {};
}

static void flatten(Graph graph) { graph.add_output("flat", squeeze(named("x"), {0})); }

static tc::Result spread_rule(tc::Rule node) {
    for (uint32_t i = 0; i < node.output_count(); i++) node.set_output(i, TC_F32, node.shape(0));
    return node.require<float>(0);
}

static tc::Result spread(tc::Kernel node) {
    tc::Array x = node.input_array(0);
    tc::Result first = node.write_array(0, x * node.attribute<float>("factor").value_or(1));
    return first.ok() && node.output_count() > 1 ? node.write_array(1, -x) : first;
}

static auto spread_fallback(tc::Node node) {
    Value x = node.inputs()[0];
    return std::array{x * node.attribute<float>("factor").value_or(1), -x};
}

// This form of Unsqueeze and Squeeze ends at opset 12.
static Value partial_fallback(tc::Node node) {
    return op("Squeeze", {op("Unsqueeze", node.inputs(), {{"axes", {0}}})}, {{"axes", {0}}});
}

TC_PLUGIN(
    tc::Plugin("editing", "1.0.0")
        .add(tc::Pass("wrap", wrap).changes_results())
        .add(tc::Pass("annotate", annotate).changes_results())
        .add(tc::Pass("repeat", repeat).changes_results())
        .add(tc::Pass("outline", outline).changes_results())
        .add(tc::Pass("rewrite-bodies", rewrite_bodies).changes_results().visits_functions())
        .add(tc::Pass("surround", surround)
                 .changes_results()
                 .option("path", "other.onnx", "")
                 .option("second", "b", ""))
        .add(tc::Pass("merge", merge).changes_results().option("path", "changes.npz", ""))
        .add(tc::Pass("upgrade", upgrade).changes_results().visits_functions())
        .add(tc::Pass("flatten", flatten).changes_results().opset(13))
        .add(tc::Pass("count", count).changes_results())
        .add(tc::Operator("com.acme.Spread", spread_rule, spread).outputs(2).fallback(spread_fallback))
        .add(tc::Operator("com.acme.Partial", spread_rule, spread)
                 .outputs(2)
                 .fallback(partial_fallback)
                 .fallback_opset(11)));
