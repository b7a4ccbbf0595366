// Lists, errors, memory, the log, options and files.

#pragma once

/// A list. Where one may be absent, `items` is then NULL; that of an empty list is not.
#define TC_LIST(type) struct { const type *items; size_t count; }

typedef TC_LIST(uint8_t) tc_bytes;
typedef TC_LIST(bool) tc_bools;
typedef TC_LIST(uint32_t) tc_u32s;
typedef TC_LIST(uint64_t) tc_u64s;
typedef TC_LIST(int64_t) tc_ints;
typedef TC_LIST(float) tc_floats;
typedef TC_LIST(double) tc_doubles;
typedef TC_LIST(char *const) tc_strings;

/// A list of these items, which lives as long as the enclosing block.
#define TC_LIST_OF(list, type, ...) ((list){(type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)})
#define TC_INTS(...) TC_LIST_OF(tc_ints, int64_t, __VA_ARGS__)
#define TC_FLOATS(...) TC_LIST_OF(tc_floats, float, __VA_ARGS__)
#define TC_U32S(...) TC_LIST_OF(tc_u32s, uint32_t, __VA_ARGS__)
#define TC_U64S(...) TC_LIST_OF(tc_u64s, uint64_t, __VA_ARGS__)

/// Loops over a list: `TC_EACH(node, tc_graph_nodes(graph)) { ... }`.
#define TC_EACH(item, list)                                                                          \
    for (__typeof__(list) item##_rest = (list); item##_rest.count; item##_rest.count = 0)            \
        for (__typeof__((void)0, *item##_rest.items) item;                                           \
             item##_rest.count && (item = *item##_rest.items, true); item##_rest.items++, item##_rest.count--)

/// `TC_OK`, or a message for the user. After an error, nothing that the pass or sampler did takes effect.
typedef const char *tc_result;
#define TC_OK NULL

/// An error, formatted as by `printf`.
__attribute__((format(printf, 1, 2), warn_unused_result)) tc_result tc_error(const char *format, ...);

/// Returns the error of a call, if it fails.
#define TC_TRY(call)                     \
    do {                                 \
        tc_result tc_failed = (call);    \
        if (tc_failed) return tc_failed; \
    } while (0)

/// Adds a line to the report. What is printed to `stdout` and `stderr` goes there too.
void tc_log(const char *text);

/// Stops the plugin with a message and a backtrace, as `assert` and `abort` do.
__attribute__((format(printf, 1, 2), noreturn)) void tc_panic(const char *format, ...);

/// Allocates uninitialised memory for `count` items. Like every list and string that this SDK returns, it is freed when
/// the pass, the sampler, the rule or the kernel returns. In a partitioner, what `accept` allocates is freed when it
/// returns, and what `supported` allocates stays until the partitioner is done.
__attribute__((returns_nonnull)) void *tc_alloc(size_t count, size_t size);
#define TC_NEW(type, count) ((type *)tc_alloc(count, sizeof(type)))

/// A position in the allocator to return to, so that a long loop does not accumulate lists.
typedef struct {
    void *chunk;
    size_t used;
} tc_mark;

tc_mark tc_set_mark(void);
/// Frees what `tc_alloc` and the SDK have returned since the mark.
void tc_release(tc_mark mark);

// The value of an option that the running pass or sampler declares with this type.
bool tc_option_bool(const char *name);
int64_t tc_option_int(const char *name);
double tc_option_float(const char *name);
const char *tc_option_string(const char *name);

/// Reads a file from the folder that the user granted with `--allow-read`. A zero byte follows the contents.
__attribute__((warn_unused_result)) tc_result tc_read_file(const char *path, tc_bytes *contents);
/// Writes a file in the folder that the user granted with `--allow-write`.
__attribute__((warn_unused_result)) tc_result tc_write_file(const char *path, const void *data, size_t bytes);
