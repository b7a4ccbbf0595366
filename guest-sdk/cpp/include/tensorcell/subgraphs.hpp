// Building subgraphs and functions, and reading other models.

#pragma once

namespace tc {

/// Until its end, makes a graph the current one, which gets new nodes and constants.
class InGraph {
    tc_graph outer;

  public:
    [[nodiscard]] explicit InGraph(Graph graph) : outer(tc_enter_graph(graph)) {}
    InGraph(const InGraph &) = delete;
    ~InGraph() { tc_enter_graph(outer); }
};

/// A function that gives a new graph its inputs, nodes and outputs. It cannot return a `Result`, which would be lost.
template <class Function>
concept GraphBuilder = std::is_void_v<std::invoke_result_t<Function &, Graph>>;

/// A graph for an attribute of a new node of the current graph, as in `op("Loop", {n, omitted, x}, {{"body", body}})`.
/// It is the current one while `build` runs, and its nodes may read the values of the graphs around it.
Graph new_graph(GraphBuilder auto build) {
    Graph graph{tc_new_graph()};
    InGraph current(graph);
    build(graph);
    return graph;
}

/// Defines a function such as `com.acme.Block`, which `op` can then call. Its body is the current graph while `build`
/// runs. Its attributes are those that its nodes refer to with a `Parameter`, and those in `defaults`.
void define_function(Text op, List<Attribute> defaults, GraphBuilder auto build) {
    Graph body{tc_new_function_body()};
    InGraph current(body);
    build(body);
    tc_define_function(op.c_str, body, detail::c_list<tc_attributes>(defaults));
}

void define_function(Text op, GraphBuilder auto build) { define_function(op, {}, build); }

/// Reads another model from the folder granted with `--allow-read`, as a graph to `copy`. Its functions are inlined,
/// and it is converted to this model's opset.
inline Result load_model(Text path, Graph &graph) { return {tc_load_model(path.c_str, &graph)}; }

/// Adds the tensors of a `.safetensors` or `.npz` file in that folder to `arrays`, by name.
inline Result load_arrays(Text path, std::map<std::string, Array> &arrays) {
    tc_named_arrays loaded{};
    Result result{tc_load_arrays(path.c_str, &loaded)};
    for (auto [name, array] : detail::view<tc_named_array>(loaded)) arrays[name] = Array(array);
    return result;
}

} // namespace tc
