#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "dunnock/error.h"
#include "models/checkpoint.h"
#include "models/description.h"
#include "models/gguf_plan.h"
#include "models/named_matrix.h"

namespace dunnock::models {

/// What the class that was saved puts before the names of the language model's tensors.
inline constexpr std::array tensor_prefixes = {
    "model.",          "",      "transformer.", "language_model.model.", "model.language_model.",
    "language_model.", "bert.", "roberta.",     "model.text_model."};

/// What a setting or tensor is called in each kind of checkpoint. Either is empty where that kind lacks it.
struct Name {
  std::string hf = {};    ///< A key of `config.json`, or a tensor's name after any prefix such as "model.".
  std::string gguf = {};  ///< A key after "ARCHITECTURE.", or a tensor's name.

  bool operator==(const Name&) const = default;

  /// Joins the parts of a tensor's name with dots.
  Name operator/(const Name& part) const { return {hf + "." + part.hf, gguf + "." + part.gguf}; }
  Name operator/(const char* part) const { return *this / Name{part, part}; }
  Name operator/(std::size_t index) const { return *this / std::to_string(index).c_str(); }
};

struct LinearOptions {
  bool bias = false;           ///< Whether a folder has one. A GGUF says so only by having the tensor.
  bool transposed = false;     ///< Whether a folder stores [inputs, outputs].
  std::size_t interleave = 0;  ///< If not 0, the rows form heads of this width whose halves a GGUF interleaves.
  bool exact = false;          ///< Whether a GGUF keeps it in F32.
};

/// Gives an architecture checked settings and tensors, alike from a folder and from a GGUF, and notes in a GgufPlan
/// everything read that has a GGUF name.
class Reader {
 public:
  /// Beyond any real model, and small enough that no product of two sizes overflows.
  static constexpr std::size_t max_size = std::size_t{1} << 26;
  static constexpr std::size_t max_layers = 1024;

  /// `context` is the limit that the user asked for, or 0.
  Reader(const Checkpoint& checkpoint, std::string gguf_architecture, std::size_t context);

  bool is_gguf() const { return checkpoint_.gguf() != nullptr; }
  std::size_t context() const { return context_; }
  /// As a GGUF names it.
  const std::string& architecture() const { return plan_.architecture; }
  void set_architecture(std::string_view gguf_name) { plan_.architecture = gguf_name; }

  /// Takes a folder's settings from this part of `config.json` alone.
  void use_config(base::Json part) { configs_ = {std::move(part)}; }
  /// The values, as a JSON object, that transformers takes where `config.json` leaves a key out.
  void assume(std::string_view defaults);
  /// The number or flag to take where a GGUF leaves `key` out.
  void assume_in_gguf(const std::string& key, double value) { assumed_in_gguf_[key] = value; }
  /// A value of `config.json` as it is. Nothing if it is missing or null, or for a GGUF.
  std::optional<base::Json> config(std::string_view key) const;
  /// A GGUF's value as it is. Null if it is missing, or for a folder.
  const formats::GgufValue* metadata(std::string_view key) const;
  /// Whether a GGUF gives the model, or one that it was made from, a name with `word` in it. `word` is in lower case.
  bool is_named(std::string_view word) const;

  // Without a fallback, a setting is required.
  /// From 1 to `max_size`. It may be 0 if the fallback is.
  std::size_t size(const Name& name, std::optional<std::size_t> fallback = {});
  /// One size for each layer, which may be 0. A GGUF may list them.
  std::vector<std::size_t> layer_sizes(const Name& name, std::size_t layers);
  /// Finite and above 0.
  float number(const Name& name, std::optional<float> fallback = {});
  bool flag(const Name& name, bool fallback) const;
  /// One flag for each layer, or nothing. In a folder they may be spelled `no` and `yes`.
  std::optional<std::vector<bool>> layer_flags(const Name& name, std::size_t layers, std::string_view no = {},
                                               std::string_view yes = {}) const;

  /// Throws if an option that dunnock lacks is set to anything but null, false, 0 or empty.
  void refuse(const Name& name) const;
  /// Throws if `config.json` has null for a number: a default would be a guess, and transformers makes none.
  void refuse_null(const Name& name) const;
  /// Throws if `config.json` sets `key` to anything but these.
  void require_one_of(std::string_view key, std::initializer_list<std::string_view> choices) const;
  /// Says that the architecture implements an option that others refuse.
  void accept(const Name& name);
  /// Throws "FILE: KEY problem".
  [[noreturn]] void reject(const Name& name, std::string_view problem, ErrorKind kind = ErrorKind::bad_file) const;
  /// Throws "FILE: KEY state, which is not supported".
  [[noreturn]] void unsupported(const Name& name, std::string_view state) const;

  bool has_tensor(const Name& name) const { return find_tensor(name) != nullptr; }
  std::size_t rows(const Name& name) const;
  /// The same, but a vector of `width` values is one row. A GGUF may store a single row so.
  std::size_t rows_of_width(const Name& name, std::size_t width) const;
  std::size_t values(const Name& name) const { return require_tensor(name).values(); }
  /// A tensor of this shape as a matrix, whose rows are its first `row_axes` axes.
  formats::Matrix reshaped(const Name& name, const std::vector<std::size_t>& shape, std::size_t row_axes = 1);
  formats::Matrix matrix(const Name& name, std::size_t rows, std::size_t columns, const LinearOptions& options = {});
  /// A convolution's weights, which a folder has as [channels, 1, size].
  formats::Matrix taps(const Name& name, std::size_t channels, std::size_t size);
  /// `offset` is added to a folder's values. A GGUF has it added already.
  std::vector<float> vector(const Name& name, std::size_t size, float offset = 0);
  /// NAME.weight and NAME.bias.
  Linear linear(const Name& name, std::size_t outputs, std::size_t inputs, const LinearOptions& options = {});
  /// NAME.weight and NAME.bias.
  Norm layer_norm(const Name& name, std::size_t size, float epsilon);
  /// NAME.weight, or factors of 1 if the name is empty.
  Norm rms_norm(const Name& name, std::size_t size, float epsilon, float offset = 0);
  /// A tensor of this shape, for which the caller notes what a GGUF holds.
  const formats::Tensor& tensor(const Name& name, const std::vector<std::size_t>& shape);
  /// The output projection. Nothing if the embedding serves, also where the files hold it twice.
  std::optional<formats::Matrix> head(const formats::Matrix& embedding);
  /// Says that the model gives no logits, so that `head` neither needs nor reads one.
  void drop_head() { has_head_ = false; }

  /// For what a GGUF holds in another form than a folder.
  void note(const std::string& key, GgufPlan::Setting value) { plan_.settings[key] = std::move(value); }
  /// Flags or sizes.
  template <class Item>
  void note_list(const std::string& key, const std::vector<Item>& items) {
    note(key, std::vector<std::int32_t>(items.begin(), items.end()));
  }
  void note_tensor(GgufPlan::Tensor tensor) { plan_.tensors.push_back(std::move(tensor)); }
  /// Says which row, or column, of a folder stands in each place of a GGUF, for the tensor that was read last.
  void note_order(std::vector<std::size_t> order, bool columns);
  /// Notes it and lets an adapter name it. `matrix` does this itself, so it is for the parts of one that a folder
  /// fuses.
  void note_matrix(const Name& name, const formats::Matrix& matrix, const LinearOptions& options = {});
  /// Lets an adapter name a matrix. `matrix` does this itself, so it is for the parts of one that a GGUF has fused.
  void note_name(const Name& name, const formats::Matrix& matrix, std::size_t interleave = 0);
  /// The tensor that was noted last.
  GgufPlan::Tensor& last_noted() { return plan_.tensors.back(); }

  /// Says that text never reaches the tensors whose names start so.
  void skip(const Name& start);
  /// Throws if a tensor was left unread, since the model would then compute something else.
  void check_tensors_read() const;
  /// The same for only the tensors whose names start so.
  void check_tensors_read(const Name& start) const;
  /// The same for a GGUF's settings. What transformers does not know in `config.json` cannot change the model.
  void check_settings_read() const;
  const std::vector<const formats::Tensor*>& tensors_read() const { return read_; }
  std::vector<NamedMatrix> take_matrices() { return std::move(matrices_); }
  GgufPlan take_plan() { return std::move(plan_); }

 private:
  const formats::GgufValue* find_metadata(std::string_view key) const;
  std::optional<double> find_number(const Name& name) const;
  const formats::Tensor* find_tensor(const Name& name) const;
  const formats::Tensor& require_tensor(const Name& name) const;
  std::vector<const formats::Tensor*> starting_with(const Name& start) const;
  void require_known(const formats::Tensor& tensor) const;
  const std::string& use_tensor(const Name& name);

  const Checkpoint& checkpoint_;
  std::size_t context_;
  std::vector<base::Json> configs_;  ///< Searched in order.
  std::map<std::string, double, std::less<>> assumed_in_gguf_;
  mutable std::set<const formats::GgufValue*> metadata_read_;
  std::vector<const formats::Tensor*> read_;
  std::set<const formats::Tensor*> known_;  ///< Read or skipped.
  std::vector<Name> accepted_;
  bool has_head_ = true;
  GgufPlan plan_;
  std::vector<NamedMatrix> matrices_;
};

/// A matrix that owns its values.
formats::Matrix matrix_of(std::vector<float> values, std::size_t columns);

/// The values of a matrix of so many rows, column by column.
std::vector<float> transposed(const std::vector<float>& values, std::size_t rows);

/// Rows `first` to `first + count` of a fused projection.
Linear slice(const Linear& fused, std::size_t first, std::size_t count);

}  // namespace dunnock::models
