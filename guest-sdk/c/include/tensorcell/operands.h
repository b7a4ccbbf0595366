// The node that an operator's type rule or kernel is called for. Inputs and outputs count from 0.

#pragma once

/// The version at which the model imports the operator's domain.
int64_t tc_domain_version(void);
/// One attribute, which may be `TC_ABSENT`.
tc_attribute tc_own_attribute(const char *name);
// How many the node has, omitted ones included.
uint32_t tc_input_count(void);
uint32_t tc_output_count(void);
/// An input's element type; `TC_UNKNOWN` if it is omitted.
tc_type tc_input_type(uint32_t input);
/// An error unless an input has elements of this type.
__attribute__((warn_unused_result)) tc_result tc_require(uint32_t input, tc_type type);

// In a type rule.

tc_dims tc_input_dims(uint32_t input);
/// The elements of an input of up to 64 integers, if they are known yet. They are by the time the kernel runs.
tc_dims tc_input_elements(uint32_t input);
/// A formula of two sizes. The operation is "+", "-", "*", "/" or "broadcast".
tc_dim tc_combine(tc_dim a, const char *operation, tc_dim b);
void tc_set_output_type(uint32_t output, tc_type type, tc_dims shape);
/// The rule of an operator whose output has the type of its first input.
tc_result tc_like_input(void);

// In a kernel.

/// A copy of a whole input.
tc_tensor tc_read_input(uint32_t input);
/// Copies up to `bytes` bytes of an input, from byte `offset` on, and returns how many there were.
size_t tc_read_part(uint32_t input, uint64_t offset, void *buffer, size_t bytes);
tc_ints tc_input_shape(uint32_t input);
// What the rule gave an output.
tc_type tc_output_type(uint32_t output);
tc_ints tc_output_shape(uint32_t output);
/// Appends elements to an output, which must end up full.
void tc_write_output(uint32_t output, tc_type type, const void *data, size_t bytes);

/// A copy of a range of an input, small enough to stay in the cache. The kernel may change it.
typedef struct {
    void *data;
    size_t bytes;
    uint32_t input;
    /// The byte of the input at which it starts.
    uint64_t offset;
} tc_piece;

/// Loops over an input of any size in constant memory.
#define TC_EACH_PIECE(piece, input) for (tc_piece piece = tc_pieces(input); tc_next_piece(&piece);)
tc_piece tc_pieces(uint32_t input);
bool tc_next_piece(tc_piece *piece);
