#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "dunnock/error.h"
#include "dunnock/model.h"
#include "dunnock/openai.h"
#include "dunnock/option_table.h"
#include "exchange.h"
#include "request.h"

namespace dunnock::server {

using openai::most_top_logprobs;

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
  explicit Fields(const HttpRequest& request);
  Fields(const Fields&) = delete;
  Fields& operator=(const Fields&) = delete;

  /// The members of a field that is an object, or is absent. They set the same options, and `finish` covers them.
  Fields& nested(std::string_view name);

  /// Empty if the request names none.
  std::string model();

  /// What errors call a field: "options.top_k" for one that is nested.
  std::string label(std::string_view name) const { return prefix_ + std::string(name); }

  std::optional<base::Json> find(std::string_view name);
  base::Json require(std::string_view name);

  /// For the few fields where a null has a meaning of its own.
  bool is_null(std::string_view name) const;

  /// Calls `use` with the field's value, if it has one.
  template <class Use>
  void read(std::string_view name, const Use& use) {
    if (const std::optional<base::Json> value = find(name)) reading(label(name), [&] { use(*value); });
  }

  template <class T>
  std::optional<T> get(std::string_view name) {
    std::optional<T> result;
    read(name, [&](const base::Json& value) { result = value.as<T>(); });
    return result;
  }

  std::optional<std::size_t> count(std::string_view name, std::size_t least, std::size_t most);

  /// Gives the field's value, if it has one, to an option of the library's table, as `openai::table_value` reads it.
  /// Errors name the field.
  void read_option(std::string_view name, std::string_view option);

  /// The same for a value that had to be translated.
  void set_option(std::string_view name, std::string_view option, std::string_view json);

  /// Takes one of OpenAI's words for how much to think, from "none" to "max".
  void read_effort(std::string_view name);

  /// A request with the options that were set, within the server's limits. It has a seed, and no input yet.
  Request request();

  CacheLabels cache_labels();

  /// For fields that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);

  /// For a field that is supported only with the value that does nothing, given as JSON.
  void allow_only(std::string_view name, std::string_view value);

  /// Throws if fields were never asked for, and names them all.
  void finish() const;

 private:
  struct Shared {
    OptionReader options;
    std::string effort = {};
  };

  Fields(base::Json object, std::string prefix, std::shared_ptr<Shared> shared);

  void list_unknown(std::vector<std::string>& labels) const;

  base::Json body_;
  std::string prefix_;
  std::shared_ptr<Shared> shared_;
  std::vector<std::string_view> known_;
  std::vector<std::unique_ptr<Fields>> nested_;
};

/// Throws a 400 that names the field.
[[noreturn]] void refuse(std::string_view field, const std::string& problem);

/// The table's sampling options under their own names, and `repeat_penalty`.
void read_sampling(Fields& fields);

/// True, false, or a word that `read_effort` takes.
void read_think(Fields& fields, std::string_view name);

/// Ollama's `keep_alive`: seconds, or a duration such as "1h30m". One below 0 is no limit.
KeepAlive read_keep_alive(Fields& fields);

/// The fields that completions and chat have in common.
void read_common_options(Fields& fields);

void read_reply_start(Fields& fields, Request& request);

std::vector<Token> read_ids(const base::Json& list);

/// A string, or a list of ids.
Input read_input(const base::Json& value);

/// Text gets the beginning-of-text token where the model asks for it. Ids stay as they are.
std::vector<Token> prompt_tokens(const Model& model, const Input& prompt);

/// A few digits can stand for a token of hundreds of bytes, so there is a limit on what the ids of one request spell.
/// `spelled` counts those bytes.
std::string text_of(const Model& model, const Input& input, std::size_t& spelled);

}  // namespace dunnock::server
