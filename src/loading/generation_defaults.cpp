#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "base/utf8.h"
#include "dunnock/logits.h"
#include "loading/model_source.h"
#include "text/load.h"

namespace dunnock::loading {
namespace {

using base::Json;

constexpr float banned = -std::numeric_limits<float>::infinity();

/// One id or a list of them.
std::vector<std::int64_t> ids_of(const std::optional<Json>& value) {
  if (!value) return {};
  if (!value->is_array()) return {value->as_int()};
  std::vector<std::int64_t> ids;
  for (const Json& item : value->items()) ids.push_back(item.as_int());
  return ids;
}

std::vector<std::int64_t> ids_of(const formats::GgufValue* value) {
  if (value == nullptr) return {};
  return value->is_array() ? value->integers() : std::vector{value->as_int()};
}

/// Each once. Converters write ids such as -1 for "none".
std::vector<Token> valid_tokens(const std::vector<std::int64_t>& ids, std::size_t vocabulary) {
  std::vector<bool> seen(vocabulary);
  std::vector<Token> tokens;
  for (const std::int64_t id : ids) {
    if (id < 0 || std::cmp_greater_equal(id, vocabulary) || seen[id]) continue;
    seen[id] = true;
    tokens.push_back(static_cast<Token>(id));
  }
  return tokens;
}

void ban(const std::vector<std::int64_t>& ids, std::size_t vocabulary, SamplingOptions& sampling) {
  for (const Token token : valid_tokens(ids, vocabulary)) sampling.logit_bias.emplace_back(token, banned);
}

/// A setting of transformers that would change the tokens, and that dunnock lacks.
struct Unsupported {
  std::string_view key = {};
  std::optional<double> off = {};  ///< The number that switches it off, as null and an empty list do.
  bool only_when_sampling = false;
};

constexpr auto unsupported_settings = std::to_array<Unsupported>({
    {"typical_p", 1, true},
    {"epsilon_cutoff", 0, true},
    {"eta_cutoff", 0, true},
    {"top_h", 1, true},
    {"num_beams", 1},
    {"penalty_alpha", 0},
    {"guidance_scale", 1},
    {"encoder_repetition_penalty", 1},
    {"encoder_no_repeat_ngram_size", 0},
    {"min_length", 0},
    {"min_new_tokens", 0},
    {"sequence_bias"},
    {"begin_suppress_tokens"},
    {"forced_bos_token_id"},
    {"force_words_ids"},
    {"exponential_decay_length_penalty"},
    {"dola_layers"},
    {"watermarking_config"},
});

void refuse_unsupported(const Json& settings, bool samples) {
  for (const Unsupported& setting : unsupported_settings) {
    const auto value = settings.get(setting.key);
    if (!value || (setting.only_when_sampling && !samples)) continue;
    if (value->is_number() ? value->as_double() == setting.off : value->is_array() && value->size() == 0) continue;
    value->reject("this generation setting is not supported; remove it to run the model", ErrorKind::unsupported);
  }
}

std::vector<std::int64_t> banned_ids(const Json& settings, const std::vector<Token>& end_tokens) {
  std::vector<std::int64_t> ids = ids_of(settings.get("suppress_tokens"));
  if (const auto words = settings.get("bad_words_ids")) {
    for (const Json& word : words->items()) {
      if (word.size() != 1) word.reject("only single tokens can be banned", ErrorKind::unsupported);
      // As in transformers, an end token is never a bad word.
      const std::int64_t id = word.at(0).as_int();
      if (std::ranges::find(end_tokens, id) == end_tokens.end()) ids.push_back(id);
    }
  }
  return ids;
}

GenerationDefaults from_folder(const models::Checkpoint& checkpoint, std::size_t vocabulary) {
  // Older models keep these settings in config.json.
  const Json settings =
      Json::load_if_present(checkpoint.path() / "generation_config.json").value_or(checkpoint.config());
  auto end = settings.get("eos_token_id");
  if (!end) end = checkpoint.config().get("eos_token_id");
  if (const auto text = checkpoint.config().get("text_config"); !end && text) end = text->get("eos_token_id");
  // transformers is greedy unless this is true, but a file that leaves it out does not mean that: most say nothing of
  // sampling, and the others were written for servers that always sample. True alone states no temperature.
  const bool samples = settings.get("do_sample", true);
  refuse_unsupported(settings, samples);
  GenerationDefaults defaults = {
      .sampling = {.repetition_penalty = settings.get("repetition_penalty", 1.0F),
                   .presence_penalty = settings.get("presence_penalty", 0.0F),
                   .frequency_penalty = settings.get("frequency_penalty", 0.0F),
                   .no_repeat_ngram = settings.get("no_repeat_ngram_size", 0),
                   .temperature = samples ? settings.get("temperature", 1.0F) : 0,
                   .top_k = settings.get("top_k", 0),
                   .top_p = settings.get("top_p", 1.0),
                   .min_p = settings.get("min_p", 0.0)},
      .end_tokens = valid_tokens(ids_of(end), vocabulary),
      .states_temperature_or_min_p = !samples || settings.get("temperature") || settings.get("min_p")};
  ban(banned_ids(settings, defaults.end_tokens), vocabulary, defaults.sampling);
  return defaults;
}

/// The double that a stored float was rounded from, so that 0.8 means the same in a GGUF as in a folder.
double as_written(float value) {
  return std::isfinite(value) ? Json::parse(fmt::format("{}", value)).as_double() : value;
}

void refuse_unsupported(const formats::Gguf& file, const SamplingOptions& sampling) {
  constexpr std::string_view prefix = "general.sampling.";
  // The last three belong to samplers that other keys switch on.
  constexpr auto known = std::to_array<std::string_view>({"temp", "top_k", "top_p", "min_p", "penalty_repeat",
                                                          "penalty_present", "penalty_freq", "no_repeat_ngram",
                                                          "mirostat_tau", "mirostat_eta", "xtc_threshold"});
  const bool penalizes =
      sampling.repetition_penalty != 1 || sampling.presence_penalty != 0 || sampling.frequency_penalty != 0;
  for (const formats::GgufValue& value : file.metadata()) {
    if (!value.key().starts_with(prefix)) continue;
    const std::string_view key = value.key().substr(prefix.size());
    if (std::ranges::find(known, key) != known.end()) continue;
    if ((key == "mirostat" || key == "xtc_probability") && value.as_double() == 0) continue;
    // Penalties look at all tokens, which this key calls -1.
    if (key == "penalty_last_n" && (!penalizes || value.as_double() == -1)) continue;
    fail(ErrorKind::unsupported, "{}: the generation setting {} is not supported", file.path().string(),
         base::printable(value.key()));
  }
}

GenerationDefaults from_gguf(const formats::Gguf& file, std::size_t vocabulary) {
  GenerationDefaults defaults = {.sampling = {.repetition_penalty = file.get("general.sampling.penalty_repeat", 1.0F),
                                              .presence_penalty = file.get("general.sampling.penalty_present", 0.0F),
                                              .frequency_penalty = file.get("general.sampling.penalty_freq", 0.0F),
                                              .no_repeat_ngram = file.get("general.sampling.no_repeat_ngram", 0),
                                              .temperature = file.get("general.sampling.temp", 1.0F),
                                              .top_k = file.get("general.sampling.top_k", 0),
                                              .top_p = as_written(file.get("general.sampling.top_p", 1.0F)),
                                              .min_p = as_written(file.get("general.sampling.min_p", 0.0F))}};
  defaults.states_temperature_or_min_p =
      file.contains("general.sampling.temp") || file.contains("general.sampling.min_p");
  refuse_unsupported(file, defaults.sampling);
  std::vector<std::int64_t> ends;
  for (const char* key : {"eos_token_id", "eot_token_id", "eom_token_id", "eos_token_ids"}) {
    const auto ids = ids_of(file.find(fmt::format("tokenizer.ggml.{}", key)));
    ends.insert(ends.end(), ids.begin(), ids.end());
  }
  defaults.end_tokens = valid_tokens(ends, vocabulary);
  ban(ids_of(file.find("tokenizer.ggml.suppress_tokens")), vocabulary, defaults.sampling);
  return defaults;
}

}  // namespace

GenerationDefaults read_generation_defaults(const models::Checkpoint& checkpoint, std::size_t vocabulary) {
  GenerationDefaults defaults =
      checkpoint.gguf() != nullptr ? from_gguf(*checkpoint.gguf(), vocabulary) : from_folder(checkpoint, vocabulary);
  if (defaults.end_tokens.size() > text::max_end_tokens) {
    fail(ErrorKind::bad_file, "{}: {} end tokens are more than the limit of {}", checkpoint.path().string(),
         defaults.end_tokens.size(), text::max_end_tokens);
  }
  // Settings that were written for vLLM say -1 for "off".
  defaults.sampling.top_k = std::max(defaults.sampling.top_k, 0);
  try {
    validate(defaults.sampling, vocabulary);
  } catch (const Error& error) {
    fail(ErrorKind::bad_file, "{}: in the model's generation settings, {}", checkpoint.path().string(), error.what());
  }
  return defaults;
}

}  // namespace dunnock::loading
