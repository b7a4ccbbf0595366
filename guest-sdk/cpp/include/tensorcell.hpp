// Write Tensorcell plugins in C++20, without exceptions.
//
// This wraps the C SDK, whose functions and generated bindings can be used beside it. The spans and views that it
// returns live until the pass, the sampler, the rule or the kernel returns.

#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdio>
#include <cstring>
#include <iterator>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tensorcell.h"
#include "tensorcell/host.hpp"
#include "tensorcell/tensor.hpp"
#include "tensorcell/arrays.hpp"
#include "tensorcell/types.hpp"
#include "tensorcell/value.hpp"
#include "tensorcell/node.hpp"
#include "tensorcell/pattern.hpp"
#include "tensorcell/graph.hpp"
#include "tensorcell/edit.hpp"
#include "tensorcell/structure.hpp"
#include "tensorcell/signature.hpp"
#include "tensorcell/subgraphs.hpp"
#include "tensorcell/variables.hpp"
#include "tensorcell/registry.hpp"
#include "tensorcell/opsets.hpp"
#include "tensorcell/report.hpp"
#include "tensorcell/operands.hpp"
#include "tensorcell/sampling.hpp"
#include "tensorcell/sampler_arrays.hpp"
#include "tensorcell/plugin.hpp"
