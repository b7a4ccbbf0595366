// The node that a type rule or a kernel is called for.

#include "internal.h"

/// Small enough to stay in the nearest cache between its copy in and its copy out.
enum { PIECE_BYTES = 16 << 10 };

int64_t tc_domain_version(void) { return wit_operands_domain_version(); }
uint32_t tc_input_count(void) { return wit_operands_input_count(); }
uint32_t tc_output_count(void) { return wit_operands_output_count(); }
tc_type tc_input_type(uint32_t input) { return wit_operands_input_type(input); }
tc_type tc_output_type(uint32_t output) { return wit_operands_output_type(output); }

tc_attribute tc_own_attribute(const char *name) {
    wit_graph_attribute_value_t got;
    return tc_lift_attribute(name, wit_operands_read_attribute(TEXT(name), &got) ? &got : NULL);
}

tc_result tc_require(uint32_t input, tc_type type) {
    static const char *const names[] = {
        [TC_F32] = "float32", [TC_U8] = "uint8",   [TC_I8] = "int8",       [TC_U16] = "uint16",  [TC_I16] = "int16",
        [TC_I32] = "int32",   [TC_I64] = "int64",  [TC_BOOL] = "bool",     [TC_F16] = "float16", [TC_F64] = "float64",
        [TC_U32] = "uint32",  [TC_U64] = "uint64", [TC_BF16] = "bfloat16",
    };
    if (tc_input_type(input) == type) return TC_OK;
    if (type <= TC_BF16 && names[type]) return tc_error("its input %u must hold %s", input, names[type]);
    return tc_error("its input %u must hold ONNX's element type %u", input, type);
}

tc_dims tc_input_dims(uint32_t input) {
    wit_operands_list_dimension_t got;
    wit_operands_input_shape(input, &got);
    return tc_lift_dims(got.ptr, got.len);
}

tc_dims tc_input_elements(uint32_t input) {
    wit_operands_list_dimension_t got;
    return wit_operands_input_elements(input, &got) ? tc_lift_dims(got.ptr, got.len) : (tc_dims){0};
}

tc_dim tc_combine(tc_dim a, const char *operation, tc_dim b) {
    wit_graph_dimension_t left = tc_lower_dim(a), right = tc_lower_dim(b), got;
    wit_operands_combine(TEXT(operation), &left, &right, &got);
    return tc_lift_dim(got);
}

void tc_set_output_type(uint32_t output, tc_type type, tc_dims shape) {
    wit_operands_set_output_type(output, type, &(wit_operands_list_dimension_t){tc_lower_dims(shape), shape.count});
}

tc_result tc_like_input(void) {
    tc_set_output_type(0, tc_input_type(0), tc_input_dims(0));
    return TC_OK;
}

tc_ints tc_input_shape(uint32_t input) {
    tc_dims dims = tc_input_dims(input);
    int64_t *sizes = TC_NEW(int64_t, dims.count);
    for (size_t i = 0; i < dims.count; i++) {
        if (!dims.items[i].is_fixed) tc_panic("input %u has no fixed shape yet; a rule reads its dimensions", input);
        sizes[i] = dims.items[i].size;
    }
    return (tc_ints){sizes, dims.count};
}

tc_ints tc_output_shape(uint32_t output) {
    RETURN_LIST(tc_ints, wit_list_u64_t, wit_operands_output_shape(output, &got));
}

tc_tensor tc_read_input(uint32_t input) {
    wit_list_u8_t got;
    wit_operands_read_input(input, 0, UINT32_MAX, &got);
    return (tc_tensor){tc_input_type(input), tc_input_shape(input), got.ptr, got.len};
}

size_t tc_read_part(uint32_t input, uint64_t offset, void *buffer, size_t bytes) {
    wit_list_u8_t got;
    tc_receive_into(buffer);
    wit_operands_read_input(input, offset, bytes, &got);
    return got.len;
}

void tc_write_output(uint32_t output, tc_type type, const void *data, size_t bytes) {
    // The host ignores an output that the node does not have, but has no shape for it.
    if (output >= tc_output_count()) return;
    tc_mark mark = tc_set_mark();
    tc_ints shape = tc_output_shape(output);
    wit_operands_write_output(output, type, WIT_LIST(wit_list_u64_t, shape), &(wit_list_u8_t){(uint8_t *)data, bytes});
    tc_release(mark);
}

tc_piece tc_pieces(uint32_t input) { return (tc_piece){.data = tc_alloc(PIECE_BYTES, 1), .input = input}; }

bool tc_next_piece(tc_piece *piece) {
    if (piece->bytes > 0 && piece->bytes < PIECE_BYTES) return false;
    piece->offset += piece->bytes;
    piece->bytes = tc_read_part(piece->input, piece->offset, piece->data, PIECE_BYTES);
    return piece->bytes > 0;
}
