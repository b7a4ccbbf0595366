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
    tc::add_rows(1, {0}, frontier.neighbors_at(entries, positions));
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
              .add(tc::Sampler("same-parity", same_parity))
              .add(tc::Sampler("heavy-odd", heavy_odd).weighted().option("step", 1, ""))
              .add(tc::Sampler("step", step, TC_TABLE))
              .add(tc::Operator("com.example.Twice", twice_rule, twice)));
