// Element types, dimensions, tensors and attributes.

#pragma once

/// The type of a tensor's elements, as ONNX's number for it.
typedef uint32_t tc_type;
enum {
    TC_UNKNOWN = 0,
    TC_F32 = 1,
    TC_U8 = 2,
    TC_I8 = 3,
    TC_U16 = 4,
    TC_I16 = 5,
    TC_I32 = 6,
    TC_I64 = 7,
    TC_STRING = 8,
    TC_BOOL = 9,
    TC_F16 = 10,
    TC_F64 = 11,
    TC_U32 = 12,
    TC_U64 = 13,
    TC_BF16 = 16,
};

/// The size of one axis. It is unknown if it is not fixed and has no symbol.
typedef struct {
    bool is_fixed;
    int64_t size;
    /// A name, or a formula of names. Equal texts are equal sizes in every run.
    const char *symbol;
} tc_dim;
typedef TC_LIST(tc_dim) tc_dims;
#define TC_DIMS(...) TC_LIST_OF(tc_dims, tc_dim, __VA_ARGS__)
/// The shape of a scalar.
#define TC_NO_AXES ((tc_dims){(tc_dim[1]){{0}}, 0})
/// No shape, where one may be absent.
#define TC_ANY_RANK ((tc_dims){NULL, 0})

tc_dim tc_fixed(int64_t size);
/// A dynamic size, such as `N`. The text is not copied.
tc_dim tc_symbolic(const char *name);
/// Whether two sizes are equal in every run.
bool tc_same_dim(tc_dim a, tc_dim b);

/// A dense tensor in the plugin's own memory, in row-major order. Where one may be absent, `data` is then NULL.
typedef struct {
    tc_type type;
    tc_ints shape;
    const void *data;
    size_t bytes;
} tc_tensor;

/// The main graph, whose id is 0, or another.
typedef struct { uint32_t id; } tc_graph;

typedef enum {
    TC_ABSENT,
    TC_INTEGER,
    TC_REAL,
    TC_TEXT,
    TC_TENSOR,
    TC_INTEGERS,
    TC_REALS,
    TC_TEXTS,
    /// Only for `tc_add_node`. To read one, use `tc_node_subgraph`.
    TC_GRAPH,
    /// In the body of a function: each call supplies the value. To read these, use `tc_node_references`.
    TC_PARAMETER,
} tc_attribute_kind;

/// An attribute of the enclosing function.
typedef struct {
    const char *name;
    /// `TC_ABSENT` for a type that has no kind here.
    tc_attribute_kind kind;
} tc_parameter;

/// An attribute. The field that `kind` names holds its value, and the others are zero.
typedef struct {
    const char *name;
    tc_attribute_kind kind;
    int64_t integer;
    float real;
    const char *text;
    tc_tensor tensor;
    tc_ints integers;
    tc_floats reals;
    tc_strings texts;
    tc_graph graph;
    tc_parameter parameter;
} tc_attribute;
typedef TC_LIST(tc_attribute) tc_attributes;
#define TC_ATTRIBUTES(...) TC_LIST_OF(tc_attributes, tc_attribute, __VA_ARGS__)
#define TC_NO_ATTRIBUTES ((tc_attributes){NULL, 0})

#define TC_INT_ATTRIBUTE(key, value) ((tc_attribute){.name = (key), .kind = TC_INTEGER, .integer = (value)})
#define TC_FLOAT_ATTRIBUTE(key, value) ((tc_attribute){.name = (key), .kind = TC_REAL, .real = (value)})
#define TC_STRING_ATTRIBUTE(key, value) ((tc_attribute){.name = (key), .kind = TC_TEXT, .text = (value)})
#define TC_TENSOR_ATTRIBUTE(key, value) ((tc_attribute){.name = (key), .kind = TC_TENSOR, .tensor = (value)})
#define TC_INTS_ATTRIBUTE(key, list) ((tc_attribute){.name = (key), .kind = TC_INTEGERS, .integers = (list)})
#define TC_FLOATS_ATTRIBUTE(key, list) ((tc_attribute){.name = (key), .kind = TC_REALS, .reals = (list)})
/// A graph from `tc_new_graph`, as the body of a `Loop` or a branch of an `If`.
#define TC_GRAPH_ATTRIBUTE(key, value) ((tc_attribute){.name = (key), .kind = TC_GRAPH, .graph = (value)})
/// In the body of a function: `TC_PARAMETER_ATTRIBUTE("alpha", "slope", TC_REAL)` takes the call's `slope` as `alpha`.
#define TC_PARAMETER_ATTRIBUTE(key, source, type) \
    ((tc_attribute){.name = (key), .kind = TC_PARAMETER, .parameter = {(source), (type)}})

// An attribute's value, or `fallback` if it is absent or of another kind.
int64_t tc_int_or(tc_attribute attribute, int64_t fallback);
float tc_float_or(tc_attribute attribute, float fallback);
const char *tc_string_or(tc_attribute attribute, const char *fallback);
