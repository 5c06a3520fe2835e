#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "dunnock/model.h"
#include "dunnock/options.h"
#include "request.h"

namespace dunnock::server {

/// The most alternatives that a client may ask for at each token.
inline constexpr std::size_t most_top_logprobs = 20;

/// The members of a request's body. It remembers which were asked for, so that the others can be refused rather than
/// ignored. A null is as good as absent.
class Fields {
 public:
  explicit Fields(const Request& request);

  std::optional<base::Json> find(std::string_view name);
  base::Json require(std::string_view name);

  template <class T>
  std::optional<T> get(std::string_view name) {
    const std::optional<base::Json> value = find(name);
    return value ? std::optional(value->as<T>()) : std::nullopt;
  }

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

std::vector<Token> read_ids(const base::Json& list);

/// A string, or a list of ids.
Input read_input(const base::Json& value);

/// Text gets the beginning-of-text token where the model asks for it. Ids stay as they are.
std::vector<Token> prompt_tokens(const Model& model, const Input& prompt);

/// The fields that completions and chat have in common. The seed is always set.
DecodeOptions read_decode_options(Fields& fields, std::size_t default_max_tokens);

}  // namespace dunnock::server
