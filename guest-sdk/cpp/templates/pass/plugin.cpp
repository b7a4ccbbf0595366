// A graph pass: `x * a * b` becomes `x * (a * b)`.

#include <tensorcell.hpp>

static void fuse_mul(tc::Graph graph) {
    int merged = 0;
    for (auto found : graph.matches("Mul(Mul(x, a:scalar), b:scalar)")) {
        // This adds a node over two constants, which the host computes when the pass ends.
        tc::Value factor = found["a"] * found["b"];
        found.replace_with(found["x"] * factor);
        merged++;
    }
    std::printf("merged %d\n", merged);
}

TC_PLUGIN(tc::Plugin("{{name}}", "0.1.0")
              .add(tc::Pass("fuse-mul", fuse_mul).about("Merges two multiplications by scalars into one").operators({"Mul"})));
