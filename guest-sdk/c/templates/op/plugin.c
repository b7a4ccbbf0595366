// A custom operator: `alpha * tanh(x)`.

#include <math.h>
#include <tensorcell.h>

// Gives the result's type, before there is any data.
static tc_result rule(void) {
    TC_TRY(tc_require(0, TC_F32));
    return tc_like_input();
}

static tc_result kernel(void) {
    float alpha = tc_float_or(tc_own_attribute("alpha"), 1);
    TC_EACH_PIECE(piece, 0) {
        float *x = piece.data;
        for (size_t i = 0; i < piece.bytes / sizeof *x; i++) x[i] = alpha * tanhf(x[i]);
        tc_write_output(0, TC_F32, x, piece.bytes);
    }
    return TC_OK;
}

TC_PLUGIN(
    .name = "{{name}}",
    .version = "0.1.0",
    .operators = TC_OPERATORS({
        .name = "com.example.ScaledTanh",
        .about = "alpha * tanh(x), for float32",
        .rule = rule,
        .kernel = kernel,
        .inputs = 1,
        .pure = true,
    })
);
