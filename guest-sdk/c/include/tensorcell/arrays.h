// Arrays that the host holds and computes on, at native speed. The WIT lists the functions and their parameters.

#pragma once

/// An array in the host. It never changes, and counts against the memory limit until it is released. All are released
/// when the pass, the batch or the call of an operator ends. Using one after that stops the plugin.
typedef struct {
    uint64_t handle;
} tc_array;
typedef TC_LIST(tc_array) tc_arrays;
#define TC_ARRAYS(...) TC_LIST_OF(tc_arrays, tc_array, __VA_ARGS__)
/// An optional array that is left out. Its handle is 0.
#define TC_NO_ARRAY ((tc_array){0})
#define TC_NO_ARRAYS ((tc_arrays){NULL, 0})
#define TC_NO_PARAMETERS ((tc_ints){NULL, 0})

/// A function on arrays stores its result in its last parameter, or returns an error and leaves that as it was.
#define TC_CHECKED __attribute__((warn_unused_result)) tc_result

/// An array with a copy of these elements.
TC_CHECKED tc_array_from(tc_tensor tensor, tc_array *result);
// A number that takes the element type of the arrays that it is combined with. The next function to get it releases it.
tc_array tc_array_integer(int64_t number);
tc_array tc_array_real(double number);
/// Gives an array's memory back. One that is no longer valid is ignored.
void tc_array_release(tc_array array);

tc_type tc_array_type(tc_array array);
tc_ints tc_array_shape(tc_array array);
/// The number of elements.
int64_t tc_array_size(tc_array array);
/// A copy of a whole array.
tc_tensor tc_array_read(tc_array array);
/// Copies up to `bytes` bytes of an array, from byte `offset` on, and returns how many there were.
size_t tc_array_read_part(tc_array array, uint64_t offset, void *buffer, size_t bytes);

/// Calls a function by its name in NumPy, and stores its first result.
TC_CHECKED tc_array_call(const char *function, tc_arrays arrays, tc_ints parameters, tc_array *result);
/// Calls a function with any number of results, such as `unique` or `seed`.
TC_CHECKED tc_array_call_many(const char *function, tc_arrays arrays, tc_ints parameters, tc_arrays *results);
/// Applies an operator that is written as in the text form, such as `Softmax<axis=0>`, and stores `outputs` results.
TC_CHECKED tc_array_apply(const char *op, tc_arrays inputs, uint32_t outputs, tc_array *results);

/// An element-wise function of one operand, such as `exp`.
TC_CHECKED tc_array_unary(const char *function, tc_array x, tc_array *result);
/// A function of two operands, such as `add`, `less` or `matmul`.
TC_CHECKED tc_array_binary(const char *function, tc_array a, tc_array b, tc_array *result);
TC_CHECKED tc_array_astype(tc_array x, tc_type type, tc_array *result);
/// One size may be -1.
TC_CHECKED tc_array_reshape(tc_array x, tc_ints shape, tc_array *result);
/// The slices at these indices of an axis, or where a mask is true. A negative axis counts from the end.
TC_CHECKED tc_array_take(tc_array x, tc_array indices, int8_t axis, tc_array *result);
/// `sum`, `prod`, `mean`, `max`, `min`, `any` or `all` over some axes, which `keep_axes` keeps with size 1.
TC_CHECKED tc_array_reduce(const char *function, tc_array x, tc_ints axes, bool keep_axes, tc_array *result);
/// Like `tc_array_reduce`, over all axes.
TC_CHECKED tc_array_reduce_all(const char *function, tc_array x, tc_array *result);

// These take lists that are concatenated in one array, with the length of each, and give indices into that array. `k`
// is one number or one for each list, and `weights` may be `TC_NO_ARRAY`. An element of weight 0 is never drawn.

/// The `k` highest scores of each list, highest first.
TC_CHECKED tc_list_top_k(tc_array lengths, tc_array k, tc_array scores, tc_array *result);
/// `k` random elements of each list. Without replacement, a list gives at most all of its elements.
TC_CHECKED tc_list_sample(tc_array lengths, tc_array k, tc_array weights, bool replace, tc_array *result);
/// One random element of each list; -1 if it has none, or no weight.
TC_CHECKED tc_list_choice(tc_array lengths, tc_array weights, tc_array *result);

#undef TC_CHECKED

/// In a pass: a constant, without a copy. It is `TC_NO_ARRAY` if the value is no constant, or holds strings.
tc_array tc_constant_array(tc_value value);
/// In a pass: adds a constant.
tc_value tc_add_array(tc_array array);
/// In a kernel: a whole input.
tc_array tc_input_array(uint32_t input);
/// In a kernel: writes a whole output, which must have the type and the shape that the rule gave.
void tc_write_array(uint32_t output, tc_array array);
