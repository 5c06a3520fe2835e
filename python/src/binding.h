#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "dunnock/dunnock.h"

// dunnock._core is private to the package: it takes options as dicts, and gives results as dicts.
namespace dunnock::python {

namespace nb = nanobind;

/// Releases the GIL while it lives.
class Unlocked {
 public:
  Unlocked() = default;
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

  ~Unlocked() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Before 3.14, an interpreter that is exiting ends a daemon thread by unwinding it, which would abort here.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

template <class Work>
auto unlocked(const Work& work) {
  const Unlocked guard;
  return work();
}

/// Calls `function`, which the caller keeps alive, from code that runs without the GIL.
inline auto callback(nb::handle function) {
  return [function](const auto&... arguments) {
    const nb::gil_scoped_acquire gil;
    function(arguments...);
  };
}

struct Flag {
  std::atomic<bool> cancelled = false;
};

struct ConstraintHandle {
  std::shared_ptr<const Constraint> constraint;
};

/// `wanted` describes the values that would do, or is empty.
[[noreturn]] void reject(nb::handle value, const char* name, const std::string& wanted);

template <class T>
std::string describe_values(const T& /*kind*/) {
  if constexpr (std::is_same_v<T, bool>) {
    return "True or False";
  } else if constexpr (std::is_integral_v<T>) {
    return std::string(std::is_signed_v<T> ? "an int" : "an unsigned int") + " of " + std::to_string(8 * sizeof(T)) +
           " bits";
  } else if constexpr (requires { T().value(); }) {
    return describe_values(typename T::value_type());
  } else {
    return std::is_floating_point_v<T> ? "a float" : "";
  }
}

template <class T>
T convert(nb::handle value, const char* name) {
  T result{};
  if (!nb::try_cast(value, result)) reject(value, name, describe_values(result));
  return result;
}

/// Text and paths arrive as bytes, so that Python's own codecs report what cannot be encoded.
inline std::string string_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline Token token_of(nb::handle id) { return convert<Token>(id, "a token id"); }
std::vector<Token> tokens_of(nb::handle ids);
Input input_of(nb::handle text_or_ids);

// The results may refer to Python objects in `options`, which must outlive them.
LoadOptions load_options(const nb::dict& options);
SamplingOptions sampling_options(const nb::dict& options);
DecodeOptions decode_options(const nb::dict& options, const Flag& flag);
ChatOptions chat_options(const nb::dict& options);

/// What is not UTF-8 becomes U+FFFD.
nb::str to_python(std::string_view text);
nb::dict to_python(const Piece& piece);
nb::dict to_python(const Generation& generation);
nb::dict to_python(const Score& score);
nb::dict to_python(const ReplyPiece& piece);
nb::dict to_python(const Model& model);

}  // namespace dunnock::python
