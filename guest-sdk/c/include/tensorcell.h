// Write Tensorcell plugins in C.
//
// This is a thin layer over the WIT. The host checks every call, and one that it refuses stops the plugin with a
// clear message, so few functions here return errors. What they return needs no freeing: see `tc_alloc`.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "tensorcell/host.h"
#include "tensorcell/tensor.h"
#include "tensorcell/graph.h"
#include "tensorcell/structure.h"
#include "tensorcell/types.h"
#include "tensorcell/variables.h"
#include "tensorcell/registry.h"
#include "tensorcell/opsets.h"
#include "tensorcell/operands.h"
#include "tensorcell/arrays.h"
#include "tensorcell/signature.h"
#include "tensorcell/subgraphs.h"
#include "tensorcell/report.h"
#include "tensorcell/rng.h"
#include "tensorcell/sampling.h"
#include "tensorcell/sampler_arrays.h"
#include "tensorcell/plugin.h"

#ifdef __cplusplus
}
#endif
