// A custom operator: `alpha * tanh(x)`.

#include <cmath>
#include <tensorcell.hpp>

// Gives the result's type, before there is any data.
static tc::Result rule(tc::Rule node) {
    node.set_output(0, TC_F32, node.shape(0));
    return node.require<float>(0);
}

static tc::Result kernel(tc::Kernel node) {
    float alpha = node.attribute<float>("alpha").value_or(1);
    return node.map<float>([&](float x) { return alpha * std::tanh(x); });
}

TC_PLUGIN(tc::Plugin("{{name}}", "0.1.0")
              .add(tc::Operator("com.example.ScaledTanh", rule, kernel).about("alpha * tanh(x), for float32").pure()));
