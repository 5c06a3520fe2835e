#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "dunnock/error.h"
#include "dunnock/options.h"
#include "request.h"

namespace dunnock::server {

/// The most alternatives that a client may ask for at each token.
inline constexpr std::size_t most_top_logprobs = 20;

/// An error of the library as an answer. `field` is the one at fault, if that is known.
HttpError http_error(const Error& error, std::string_view field = {});

/// Calls `read`, and blames `field` for any error of the library.
template <class Read>
auto reading(std::string_view field, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    throw http_error(error, field);
  }
}

/// The members of a request's body. It remembers which were asked for, so that the others can be refused rather than
/// ignored. A null is as good as absent.
class Fields {
 public:
  explicit Fields(const Request& request);

  std::optional<base::Json> find(std::string_view name);
  base::Json require(std::string_view name);

  /// For the few fields where a null has a meaning of its own.
  bool is_null(std::string_view name) const;

  /// Calls `use` with the field's value, if it has one.
  template <class Use>
  void read(std::string_view name, const Use& use) {
    if (const std::optional<base::Json> value = find(name)) reading(name, [&] { use(*value); });
  }

  template <class T>
  std::optional<T> get(std::string_view name) {
    std::optional<T> result;
    read(name, [&](const base::Json& value) { result = value.as<T>(); });
    return result;
  }

  std::optional<double> number(std::string_view name, double least, double most);
  std::optional<std::size_t> count(std::string_view name, std::size_t least, std::size_t most);

  /// For fields that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);

  /// For a field that is supported only with the value that does nothing, given as JSON.
  void allow_only(std::string_view name, std::string_view value);

  /// Throws if a field was never asked for.
  void finish() const;

 private:
  base::Json body_;
  std::vector<std::string_view> known_;
};

/// Throws a 400 that names the field.
[[noreturn]] void refuse(std::string_view field, const std::string& problem);

/// The fields that completions and chat have in common. The seed is always set.
DecodeOptions read_decode_options(Fields& fields, std::size_t default_max_tokens);

}  // namespace dunnock::server
