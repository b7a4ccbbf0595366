// Arrays in the host. A call that succeeds leaves nothing in the allocator, so a long loop needs no marks.

#include "internal.h"

#define HANDLES(list) WIT_LIST(wit_arrays_list_array_t, list)

/// The items of an index.
enum { NEXT_ARRAY = 0, SLICE = 2, ELLIPSIS = 4 };

tc_result tc_array_from(tc_tensor tensor, tc_array *result) {
    wit_graph_tensor_t lowered = tc_lower_tensor(tensor);
    wit_arrays_failure_t failure;
    if (wit_arrays_from_bytes(lowered.element_type, &lowered.shape, &lowered.data, &result->handle, &failure))
        return TC_OK;
    return (const char *)failure.message.ptr;
}

tc_array tc_array_integer(int64_t number) { return (tc_array){wit_arrays_from_integer(number)}; }
tc_array tc_array_real(double number) { return (tc_array){wit_arrays_from_real(number)}; }
void tc_array_release(tc_array array) { wit_arrays_release(array.handle); }

/// A tensor with the array's type and shape, and no data.
static tc_tensor describe(tc_array array) {
    wit_tuple2_u32_list_u64_t got;
    wit_arrays_describe(array.handle, &got);
    return (tc_tensor){.type = got.f0, .shape = {(const int64_t *)got.f1.ptr, got.f1.len}};
}

tc_type tc_array_type(tc_array array) {
    tc_mark mark = tc_set_mark();
    tc_type type = describe(array).type;
    tc_release(mark);
    return type;
}

tc_ints tc_array_shape(tc_array array) { return describe(array).shape; }

int64_t tc_array_size(tc_array array) {
    tc_mark mark = tc_set_mark();
    int64_t count = 1;
    TC_EACH(size, tc_array_shape(array)) count *= size;
    tc_release(mark);
    return count;
}

tc_tensor tc_array_read(tc_array array) {
    tc_tensor tensor = describe(array);
    wit_list_u8_t got;
    wit_arrays_read(array.handle, 0, UINT32_MAX, &got);
    return (tc_tensor){tensor.type, tensor.shape, got.ptr, got.len};
}

size_t tc_array_read_part(tc_array array, uint64_t offset, void *buffer, size_t bytes) {
    wit_list_u8_t got;
    tc_receive_into(buffer);
    wit_arrays_read(array.handle, offset, bytes, &got);
    return got.len;
}

tc_result tc_array_call_many(const char *function, tc_arrays arrays, tc_ints parameters, tc_arrays *results) {
    wit_arrays_list_array_t got;
    wit_arrays_failure_t failure;
    if (!wit_arrays_call(TEXT(function), HANDLES(arrays), WIT_LIST(wit_list_s64_t, parameters), &got, &failure))
        return (const char *)failure.message.ptr;
    *results = (tc_arrays){(const void *)got.ptr, got.len};
    return TC_OK;
}

tc_result tc_array_call(const char *function, tc_arrays arrays, tc_ints parameters, tc_array *result) {
    tc_mark mark = tc_set_mark();
    tc_arrays results;
    TC_TRY(tc_array_call_many(function, arrays, parameters, &results));
    if (results.count == 0) return tc_error("%s has no result; use tc_array_call_many", function);
    *result = results.items[0];
    for (size_t i = 1; i < results.count; i++) tc_array_release(results.items[i]);
    tc_release(mark);
    return TC_OK;
}

tc_result tc_array_apply(const char *op, tc_arrays inputs, uint32_t outputs, tc_array *results) {
    tc_mark mark = tc_set_mark();
    wit_arrays_list_array_t got;
    wit_arrays_failure_t failure;
    if (!wit_arrays_apply(TEXT(op), HANDLES(inputs), outputs, &got, &failure)) return (const char *)failure.message.ptr;
    for (size_t i = 0; i < got.len; i++) results[i].handle = got.ptr[i];
    tc_release(mark);
    return TC_OK;
}

tc_result tc_array_unary(const char *function, tc_array x, tc_array *result) {
    return tc_array_call(function, TC_ARRAYS(x), TC_NO_PARAMETERS, result);
}

tc_result tc_array_binary(const char *function, tc_array a, tc_array b, tc_array *result) {
    return tc_array_call(function, TC_ARRAYS(a, b), TC_NO_PARAMETERS, result);
}

tc_result tc_array_astype(tc_array x, tc_type type, tc_array *result) {
    return tc_array_call("astype", TC_ARRAYS(x), TC_INTS(type), result);
}

tc_result tc_array_reshape(tc_array x, tc_ints shape, tc_array *result) {
    return tc_array_call("reshape", TC_ARRAYS(x), shape, result);
}

tc_result tc_array_take(tc_array x, tc_array indices, int8_t axis, tc_array *result) {
    int64_t index[2 + 4 * INT8_MAX];
    size_t count = 0;
    if (axis < 0) {
        index[count++] = ELLIPSIS;
        index[count++] = NEXT_ARRAY;
    }
    for (int whole_axes = axis < 0 ? -axis - 1 : axis; whole_axes > 0; whole_axes--) {
        index[count++] = SLICE;
        for (int bound = 0; bound < 3; bound++) index[count++] = INT64_MIN;
    }
    if (axis >= 0) index[count++] = NEXT_ARRAY;
    return tc_array_call("get_item", TC_ARRAYS(x, indices), (tc_ints){index, count}, result);
}

/// `axes` is NULL for the first `count`. On success, it frees what was allocated since `mark`.
static tc_result reduce(const char *function, tc_array x, const int64_t *axes, size_t count, bool keep_axes,
                        tc_mark mark, tc_array *result) {
    int64_t *parameters = TC_NEW(int64_t, 1 + count);
    parameters[0] = keep_axes;
    for (size_t i = 0; i < count; i++) parameters[1 + i] = axes ? axes[i] : (int64_t)i;
    TC_TRY(tc_array_call(function, TC_ARRAYS(x), (tc_ints){parameters, 1 + count}, result));
    tc_release(mark);
    return TC_OK;
}

tc_result tc_array_reduce(const char *function, tc_array x, tc_ints axes, bool keep_axes, tc_array *result) {
    return reduce(function, x, axes.items, axes.count, keep_axes, tc_set_mark(), result);
}

tc_result tc_array_reduce_all(const char *function, tc_array x, tc_array *result) {
    tc_mark mark = tc_set_mark();
    return reduce(function, x, NULL, tc_array_shape(x).count, false, mark, result);
}

tc_result tc_list_top_k(tc_array lengths, tc_array k, tc_array scores, tc_array *result) {
    return tc_array_call("list_top_k", TC_ARRAYS(lengths, k, scores), TC_NO_PARAMETERS, result);
}

tc_result tc_list_sample(tc_array lengths, tc_array k, tc_array weights, bool replace, tc_array *result) {
    return tc_array_call("list_sample", TC_ARRAYS(lengths, k, weights), TC_INTS(replace), result);
}

tc_result tc_list_choice(tc_array lengths, tc_array weights, tc_array *result) {
    return tc_array_binary("list_choice", lengths, weights, result);
}

tc_array tc_constant_array(tc_value value) { return (tc_array){wit_graph_constant_array(value.id)}; }
tc_value tc_add_array(tc_array array) { return (tc_value){wit_edit_add_array(tc_current_graph, array.handle)}; }
tc_array tc_input_array(uint32_t input) { return (tc_array){wit_operands_input_array(input)}; }
void tc_write_array(uint32_t output, tc_array array) { wit_operands_write_array(output, array.handle); }
