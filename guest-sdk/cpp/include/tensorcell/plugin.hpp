// Declaring what a plugin offers. The texts are not copied, so give literals.

#pragma once

/// Declares the plugin, once, from an expression that gives a `tc::Plugin`.
#define TC_PLUGIN(...)                                \
    extern "C" const tc_plugin *tc_declared() {       \
        static const tc::Plugin plugin = __VA_ARGS__; \
        return &plugin.raw;                           \
    }                                                 \
    static_assert(true)

namespace tc {
namespace detail {

/// A copy of a table that ends with an entry of zeros, with one more item. It lives as long as the instance.
template <class T> const T *append(const T *table, size_t &count, T item) {
    T *longer = new T[count + 2]{};
    *std::copy_n(table, count, longer) = item;
    count++;
    return longer;
}

/// Calls a function that returns a `Result` or nothing.
template <class Function, class Argument> tc_result call(Function &function, Argument &&argument) {
    if constexpr (std::is_void_v<decltype(function(argument))>) return function(argument), nullptr;
    else return Result(function(argument)).message;
}

template <class T> T &own_data() { return *static_cast<T *>(const_cast<void *>(tc_own_data())); }

/// What passes, samplers and partitioners share.
template <class Self, class Raw> class WithOptions {
    size_t options = 0;

    template <class T> Self &declare(const char *name, T value, const char *help, bool required) {
        tc_option option{name, help, TC_OPTION_STRING, required, 0, 0, nullptr};
        if constexpr (std::same_as<T, bool>) option.type = TC_OPTION_BOOL, option.integer = value;
        else if constexpr (std::integral<T>) option.type = TC_OPTION_INT, option.integer = value;
        else if constexpr (std::floating_point<T>) option.type = TC_OPTION_FLOAT, option.real = value;
        else if constexpr (std::is_pointer_v<T>) option.text = value;
        raw.options = append(raw.options, options, option);
        return self();
    }

  protected:
    Self &self() { return static_cast<Self &>(*this); }

  public:
    Raw raw{};

    /// Describes it in one line.
    Self &about(const char *line) { return raw.about = line, self(); }

    /// Declares an option of the default's type. Read it with `tc::option`.
    template <class T> Self &option(const char *name, T fallback, const char *help) {
        static_assert(std::is_arithmetic_v<T> || std::is_pointer_v<T>, "a default is a number, a bool or a literal");
        return declare(name, fallback, help, false);
    }

    /// Declares an option that the user must give.
    template <class T> Self &required_option(const char *name, const char *help) {
        return declare(name, T{}, help, true);
    }
};

} // namespace detail

class Pass : public detail::WithOptions<Pass, tc_pass> {
    size_t operator_count = 0;

  public:
    /// A pass that calls `run` with the main `Graph`, and then with each nested one.
    template <std::invocable<Graph> Run> Pass(const char *name, Run run) {
        raw.name = name;
        raw.data = new Run(run);
        raw.run = [](tc_graph graph) { return detail::call(detail::own_data<Run>(), Graph{graph}); };
    }

    /// Lets the host skip it when none of these occurs in the model.
    Pass &operators(std::initializer_list<const char *> names) {
        for (const char *name : names) raw.operators = detail::append(raw.operators, operator_count, name);
        return *this;
    }

    /// Declares that the model may compute something else afterwards. The pass then runs only when it is named.
    Pass &changes_results() { return raw.changes_results = true, *this; }

    /// Declares that it approximates: results may move by this share of a tensor's largest element. The pass is checked
    /// to that tolerance, and runs only when it is named.
    Pass &tolerance(double share) { return raw.tolerance = share, *this; }

    /// Has it called for the body of each function too, and for the graphs nested in those.
    Pass &visits_functions() { return raw.visits_functions = true, *this; }
    /// Declares that it is written for this opset, so that the host converts the model to it first.
    Pass &opset(uint32_t version) { return raw.opset = version, *this; }
};

struct Sampler : detail::WithOptions<Sampler, tc_sampler> {
    /// A sampler that calls `run` with an `Rng` for each batch. Its kind says how it answers: with `Entry::pick`,
    /// `add_rows` or `add_subgraph_nodes`.
    template <std::invocable<Rng &> Run> Sampler(const char *name, Run run, tc_sampler_kind kind = TC_NEIGHBORS) {
        raw.name = name;
        raw.kind = kind;
        raw.data = new Run(run);
        raw.run = [](tc_rng *rng) { return detail::call(detail::own_data<Run>(), Rng{*rng}); };
    }

    /// Lets the caller give it a weight column.
    Sampler &weighted() { return raw.weighted = true, *this; }
    /// Makes each hop expand all nodes so far, and not only the new ones, unless the caller says otherwise.
    Sampler &expands_all() { return raw.expands_all = true, *this; }
    /// Gives the batch every edge among its nodes, unless the caller says otherwise.
    Sampler &induced() { return raw.induced = true, *this; }
    /// Declares that it must see every edge. The host then refuses excluded edges and times.
    Sampler &whole_graph() { return raw.whole_graph = true, *this; }
    /// Gives each seed a subgraph of its own, so that every entry belongs to one.
    Sampler &disjoint() { return raw.disjoint = true, *this; }
    /// Hides from each group of seeds the edges between them, unless the caller says otherwise.
    Sampler &exclude_links() { return raw.exclude_links = true, *this; }
    /// Makes a table or a subgraph sampler need a fanout, which it reads with `fanouts`.
    Sampler &takes_fanout() { return raw.takes_fanout = true, *this; }
    /// Lets the seeds of a table or a subgraph be at either end of any edge type.
    Sampler &any_seed_type() { return raw.any_seed_type = true, *this; }
};

struct Operator {
    tc_operator raw{};

    /// An operator with one input and one output. `name` is written `com.acme.Gelu`.
    template <std::invocable<Rule> Infer, std::invocable<Kernel> Compute>
    Operator(const char *name, Infer rule, Compute kernel) {
        using Both = std::pair<Infer, Compute>;
        raw.name = name;
        raw.inputs = 1;
        raw.data = new Both(rule, kernel);
        raw.rule = [] { return detail::call(detail::own_data<Both>().first, Rule{}); };
        raw.kernel = [] { return detail::call(detail::own_data<Both>().second, Kernel{}); };
    }

    /// Describes it in one line.
    Operator &about(const char *line) { return raw.about = line, *this; }
    /// The first version of its domain that has it; by default 1.
    Operator &opset(uint32_t version) { return raw.opset = version, *this; }
    /// How many inputs a node must have, and how many more it may.
    Operator &inputs(uint32_t required, uint32_t optional = 0) {
        return raw.inputs = required, raw.optional_inputs = optional, *this;
    }
    /// How many outputs a node may have.
    Operator &outputs(uint32_t count) { return raw.outputs = count, *this; }
    /// Promises that equal inputs give equal results, with no other effect, so that nodes can be folded and merged.
    Operator &pure() { return raw.pure = true, *this; }

    /// `build` computes a node's results with ONNX's operators, as a pass would, and returns a `Value` or a range of
    /// them. The host checks them against the kernel and saves them as a function, so that the model runs without the
    /// plugin.
    template <std::invocable<Node> Build> Operator &fallback(Build build) {
        raw.fallback_data = new Build(build);
        raw.fallback = [](tc_node node, tc_value *results) -> tc_result {
            auto built = detail::own_data<Build>()(Node{node});
            if constexpr (std::same_as<decltype(built), Value>) results[0] = built;
            else std::copy_n(std::begin(built), std::min(std::size(built), Node{node}.outputs().size()), results);
            return TC_OK;
        };
        return *this;
    }

    /// The opset that the fallback is written for; by default the model's own.
    Operator &fallback_opset(uint32_t version) { return raw.fallback_opset = version, *this; }
};

/// Nodes that the host offers to turn into one call of a function.
struct Group {
    /// In topological order.
    std::span<const Node> nodes;
    /// What the nodes read from outside the group, constants included.
    std::span<const Value> inputs;
    /// What the rest of the model reads from them.
    std::span<const Value> outputs;
};

/// Says which nodes a backend supports. The host groups them, and turns each group into a call of a function.
struct Partitioner : detail::WithOptions<Partitioner, tc_partitioner> {
    /// `supported` is called with the main `Graph` and with each nested one, and returns a range of its nodes.
    /// `accept` is called with each `Group`, and returns false for one that should stay as it is.
    template <std::invocable<Graph> Supported, std::predicate<Group> Accept>
    Partitioner(const char *name, Supported supported, Accept accept) {
        using Both = std::pair<Supported, Accept>;
        raw.name = name;
        raw.data = new Both(supported, accept);
        raw.supported = [](tc_graph graph, tc_nodes *nodes) -> tc_result {
            std::vector<Node> listed;
            for (Node node : detail::own_data<Both>().first(Graph{graph})) listed.push_back(node);
            tc_node *items = TC_NEW(tc_node, listed.size());
            std::copy(listed.begin(), listed.end(), items);
            *nodes = {items, listed.size()};
            return TC_OK;
        };
        raw.accept = [](tc_group offered, bool *accepted) -> tc_result {
            using detail::view;
            Group group{view<Node>(offered.nodes), view<Value>(offered.inputs), view<Value>(offered.outputs)};
            *accepted = detail::own_data<Both>().second(group);
            return TC_OK;
        };
    }

    /// A partitioner that accepts every group.
    template <std::invocable<Graph> Supported>
    Partitioner(const char *name, Supported supported) : Partitioner(name, supported, [](Group) { return true; }) {}

    /// The domain of the functions that the host makes; by default `partition.NAME`.
    Partitioner &domain(const char *name) { return raw.domain = name, *this; }
};

class Plugin {
    size_t passes = 0, samplers = 0, operators = 0, partitioners = 0;

  public:
    tc_plugin raw{};

    Plugin(const char *name, const char *version) { raw.name = name, raw.version = version; }

    /// Describes it in one line.
    Plugin &about(const char *line) { return raw.about = line, *this; }
    /// Unless the user names some, passes run in the order in which they are added.
    Plugin &add(const Pass &pass) { return raw.passes = detail::append(raw.passes, passes, pass.raw), *this; }
    Plugin &add(const Sampler &sampler) {
        return raw.samplers = detail::append(raw.samplers, samplers, sampler.raw), *this;
    }
    Plugin &add(const Operator &op) { return raw.operators = detail::append(raw.operators, operators, op.raw), *this; }
    /// Unless the user names some, partitioners run after the passes.
    Plugin &add(const Partitioner &partitioner) {
        return raw.partitioners = detail::append(raw.partitioners, partitioners, partitioner.raw), *this;
    }
};

} // namespace tc
