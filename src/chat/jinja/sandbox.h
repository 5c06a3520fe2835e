#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "base/fail.h"

namespace dunnock::chat::jinja {

inline constexpr std::size_t max_source_bytes = std::size_t{1} << 20;
inline constexpr std::size_t max_text_bytes = std::size_t{32} << 20;
inline constexpr std::size_t max_steps = 10'000'000;
inline constexpr std::size_t bytes_per_step = 32;
inline constexpr std::size_t decoding_cost = 4;  ///< Of reading and classifying a byte, where copying it costs 1.
// These keep all recursion within a stack of 512 KB.
inline constexpr std::size_t max_syntax_depth = 60;
inline constexpr std::size_t max_value_depth = 200;
inline constexpr std::size_t max_call_depth = 400;

/// Throws where Python would raise.
template <class... Args>
[[noreturn]] void raise(fmt::format_string<Args...> format, Args&&... arguments) {
  throw_formatted(ErrorKind::invalid_argument, format, fmt::make_format_args(arguments...));
}

class Object;

/// Counts one level of recursion while it lives.
class Nesting {
 public:
  Nesting(std::size_t& depth, std::size_t limit) : depth_(depth) {
    if (depth_ >= limit) fail(ErrorKind::unsupported, "the nesting is deeper than the limit of {}", limit);
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  std::size_t& depth_;
};

/// Bounds one rendering on this thread. All work and memory is paid for in steps, so that a stranger's template can
/// neither hang nor fill the memory. It also owns the mutable objects, which may refer to each other in cycles.
class Sandbox {
 public:
  explicit Sandbox(std::size_t steps);
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  /// Outside a rendering, work is free.
  static void spend_bytes(std::size_t bytes);
  static void spend(std::size_t steps = 1) { spend_bytes(std::min(steps, SIZE_MAX / bytes_per_step) * bytes_per_step); }

  /// One more level of recursion, in a statement, an expression or a filter.
  static Nesting descend();

  /// Makes an object that lives until the rendering ends.
  template <class T, class... Args>
  static T* make(Args&&... arguments) {
    return static_cast<T*>(keep(std::make_unique<T>(std::forward<Args>(arguments)...)));
  }

 private:
  static Object* keep(std::unique_ptr<Object> object);

  std::size_t steps_;
  std::size_t bytes_left_;
  std::size_t depth_ = 0;
  std::vector<std::unique_ptr<Object>> objects_;
};

}  // namespace dunnock::chat::jinja
