#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dunnock/chat.h"
#include "dunnock/convert.h"
#include "dunnock/error.h"
#include "dunnock/model.h"
#include "dunnock/options.h"
#include "dunnock/sampling.h"

// The options of a generation by name, for a program that reads them from flags, keywords or requests:
//
//   dunnock::OptionReader reader;
//   reader.set("temperature", "0.2");
//   reader.set("choices", R"(["yes", "no"])");
//   session.decode(reader.decode_options());

namespace dunnock {

enum class OptionGroup : std::uint8_t { results, generating, sampling, constraint, chat };

/// What JSON an option takes. Each `set` of a list adds to it, and any other value replaces the one before.
enum class OptionType : std::uint8_t { boolean, integer, number, string, list, document };

/// A row of the table.
struct OptionInfo {
  std::string_view name = {};
  OptionGroup group = OptionGroup::generating;
  OptionType type = OptionType::string;
  std::string_view range = {};  ///< It reads on from "must be": "a number from 0 to 1".
  std::string_view help = {};
  std::vector<std::string_view> words = {};  ///< All that it may be, if those are a few strings.
};

std::span<const OptionInfo> option_table();

/// Null if there is no such option.
const OptionInfo* find_option(std::string_view name);

/// An error for which one option is to blame.
class OptionError : public Error {
 public:
  OptionError(ErrorKind kind, std::string label, const std::string& message)
      : Error(kind, message), label_(std::move(label)) {}

  /// The option's name, or what `OptionReader::rename` calls it.
  const std::string& label() const noexcept { return label_; }

 private:
  std::string label_;
};

/// Gathers options by name, and checks their ranges and combinations. Every error is an OptionError.
class OptionReader {
 public:
  OptionReader();
  explicit OptionReader(DecodeOptions defaults);
  OptionReader(OptionReader&& other) noexcept;
  OptionReader& operator=(OptionReader&& other) noexcept;
  ~OptionReader();

  /// Has errors call an option as its user does, such as "--top-p" or "max_completion_tokens".
  void rename(std::string_view name, std::string label);

  /// Takes a value as JSON text. `null` changes nothing. A document, such as a schema, may also be a string of JSON.
  void set(std::string_view name, std::string_view json);

  bool has(std::string_view name) const;
  bool has(OptionGroup group) const;

  /// Throws if the options cannot be combined. The next two call it, so it serves only to fail sooner.
  void check() const;

  /// Compiles the constraint, which may take a while.
  DecodeOptions decode_options() const;
  ChatOptions chat_options() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Throws an Error that names the first option which is out of range. Token ids are left for a model to check.
void validate(const DecodeOptions& options);

/// What a decode samples with: the caller's options, then the model's own settings, and then dunnock's defaults.
SamplingOptions resolve_sampling(const GenerationDefaults& model, const DecodeOptions& options = {});

/// The temperature, the filters and the penalties as a JSON object, under the table's names.
std::string sampling_to_json(const SamplingOptions& sampling);

/// What a user writes for one value of an option.
template <class T>
struct OptionWord {
  std::string_view word;
  T value;
};

// The words for the members of LoadOptions and ConvertOptions.
inline constexpr OptionWord<Device> device_words[] = {{"cpu", Device::cpu}, {"cuda", Device::cuda}};
inline constexpr OptionWord<KvType> kv_type_words[] = {{"f16", KvType::f16}, {"q8_0", KvType::q8_0}};
inline constexpr OptionWord<Quantize> quantize_words[] = {
    {"none", Quantize::none},     {"q8_0", Quantize::q8_0},     {"q6_k", Quantize::q6_k}, {"q5_k_m", Quantize::q5_k_m},
    {"q4_k_m", Quantize::q4_k_m}, {"iq4_xs", Quantize::iq4_xs}, {"q4_0", Quantize::q4_0},
};
inline constexpr OptionWord<WeightType> weight_type_words[] = {
    {"f16", WeightType::f16},       {"q8_0", WeightType::q8_0},     {"q6_k", WeightType::q6_k},
    {"q5_k_m", WeightType::q5_k_m}, {"q4_k_m", WeightType::q4_k_m}, {"iq4_xs", WeightType::iq4_xs},
    {"q4_0", WeightType::q4_0},
};

}  // namespace dunnock
