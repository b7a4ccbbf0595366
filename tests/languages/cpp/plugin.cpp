// Uses the parts of the SDK and of the standard library that the examples do not. c/plugin.c offers the same.

#include <cassert>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <map>
#include <numeric>
#include <random>
#include <ranges>
#include <sstream>
#include <tensorcell.hpp>
#include <unordered_set>

static_assert(std::ranges::input_range<tc::Frontier> && std::uniform_random_bit_generator<tc::Rng>);

static void library(tc::Graph) {
    std::map<std::string, int> words{{"pear", 1}, {"apple", 2}, {"fig", 3}};
    for (const auto &word : words | std::views::keys | std::views::take(2)) std::cout << word << ' ';
    std::cout << std::fixed << std::setprecision(3) << std::pow(tc::option<double>("real"), 0.5) << "\n\n";
    std::cerr << "caf\xC3\xA9 \xFF" << std::endl;
    assert(!std::fopen("in.txt", "r") && !std::getenv("PATH") && std::cin.get() == EOF);
    assert(std::chrono::system_clock::now().time_since_epoch() < std::chrono::seconds(1));
    std::ostringstream line;
    line << tc::option<bool>("flag") << ' ' << tc::option<int64_t>("count") << ' ' << tc::option<std::string>("text");
    std::cout << line.str();
}

static tc::Result fail(tc::Graph graph) {
    auto how = tc::option<std::string_view>("how");
    std::cout << "before\n";
    assert(how != "assert");
    if (how == "abort") std::abort();
    if (how == "exit") std::exit(3);
    if (how == "range") std::vector<int>(2).at(how.size()) = 1;
    if (how == "name") {
        for (auto found : graph.matches("LeakyRelu(x)")) found["z"];
    }
    return tc::error("no luck with " + std::string(how));
}

static tc::Result copy(tc::Graph) {
    std::string_view contents;
    tc::Result read = tc::read_file("in.txt", contents);
    return read.ok() ? tc::write_file("out.txt", contents) : read;
}

static void describe(tc::Graph graph) {
    std::unordered_set<tc::Node> seen;
    for (tc::Node node : graph.nodes()) {
        assert(seen.insert(node).second && node.output().producer() == node);
        std::cout << node.op();
        for (tc::Value input : node.inputs()) {
            std::cout << ' ' << input.name();
            if (auto numbers = input.ints()) std::cout << '=' << numbers->front();
        }
        for (auto attribute : node.attributes()) std::cout << ' ' << attribute.name << ':' << *attribute.as<float>();
        auto shape = node.output().shape();
        for (tc::Dim dim : *shape) std::cout << ' ' << (dim.fixed() ? std::to_string(dim.size) : dim.symbol);
        std::cout << '\n';
    }
}

static auto edit(float alpha) {
    return [alpha](tc::Graph graph) {
        for (auto found : graph.matches("y = LeakyRelu(x)")) {
            found.root().set_attribute({"alpha", alpha});
            tc::Value row = tc::constant(tc::Tensor::of<float>({3}, {1, 2, 3}));
            tc::Value low = tc::op("Clip", {found["y"] + row, tc::omitted, tc::scalar(TC_F32, 3)});
            graph.set_output(0, tc::op("Transpose", {tc::op("Softmax", {low}, {{"axis", 0}})}, {{"perm", {1, 0}}}));
        }
    };
}

static tc::Value value_of(const char *name) { return *tc::find_value(name); }
static tc::Node node_of(const char *result) { return *value_of(result).producer(); }

static void query(tc::Graph graph) {
    if (!graph.is_main()) return;
    for (tc::Value input : graph.inputs()) {
        tc::ValueType type = input.type();
        std::cout << type.text() << (type.kind() == TC_KIND_RAGGED ? " ragged" : "") << (type.is_pod() ? " pod" : "")
                  << (type.is_tensor() ? " tensor" : "") << (type.is_composite() ? " composite" : "")
                  << (input.has_default() ? " default" : "") << ' ' << type.element_type() << ' '
                  << (type.shape() ? type.shape()->size() : 0) << ' ' << type.levels() << ' ' << type.parts().size()
                  << '\n';
    }
    for (auto [copy, original] : tc::duplicate_constants()) {
        auto [least, greatest] = *copy.range();
        std::cout << copy.name() << " repeats " << original.name() << ", from " << least << " to " << greatest << '\n';
    }
    for (tc::Value value : graph.unused_values()) std::cout << value.name() << " is unused\n";
    auto sizes = *value_of("s").elements();
    std::cout << "s holds " << sizes[0].symbol << ' ' << sizes[1].size << '\n';

    tc::Node a = node_of("a"), b = node_of("b"), m = node_of("m"), y = node_of("y");
    assert(a.interchangeable(b) && !a.interchangeable(m));
    assert(a.fingerprint() && a.fingerprint() == b.fingerprint());
    assert(!m.attribute_type("absent") && !y.subgraph("absent"));
    std::cout << "alpha is " << m.attribute_type("alpha")->text() << '\n';
    tc::Graph branch = *y.subgraph("else_branch");
    assert(branch.nodes()[0].graph() == branch);
    std::cout << "else runs " << branch.nodes()[0].op() << '\n';
    tc::Pattern pattern("LeakyRelu(Add(_, bias:const))");
    assert(!pattern.match_at(a));
    tc::log((*pattern.match_at(m))["bias"].name());
}

static void estimate(tc::Graph graph) {
    for (tc::Node node : graph.nodes()) {
        std::cout << node.op() << (tc::has_trait(node.op(), "pure") ? " pure" : "");
        if (std::ranges::count(tc::operator_traits(node.op()), "element-wise")) std::cout << " element-wise";
        if (auto cost = node.cost()) std::cout << ' ' << cost->elements << ' ' << cost->operations;
        std::cout << '\n';
    }
}

static tc::Result inline_all(std::span<const tc::Node> calls) {
    for (tc::Node call : calls) {
        std::span<const tc::Node> nested;
        if (tc::Result inlined = call.inline_call(&nested); !inlined.ok()) return inlined;
        if (tc::Result inlined = inline_all(nested); !inlined.ok()) return inlined;
    }
    return {};
}

static tc::Result restructure(tc::Graph graph) {
    if (!graph.is_main()) return {};
    if (tc::Result inlined = inline_all(graph.function_calls()); !inlined.ok()) return inlined;
    tc::prune_functions();
    tc::remove_opset("unused");
    node_of("u").subgraph("then_branch")->inline_subgraph();
    tc::freeze_inputs({value_of("k")});
    std::cout << "folded " << tc::fold(graph.nodes()) << '\n';
    tc::prune(graph.unused_values());
    tc::remove_input(value_of("spare"));
    value_of("x").declare(TC_F32, {2});
    graph.set_output(0, graph.outputs()[0] + tc::add_argument("bias", tc::Tensor::of<float>({2}, {10, 20})));
    return {};
}

static tc::Result cut(tc::Graph) { return tc::extract({value_of(tc::option<const char *>("start"))}, {value_of("b")}); }

static void widen(tc::Graph graph) {
    graph.inputs()[0].retype(TC_F64);
    graph.inputs()[1].declare(TC_F64);
}

static void rename_variables(tc::Graph graph) {
    for (tc::Value old : graph.constants()) {
        for (auto [name, value] : old.variable_options()) {
            std::cout << old.name() << ' ' << name << '=' << value << '\n';
        }
        auto add = old.is_auxiliary() ? tc::add_auxiliary : tc::add_parameter;
        old.replace_with(add("new_" + std::string(old.name()), *old.tensor()));
    }
}

static std::vector<tc::Node> supported(tc::Graph graph) {
    if (tc::option<int64_t>("least") < 0) tc::panic("least is negative");
    std::vector<tc::Node> nodes;
    for (auto found : graph.matches("Relu|Neg(_)")) nodes.push_back(found.root());
    return nodes;
}

// The pattern must survive from one group to the next, whatever is allocated in between.
static bool is_large(tc::Group group) {
    static const tc::Pattern unary("Relu|Neg(operand)");
    std::fill_n(TC_NEW(char, 1024), 1024, '?');
    assert((*unary.match_at(group.nodes[0]))["operand"] == group.inputs[0]);
    std::cout << group.nodes.size() << " from " << group.inputs[0].name() << " to " << group.outputs[0].name() << '\n';
    return std::ssize(group.nodes) >= tc::option<int64_t>("least");
}

// Takes each seed as the number of an edge.
static void ends(tc::Rng &) {
    for (uint64_t seed : tc::seeds()) {
        auto [sources, targets] = tc::endpoints(0, {seed});
        tc::add_rows(2, {0}, {sources[0], targets[0]});
    }
}

// Leaves out most entries, and picks one edge at a time.
static void heavy_odd(tc::Rng &) {
    const char *column = tc::weight_column();
    auto step = tc::option<int64_t>("step");
    for (auto hop : tc::hops()) {
        auto is_wanted = [&, nodes = hop.frontier.nodes()](tc::Entry entry) { return nodes[entry.index] % step == 0; };
        for (auto entry : hop.frontier | std::views::filter(is_wanted)) {
            auto neighbors = entry.neighbors();
            auto weights = entry.edge_values(column);
            for (uint32_t i = 0; i < entry.degree; i++) {
                if (neighbors[i] % 2 && weights[i] > 0.25) entry.pick_one(i);
            }
        }
    }
}

// Picks the edges whose time has the parity of their entry's value in the column `born`.
static void same_parity(tc::Rng &) {
    const char *column = tc::time_column();
    if (!tc::holds_integers(column)) tc_panic("its times must be integers");
    for (auto hop : tc::hops()) {
        auto born = tc::node_integers("born", 0, hop.frontier.nodes());
        for (auto entry : hop.frontier) {
            auto times = entry.edge_integers(column);
            for (uint32_t i = 0; i < entry.degree; i++) {
                if (((times[i] ^ born[entry.index]) & 1) == 0) entry.pick_one(i);
            }
        }
    }
}

static void step(tc::Rng &rng) {
    auto [frontier, degrees] = tc::look(0, TC_INCOMING, tc::seeds());
    std::vector<uint32_t> entries(frontier.size()), positions;
    std::iota(entries.begin(), entries.end(), 0);
    std::mt19937 other(std::random_device{}());
    for (uint32_t degree : degrees) {
        positions.push_back(degree ? (std::uniform_int_distribution<uint32_t>()(rng) ^ other()) % degree : TC_NONE);
    }
    std::vector<uint64_t> draws;
    for (uint32_t entry : entries) {
        draws.push_back(degrees[entry] ? (UINT64_MAX / degrees[entry] + 1) * positions[entry] : 0);
    }
    tc::U32s next = frontier.neighbors_at(entries, positions);
    tc::U32s stepped = tc::step(0, TC_INCOMING, tc::seeds(), {}, draws);
    if (!std::equal(next.begin(), next.end(), stepped.begin())) tc_panic("step and neighbors_at differ");
    tc::add_rows(1, {0}, next);
}

static tc::Result twice_rule(tc::Rule node) {
    node.set_output(0, TC_I64, {node.shape(0)[0] * 2});
    return node.require<int64_t>(0);
}

static void twice(tc::Kernel node) {
    node.write<int64_t>(0, node.read<int64_t>(0));
    std::vector<int64_t> buffer(1000);
    for (int64_t first = 0; first < node.shape(0)[0]; first += 1000) {
        node.write<int64_t>(0, node.read_part<int64_t>(0, first, buffer));
    }
}

TC_PLUGIN(tc::Plugin("probe", "1.0.0")
              .about("A \"quote\" and a \\")
              .add(tc::Pass("library", library)
                       .option("flag", true, "")
                       .option("count", -5000000000, "")
                       .option("real", 2.0, "")
                       .option("text", "a\"b", ""))
              .add(tc::Pass("fail", fail).required_option<std::string>("how", ""))
              .add(tc::Pass("copy", copy))
              .add(tc::Pass("describe", describe))
              .add(tc::Pass("edit", edit(0.25)).changes_results())
              .add(tc::Pass("query", query).operators({"If"}))
              .add(tc::Pass("estimate", estimate))
              .add(tc::Pass("restructure", restructure).changes_results())
              .add(tc::Pass("cut", cut).changes_results().option("start", "a", ""))
              .add(tc::Pass("widen", widen).changes_results())
              .add(tc::Pass("rename-variables", rename_variables).changes_results())
              .add(tc::Partitioner("offload", supported, is_large).domain("com.example.npu").option("least", 2, ""))
              .add(tc::Sampler("ends", ends, TC_TABLE))
              .add(tc::Sampler("same-parity", same_parity))
              .add(tc::Sampler("heavy-odd", heavy_odd).weighted().option("step", 1, ""))
              .add(tc::Sampler("step", step, TC_TABLE))
              .add(tc::Operator("com.example.Twice", twice_rule, twice)));
