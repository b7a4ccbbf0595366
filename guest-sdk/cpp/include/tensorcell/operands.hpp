// The node that an operator's type rule or kernel is called for. Inputs and outputs count from 0.

#pragma once

namespace tc {

/// What both a rule and a kernel can read.
struct Operands {
    /// The version at which the model imports the operator's domain.
    int64_t opset() const { return tc_domain_version(); }
    /// An attribute, if the node has one of this name and type.
    template <class T> std::optional<T> attribute(Text name) const {
        return Attribute(tc_own_attribute(name.c_str)).as<T>();
    }
    // How many the node has, omitted ones included.
    uint32_t input_count() const { return tc_input_count(); }
    uint32_t output_count() const { return tc_output_count(); }
    bool has_input(uint32_t input) const { return element_type(input) != TC_UNKNOWN; }
    Type element_type(uint32_t input) const { return tc_input_type(input); }
    /// An error unless an input has elements of this type.
    template <class T> Result require(uint32_t input) const { return {tc_require(input, type_of<T>)}; }
};

/// A node as a type rule sees it. Its dimensions may be symbolic, and take `+`, `-`, `*`, `/` and `broadcast`.
struct Rule : Operands {
    std::span<const Dim> shape(uint32_t input) const { return detail::view<Dim>(tc_input_dims(input)); }
    /// The elements of an input of up to 64 integers, if they are known yet. They are by the time the kernel runs.
    auto elements(uint32_t input) const { return detail::view_if_present<Dim>(tc_input_elements(input)); }

    void set_output(uint32_t output, Type type, List<Dim> shape) const {
        tc_set_output_type(output, type, detail::c_list<tc_dims>(shape));
    }
};

/// A node as a kernel sees it.
struct Kernel : Operands {
    std::span<const int64_t> shape(uint32_t input) const { return detail::view<int64_t>(tc_input_shape(input)); }
    // What the rule gave an output.
    Type output_type(uint32_t output) const { return tc_output_type(output); }
    std::span<const int64_t> output_shape(uint32_t output) const {
        return detail::view<int64_t>(tc_output_shape(output));
    }

    /// A copy of a whole input, which must be of this type.
    template <class T> std::span<const T> read(uint32_t input) const {
        return Tensor{tc_read_input(input)}.elements<T>();
    }

    /// Fills `buffer` from an input's element `first` on, and returns the part that there were elements for.
    template <class T> std::span<T> read_part(uint32_t input, uint64_t first, std::span<T> buffer) const {
        if (Result wrong = require<T>(input); !wrong.ok()) panic(wrong.message);
        return buffer.first(tc_read_part(input, first * sizeof(T), buffer.data(), buffer.size_bytes()) / sizeof(T));
    }

    /// Appends elements to an output, which must end up full.
    template <class T> void write(uint32_t output, List<T> elements) const {
        tc_write_output(output, type_of<T>, elements.data(), elements.size_bytes());
    }

    /// A whole input, as an array in the host.
    Array input_array(uint32_t input) const { return Array(tc_input_array(input)); }

    /// Writes a whole output, of the type and the shape that the rule gave, or returns the array's failure.
    Result write_array(uint32_t output, const Array &array) const {
        if (array.result().ok()) tc_write_array(output, array.raw());
        return array.result();
    }

    /// The kernel of an element-wise operator: the output is `change` of each element of the first input.
    template <class T> Result map(std::invocable<T> auto change) const {
        if (Result wrong = require<T>(0); !wrong.ok()) return wrong;
        TC_EACH_PIECE(piece, 0) {
            for (T &element : std::span(static_cast<T *>(piece.data), piece.bytes / sizeof(T)))
                element = change(element);
            tc_write_output(0, type_of<T>, piece.data, piece.bytes);
        }
        return {};
    }
};

} // namespace tc
