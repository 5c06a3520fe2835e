#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "dunnock/dunnock.h"
#include "gil.h"

// dunnock._core is private to the package: it takes options as JSON, and gives results as dicts.
namespace dunnock::python {

struct Cancellation {
  std::atomic<bool> cancelled = false;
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

LoadOptions load_options(const nb::dict& options);
/// From a path and a scale for each.
std::vector<Lora> adapters_of(nb::handle pairs);

/// The checked options of one call.
struct Options {
  /// `values` are JSON text by name. The others may be None, and `constraint` is a function or other Options.
  Options(const nb::dict& values, nb::handle sampler, nb::handle constraint, nb::handle draft,
          std::optional<std::string> source);

  ChatTemplate template_for(const Model& model) const { return chat_template(model, {chat, template_source}); }

  DecodeOptions decode;
  ChatOptions chat;
  std::optional<std::string> template_source;
  nb::tuple referenced;  ///< The objects that `decode` points to.
};

/// Lets Ctrl-C end a blocking call, and tells `function`, which may be None.
inline Progress progress_callback(nb::handle function) {
  return [function](std::size_t done, std::size_t total) {
    locked([&] {
      if (!function.is_none()) function(done, total);
    });
  };
}

void bind_embedding(nb::module_& module);
void bind_many(nb::module_& module);

/// What is not UTF-8 becomes U+FFFD.
nb::str to_python(std::string_view text);
nb::dict to_python(const Piece& piece);
nb::dict to_python(const Generation& generation);
nb::dict to_python(const Score& score);
nb::dict to_python(const ReplyPiece& piece);
nb::dict to_python(const Reply& reply);
nb::dict to_python(const Model& model);

}  // namespace dunnock::python
