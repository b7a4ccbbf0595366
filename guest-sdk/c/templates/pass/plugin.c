// A graph pass: `x * a * b` becomes `x * (a * b)`.

#include <stdio.h>
#include <tensorcell.h>

static tc_result fuse_mul(tc_graph graph) {
    int merged = 0;
    TC_EACH_MATCH(found, graph, "Mul(Mul(x, a:scalar), b:scalar)") {
        // This adds a node over two constants, which the host computes when the pass ends.
        tc_value factor = TC_OP("Mul", tc_matched(found, "a"), tc_matched(found, "b"));
        tc_replace_match(found, TC_OP("Mul", tc_matched(found, "x"), factor));
        merged++;
    }
    printf("merged %d\n", merged);
    return TC_OK;
}

TC_PLUGIN(
    .name = "{{name}}",
    .version = "0.1.0",
    .passes = TC_PASSES({
        .name = "fuse-mul",
        .about = "Merges two multiplications by scalars into one",
        .run = fuse_mul,
        .operators = TC_NAMES("Mul"),
    })
);
