// Errors, memory, the log, options and files.

#pragma once

namespace tc {

/// A parameter that takes any kind of string.
struct Text {
    const char *c_str;

    Text(const char *text) : c_str(text) {}
    Text(const std::string &text) : c_str(text.c_str()) {}
    Text(std::string_view text) {
        char *copy = TC_NEW(char, text.size() + 1);
        copy[text.copy(copy, text.size())] = 0;
        c_str = copy;
    }
};

/// A parameter that takes a braced list, a vector, an array or a span.
template <class T> struct List : std::span<const T> {
    using std::span<const T>::span;
    List(std::span<const T> items) : std::span<const T>(items) {}
    List(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
};

/// Success, as `{}`, or a message for the user. A function that cannot fail may return `void` instead.
struct [[nodiscard]] Result {
    tc_result message = TC_OK;

    bool ok() const { return !message; }
};

inline Result error(std::string_view message) { return {Text(message).c_str}; }

/// Adds a line to the report. What is written with `std::printf` or `std::cout` goes there too.
inline void log(Text text) { tc_log(text.c_str); }

/// Stops the plugin with a message and a backtrace, as `assert` and `abort` do.
[[noreturn]] inline void panic(Text message) { tc_panic("%s", message.c_str); }

/// At its end, frees the spans and views that the SDK has returned since its start. It is for long loops.
class Scope {
    tc_mark mark = tc_set_mark();

  public:
    Scope() = default;
    Scope(const Scope &) = delete;
    ~Scope() { tc_release(mark); }
};

/// The value of an option that the running pass or sampler declares: `bool`, `int64_t`, `double` or a string.
template <class T> T option(Text name) {
    if constexpr (std::same_as<T, bool>) return tc_option_bool(name.c_str);
    else if constexpr (std::same_as<T, int64_t>) return tc_option_int(name.c_str);
    else if constexpr (std::same_as<T, double>) return tc_option_float(name.c_str);
    else {
        static_assert(std::constructible_from<T, const char *>, "an option is bool, int64_t, double or a string");
        return T(tc_option_string(name.c_str));
    }
}

/// Reads a file from the folder that the user granted with `--allow-read`.
inline Result read_file(Text path, std::string_view &contents) {
    tc_bytes bytes{};
    Result result{tc_read_file(path.c_str, &bytes)};
    contents = {reinterpret_cast<const char *>(bytes.items), bytes.count};
    return result;
}

/// Writes a file in the folder that the user granted with `--allow-write`.
inline Result write_file(Text path, std::string_view contents) {
    return {tc_write_file(path.c_str, contents.data(), contents.size())};
}

namespace detail {

// Each wrapper that goes through these has the layout of the C type that it derives from.
template <class T, class CList> std::span<const T> view(CList list) {
    static_assert(sizeof(T) == sizeof(*list.items));
    return {static_cast<const T *>(list.items), list.count};
}

template <class T, class CList> std::optional<std::span<const T>> view_if_present(CList list) {
    return list.items ? std::optional(view<T>(list)) : std::nullopt;
}

template <class CList, class T> CList c_list(List<T> items) {
    static_assert(sizeof(T) == sizeof(*CList{}.items));
    return {items.data(), items.size()};
}

inline std::optional<std::string_view> text_if_present(const char *text) {
    return text ? std::optional<std::string_view>(text) : std::nullopt;
}

/// Goes once through what `next` puts into a `State`, showing each as an `Item`.
template <class Item, class State, bool (*next)(State *)> struct Stream {
    struct iterator {
        using value_type = Item;
        using difference_type = std::ptrdiff_t;

        State state;
        bool is_live;

        Item operator*() const { return Item{state}; }
        iterator &operator++() { return is_live = next(&state), *this; }
        void operator++(int) { ++*this; }
        bool operator==(std::default_sentinel_t) const { return !is_live; }
    };

    State before;

    iterator begin() const { return ++iterator{before, true}; }
    std::default_sentinel_t end() const { return {}; }
};

} // namespace detail
} // namespace tc
