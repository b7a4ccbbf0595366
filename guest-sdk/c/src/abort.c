// The ways to stop, which replace those of libc and libc++ so that the user gets a message.

#include <stdarg.h>

#include "internal.h"

// libc++ reports through this what it would otherwise throw, such as an index that is out of range.
_Noreturn void libcpp_verbose_abort(const char *format, ...) __asm__("_ZNSt3__122__libcpp_verbose_abortEPKcz")
    __attribute__((alias("tc_panic")));

void tc_panic(const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    tc_repair_text(message, strlen(message));
    tc_flush_log();
    wit_log_panic(TEXT(message));
    __builtin_trap();
}

_Noreturn void __assert_fail(const char *condition, const char *file, int line, const char *function) {
    (void)function;
    tc_panic("assertion failed: %s (at %s:%d)", condition, file, line);
}

void abort(void) { tc_panic("abort was called"); }
