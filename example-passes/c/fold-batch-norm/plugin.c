// Folds a BatchNormalization into the Conv before it. The host does the arithmetic on the weights.

#include <tensorcell.h>

#define PATTERN "BatchNormalization(conv = Conv(x, w:const, b:const?), scale:const, shift:const, mean:const, var:const)"

static bool is_float(tc_value value) { return tc_element_type(value) == TC_F32; }

static tc_result fold(tc_graph graph) {
    TC_EACH_MATCH(found, graph, PATTERN) {
        tc_value w = tc_matched(found, "w"), b = tc_matched(found, "b"), conv = tc_matched(found, "conv");
        tc_value scale = tc_matched(found, "scale"), mean = tc_matched(found, "mean");
        bool is_training = tc_node_wiring(found.root).outputs.count > 1;
        if (is_training || !is_float(w) || !is_float(scale) || !is_float(mean)) continue;

        tc_value var = tc_matched(found, "var");
        float epsilon = tc_float_or(tc_node_attribute(found.root, "epsilon"), 1e-5f);
        tc_value padded = TC_OP("Add", var, tc_add_scalar(tc_element_type(var), epsilon));
        tc_value factor = TC_OP("Div", scale, TC_OP("Sqrt", padded));

        size_t rank = tc_shape(w).count;
        int64_t *per_filter = TC_NEW(int64_t, rank);
        for (size_t axis = 0; axis < rank; axis++) per_filter[axis] = axis == 0 ? -1 : 1;
        tc_value column = TC_OP("Reshape", factor, tc_add_ints((tc_ints){per_filter, rank}));
        tc_set_input(tc_producer(conv), 1, TC_OP("Mul", w, column));

        tc_value centred = TC_HAS(b) ? TC_OP("Sub", b, mean) : TC_OP("Neg", mean);
        tc_set_input(tc_producer(conv), 2, TC_OP("Add", TC_OP("Mul", centred, factor), tc_matched(found, "shift")));
        tc_replace_match(found, conv);
    }
    return TC_OK;
}

TC_PLUGIN(
    .name = "fold-batch-norm",
    .version = "1.0.0",
    .passes = TC_PASSES({
        .name = "fold-batch-norm",
        .about = "Folds BatchNormalization into Conv",
        .run = fold,
        .operators = TC_NAMES("BatchNormalization"),
    })
);
