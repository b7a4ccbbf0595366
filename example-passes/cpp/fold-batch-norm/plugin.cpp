// Folds a BatchNormalization into the Conv before it. The host does the arithmetic on the weights.

#include <tensorcell.hpp>

constexpr auto PATTERN =
    "BatchNormalization(conv = Conv(x, w:const, b:const?), scale:const, shift:const, mean:const, var:const)";

static void fold(tc::Graph graph) {
    auto is_float = [](tc::Value value) { return value.element_type() == TC_F32; };
    for (auto found : graph.matches(PATTERN)) {
        tc::Value w = found["w"], scale = found["scale"], mean = found["mean"];
        bool is_training = found.root().outputs().size() > 1;
        if (is_training || !is_float(w) || !is_float(scale) || !is_float(mean)) continue;

        tc::Value factor = scale / sqrt(found["var"] + found.root().attribute<float>("epsilon").value_or(1e-5f));
        std::vector<int64_t> per_filter(w.shape()->size(), 1);
        per_filter.at(0) = -1;

        tc::Node conv = found.node("conv");
        auto b = found.get("b");
        conv.set_input(1, w * factor.reshape(per_filter));
        conv.set_input(2, (b ? *b - mean : -mean) * factor + found["shift"]);
        found.replace_with(found["conv"]);
    }
}

TC_PLUGIN(tc::Plugin("fold-batch-norm", "1.0.0")
              .add(tc::Pass("fold-batch-norm", fold)
                       .about("Folds BatchNormalization into Conv")
                       .operators({"BatchNormalization"})));
