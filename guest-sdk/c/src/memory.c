// One stack of chunks holds everything that the host returns, so nothing needs freeing one by one.

#include "internal.h"

/// With the headers, ours and `malloc`'s, a chunk stays within one page of WebAssembly.
enum { ALIGNMENT = 16, CHUNK_BYTES = 65536 - 64 };

typedef struct chunk {
    struct chunk *below;
    size_t size;
    _Alignas(ALIGNMENT) char bytes[];
} chunk;

static chunk *top;
static size_t used;
static void *destination;

static size_t checked_bytes(size_t count, size_t size) {
    uint64_t bytes = (uint64_t)count * size;
    if (bytes > INT32_MAX) tc_panic("cannot allocate %llu bytes", (unsigned long long)bytes);
    return (size_t)bytes;
}

void *tc_grow(void *block, size_t count, size_t size) {
    void *grown = realloc(block, checked_bytes(count, size));
    if (!grown) tc_panic("out of memory");
    return grown;
}

void *tc_alloc(size_t count, size_t size) {
    size_t bytes = (checked_bytes(count, size) + ALIGNMENT - 1) & -(size_t)ALIGNMENT;
    if (!top || bytes > top->size - used) {
        size_t room = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
        chunk *fresh = tc_grow(NULL, 1, sizeof(chunk) + room);
        fresh->below = top;
        fresh->size = room;
        top = fresh;
        used = 0;
    }
    used += bytes;
    return top->bytes + used - bytes;
}

tc_mark tc_set_mark(void) { return (tc_mark){top, used}; }

void tc_release(tc_mark mark) {
    while (top != mark.chunk) {
        if (!top) tc_panic("tc_release was given a mark that is already released");
        chunk *below = top->below;
        free(top);
        top = below;
    }
    used = mark.used;
}

void tc_receive_into(void *buffer) { destination = buffer; }

/// How the host allocates in the plugin's memory. A zero follows each block, so its strings are C strings.
__attribute__((export_name("cabi_realloc"))) void *cabi_realloc(void *old, size_t old_size, size_t align, size_t size) {
    (void)align;
    char *block = destination;
    destination = NULL;
    if (block) return block;
    block = tc_alloc(1, checked_bytes(1, size) + 1);
    if (old_size) memcpy(block, old, old_size < size ? old_size : size);
    block[size] = 0;
    return block;
}
