// Arrays that the host holds and computes on, at native speed. The WIT lists the functions and their parameters.

#pragma once

namespace tc {

class Array;

/// A parameter that takes an array, a number, or `{}` for an optional array that is left out. A number takes the
/// element type of the arrays that it is combined with, as a Python number does in NumPy.
class Operand {
    enum { ARRAY, INTEGER, REAL } kind = ARRAY;
    tc_array array{};
    int64_t integer = 0;
    double real = 0;

  public:
    /// Why the array is missing, if it is a failure.
    tc_result failure = TC_OK;

    Operand() = default;
    Operand(const Array &array);
    Operand(std::integral auto number) : kind(INTEGER), integer(number) {}
    Operand(std::floating_point auto number) : kind(REAL), real(number) {}

    /// A handle for one call.
    tc_array lower() const {
        return kind == ARRAY ? array : kind == INTEGER ? tc_array_integer(integer) : tc_array_real(real);
    }
};

/// An array in the host, or the failure of the function that was to make it. It never changes, and counts against the
/// memory limit until it is destroyed. It is valid until the pass, the batch or the call of an operator ends.
///
/// A function of a failure is that failure, so check `result()` once, after a whole formula. Any other use of a failure
/// stops the plugin with its message.
class [[nodiscard]] Array {
    tc_array owned{};
    tc_result failure = TC_OK;
    friend Operand;

  public:
    /// No array, for where one is optional.
    Array() = default;
    /// Takes over an array of the C SDK.
    explicit Array(tc_array array) : owned(array) {}
    explicit Array(Result failed) : failure(failed.message) {}
    explicit Array(Tensor tensor) { failure = tc_array_from(tensor.raw, &owned); }
    Array(Array &&other) : owned(std::exchange(other.owned, {})), failure(other.failure) {}

    Array &operator=(Array other) {
        std::swap(owned, other.owned);
        failure = other.failure;
        return *this;
    }

    ~Array() {
        if (owned.handle) tc_array_release(owned);
    }

    /// From elements in row-major order.
    template <class T> static Array of(List<int64_t> shape, List<T> elements) {
        return Array(Tensor{{type_of<T>, detail::c_list<tc_ints>(shape), elements.data(), elements.size_bytes()}});
    }

    /// Whether there is an array.
    explicit operator bool() const { return owned.handle; }
    Result result() const { return {failure}; }

    /// The handle, for the C SDK. This object still owns it.
    tc_array raw() const {
        if (failure) panic(failure);
        return owned;
    }

    Type type() const { return tc_array_type(raw()); }
    std::span<const int64_t> shape() const { return detail::view<int64_t>(tc_array_shape(raw())); }
    /// The number of elements.
    int64_t size() const { return tc_array_size(raw()); }
    /// A copy in the plugin's own memory.
    Tensor tensor() const { return {tc_array_read(raw())}; }
    /// A copy of the elements, which must be of this type.
    template <class T> std::span<const T> read() const { return tensor().elements<T>(); }

    Array astype(Type type) const { return then(tc_array_astype, owned, type); }
    /// One size may be -1.
    Array reshape(List<int64_t> shape) const { return then(tc_array_reshape, owned, detail::c_list<tc_ints>(shape)); }

    /// The slices at these indices of an axis, or where a mask is true. A negative axis counts from the end.
    Array take(const Array &indices, int8_t axis = 0) const {
        return indices.failure ? Array(indices.result()) : then(tc_array_take, owned, indices.owned, axis);
    }

    /// `sum`, `prod`, `mean`, `max`, `min`, `any` or `all` over all axes.
    Array reduce(Text function) const { return then(tc_array_reduce_all, function.c_str, owned); }
    /// The same over some axes, which `keep_axes` keeps with size 1.
    Array reduce(Text function, List<int64_t> axes, bool keep_axes = false) const {
        return then(tc_array_reduce, function.c_str, owned, detail::c_list<tc_ints>(axes), keep_axes);
    }

  private:
    /// What a function of the C SDK makes, unless this is a failure.
    Array then(auto function, auto... arguments) const {
        Array made(result());
        if (!failure) made.failure = function(arguments..., &made.owned);
        return made;
    }
};

inline Operand::Operand(const Array &given) : array(given.owned), failure(given.failure) {}

namespace detail {

/// Stores the handles of some operands, or returns the first failure among them.
inline tc_result lower(List<Operand> operands, std::vector<tc_array> &handles) {
    for (const Operand &operand : operands) TC_TRY(operand.failure);
    for (const Operand &operand : operands) handles.push_back(operand.lower());
    return TC_OK;
}

} // namespace detail

/// Calls a function by its name in NumPy, as in `call("where", {mask, x, 0})`, and gives its first result.
inline Array call(Text function, List<Operand> operands, List<int64_t> parameters = {}) {
    std::vector<tc_array> handles;
    tc_array made;
    tc_result failure = detail::lower(operands, handles);
    if (!failure) {
        failure =
            tc_array_call(function.c_str, {handles.data(), handles.size()}, detail::c_list<tc_ints>(parameters), &made);
    }
    return failure ? Array(Result{failure}) : Array(made);
}

/// Calls a function with any number of results, such as `unique` or `seed`, and appends them.
inline Result call_many(Text function, List<Operand> operands, List<int64_t> parameters, std::vector<Array> &results) {
    std::vector<tc_array> handles;
    tc_arrays made;
    if (tc_result failure = detail::lower(operands, handles)) return {failure};
    tc_result failure = tc_array_call_many(function.c_str, {handles.data(), handles.size()},
                                           detail::c_list<tc_ints>(parameters), &made);
    for (size_t i = 0; !failure && i < made.count; i++) results.emplace_back(made.items[i]);
    return {failure};
}

/// Applies an operator that is written as in the text form, and gives this many outputs.
template <size_t outputs> std::array<Array, outputs> apply_many(Text op, List<Operand> inputs) {
    std::vector<tc_array> handles;
    tc_array made[outputs];
    tc_result failure = detail::lower(inputs, handles);
    if (!failure) failure = tc_array_apply(op.c_str, {handles.data(), handles.size()}, outputs, made);
    std::array<Array, outputs> results;
    for (size_t i = 0; i < outputs; i++) results[i] = failure ? Array(Result{failure}) : Array(made[i]);
    return results;
}

/// Applies an operator with one output, as in `tc::apply("Softmax<axis=0>", {x})`.
inline Array apply(Text op, List<Operand> inputs) { return std::move(apply_many<1>(op, inputs)[0]); }

/// Two operands, of which one at least is an array.
template <class A, class B>
concept ArrayOperands = std::convertible_to<const A &, Operand> && std::convertible_to<const B &, Operand> &&
                        (std::same_as<A, Array> || std::same_as<B, Array>);

#define TC_ARRAY_OPERATOR(sign, function)                                                         \
    template <class A, ArrayOperands<A> B> Array operator sign(const A &a, const B &b) {          \
        return call(function, {Operand(a), Operand(b)});                                          \
    }
TC_ARRAY_OPERATOR(+, "add")
TC_ARRAY_OPERATOR(-, "subtract")
TC_ARRAY_OPERATOR(*, "multiply")
TC_ARRAY_OPERATOR(/, "divide")
TC_ARRAY_OPERATOR(&, "bitwise_and")
TC_ARRAY_OPERATOR(|, "bitwise_or")
TC_ARRAY_OPERATOR(<, "less")
TC_ARRAY_OPERATOR(<=, "less_equal")
TC_ARRAY_OPERATOR(>, "greater")
TC_ARRAY_OPERATOR(>=, "greater_equal")
#undef TC_ARRAY_OPERATOR

inline Array operator-(const Array &x) { return call("negative", {x}); }
inline Array operator~(const Array &x) { return call("bitwise_invert", {x}); }

// These take lists that are concatenated in one array, with the length of each, and give indices into that array. `k`
// is one number or one for each list. An element of weight 0 is never drawn.

/// The `k` highest scores of each list, highest first.
inline Array list_top_k(const Array &lengths, Operand k, const Array &scores) {
    return call("list_top_k", {lengths, k, scores});
}

/// `k` random elements of each list. Without replacement, a list gives at most all of its elements.
inline Array list_sample(const Array &lengths, Operand k, const Array &weights = {}, bool replace = false) {
    return call("list_sample", {lengths, k, weights}, {int64_t(replace)});
}

/// One random element of each list; -1 if it has none, or no weight.
inline Array list_choice(const Array &lengths, const Array &weights = {}) {
    return call("list_choice", {lengths, weights});
}

} // namespace tc
