// The system calls of libc, answered here so that the component imports no WASI. Output goes to the log, random bytes
// follow the seed, the clocks tick once for each reading, and there is no input, environment or file.

#include <wasi/api.h>

#include "internal.h"

tc_rng tc_entropy;

/// The line that is being printed.
static char *line;
static size_t length, room;

/// The length of the character that starts `text`, or 0 if it is not UTF-8.
static size_t character_length(const uint8_t *text, size_t left) {
    if (text[0] < 0x80) return 1;
    size_t bytes = text[0] < 0xC2 ? 0 : text[0] < 0xE0 ? 2 : text[0] < 0xF0 ? 3 : text[0] < 0xF5 ? 4 : 0;
    if (bytes == 0 || bytes > left) return 0;
    uint32_t code = text[0] & (0x7F >> bytes);
    for (size_t i = 1; i < bytes; i++) {
        if ((text[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3F);
    }
    bool is_overlong = code < (bytes == 4 ? 0x10000 : bytes == 3 ? 0x800 : 0x80);
    return is_overlong || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000) ? 0 : bytes;
}

void tc_repair_text(char *text, size_t bytes) {
    for (size_t at = 0; at < bytes;) {
        size_t step = character_length((const uint8_t *)text + at, bytes - at);
        if (step == 0) text[at++] = '?';
        at += step;
    }
}

static void send_line(void) {
    tc_repair_text(line, length);
    wit_log_write(&(wit_string_t){(uint8_t *)line, length});
    length = 0;
}

void tc_flush_log(void) {
    fflush(NULL);
    if (length) send_line();
}

// A definition takes an import's place if it has its symbol. The parts of libc that are written in C have one name for
// each call, and those in Zig another.
#define CALL(name, ...)                                                      \
    int32_t zig_##name(__VA_ARGS__) __asm__(#name "|wasi_snapshot_preview1") \
        __attribute__((alias("__imported_wasi_snapshot_preview1_" #name)));  \
    int32_t __imported_wasi_snapshot_preview1_##name(__VA_ARGS__)

CALL(fd_write, int32_t fd, const __wasi_ciovec_t *parts, size_t count, size_t *written) {
    if (fd != 1 && fd != 2) return __WASI_ERRNO_BADF;
    *written = 0;
    for (size_t part = 0; part < count; part++) {
        for (size_t at = 0; at < parts[part].buf_len; at++) {
            if (length == room) {
                // Running out of memory is reported through here, so it must not be fatal.
                char *grown = realloc(line, 2 * room + 200);
                if (!grown) return __WASI_ERRNO_NOMEM;
                line = grown;
                room = 2 * room + 200;
            }
            if ((line[length++] = (char)parts[part].buf[at]) == '\n') send_line();
        }
        *written += parts[part].buf_len;
    }
    return 0;
}

/// The streams claim to be terminals, so that libc flushes each line and a trap loses none.
CALL(fd_fdstat_get, uint32_t fd, __wasi_fdstat_t *status) {
    *status = (__wasi_fdstat_t){.fs_filetype = __WASI_FILETYPE_CHARACTER_DEVICE};
    return fd <= 2 ? 0 : __WASI_ERRNO_BADF;
}

CALL(fd_read, int32_t fd, const __wasi_iovec_t *parts, size_t count, size_t *read) {
    (void)parts, (void)count;
    *read = 0;
    return fd == 0 ? 0 : __WASI_ERRNO_BADF;
}

CALL(random_get, uint8_t *bytes, size_t count) {
    for (size_t at = 0; at < count; at++) bytes[at] = (uint8_t)tc_bits(&tc_entropy);
    return 0;
}

CALL(clock_time_get, int32_t clock, int64_t precision, uint64_t *nanoseconds) {
    (void)clock, (void)precision;
    static uint64_t now;
    *nanoseconds = now += 1000;
    return 0;
}

CALL(environ_sizes_get, size_t *count, size_t *bytes) {
    *count = *bytes = 0;
    return 0;
}

_Noreturn void __imported_wasi_snapshot_preview1_proc_exit(int32_t status) { tc_panic("exit(%d) was called", status); }

// The linker compares signatures, so the calls that merely fail list their parameters.
#pragma clang diagnostic ignored "-Wc23-extensions"
#define FAILS(name, error, ...) \
    CALL(name, __VA_ARGS__) { return __WASI_ERRNO_##error; }
typedef int32_t i;
typedef int64_t l;

FAILS(args_get, NOTSUP, i, i)
FAILS(args_sizes_get, NOTSUP, i, i)
FAILS(clock_res_get, NOTSUP, i, i)
FAILS(environ_get, NOTSUP, i, i)
FAILS(fd_advise, BADF, i, l, l, i)
FAILS(fd_allocate, BADF, i, l, l)
FAILS(fd_close, BADF, i)
FAILS(fd_datasync, BADF, i)
FAILS(fd_fdstat_set_flags, BADF, i, i)
FAILS(fd_fdstat_set_rights, BADF, i, l, l)
FAILS(fd_filestat_get, BADF, i, i)
FAILS(fd_filestat_set_size, BADF, i, l)
FAILS(fd_filestat_set_times, BADF, i, l, l, i)
FAILS(fd_pread, BADF, i, i, i, l, i)
FAILS(fd_prestat_dir_name, BADF, i, i, i)
FAILS(fd_prestat_get, BADF, i, i)
FAILS(fd_pwrite, BADF, i, i, i, l, i)
FAILS(fd_readdir, BADF, i, i, i, l, i)
FAILS(fd_renumber, BADF, i, i)
FAILS(fd_seek, SPIPE, i, l, i, i)
FAILS(fd_sync, BADF, i)
FAILS(fd_tell, SPIPE, i, i)
FAILS(path_create_directory, NOENT, i, i, i)
FAILS(path_filestat_get, NOENT, i, i, i, i, i)
FAILS(path_filestat_set_times, NOENT, i, i, i, i, l, l, i)
FAILS(path_link, NOENT, i, i, i, i, i, i, i)
FAILS(path_open, NOENT, i, i, i, i, i, l, l, i, i)
FAILS(path_readlink, NOENT, i, i, i, i, i, i)
FAILS(path_remove_directory, NOENT, i, i, i)
FAILS(path_rename, NOENT, i, i, i, i, i, i)
FAILS(path_symlink, NOENT, i, i, i, i, i)
FAILS(path_unlink_file, NOENT, i, i, i)
FAILS(poll_oneoff, NOTSUP, i, i, i, i)
FAILS(sched_yield, NOTSUP, void)
FAILS(sock_accept, NOTSUP, i, i, i)
FAILS(sock_recv, NOTSUP, i, i, i, i, i, i)
FAILS(sock_send, NOTSUP, i, i, i, i, i)
FAILS(sock_shutdown, NOTSUP, i, i)
