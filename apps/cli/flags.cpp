#include "flags.h"

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/text_file.h"
#include "option_flags.h"
#include "setters.h"

namespace dunnock::cli {
namespace {

constexpr std::uint64_t most_threads = 1024;

/// PATH[:SCALE]. A file or a folder may have a colon in its name, and a GGUF on the Hub has one before its type.
Setter add_adapter(std::vector<Lora>& adapters) {
  return [&adapters](const std::string& value) {
    const std::size_t colon = value.rfind(':');
    const std::optional<double> scale =
        colon == std::string::npos ? std::nullopt : parse_number(value.substr(colon + 1));
    if (std::error_code ignored; !scale || std::filesystem::exists(value, ignored)) return adapters.push_back({value});
    if (!(std::abs(*scale) <= FLT_MAX))
      throw UsageError("expects a finite scale, not '" + value.substr(colon + 1) + "'");
    adapters.push_back({value.substr(0, colon), static_cast<float>(*scale)});
  };
}

}  // namespace

Flag threads_flag(std::size_t& threads) {
  return {"--threads", "N", count(threads, 1, most_threads), "Default: one for each fast core"};
}

Flag importance_flag(std::string& text) {
  const Setter read = [&text](const std::string& path) {
    text = base::read_text_file(path);
    if (text.empty()) throw UsageError("expects a file with text in it, and '" + path + "' is empty");
  };
  return {"--importance", "FILE", read, "A sample text, which guides quantizing below 8 bits"};
}

FlagGroup loading_flags(LoadOptions& load) {
  return {
      "Loading",
      {
          threads_flag(load.threads),
          {"--context", "N", count(load.context, 1), "The most tokens in a session. Default: the model's"},
          {"--prefill-chunk", "N", count(load.prefill_chunk, 1), "The most prompt tokens to run at once"},
          one_of("--quantize", load.quantize, quantize_words, "Quantize while loading. Default: weights as stored"),
          importance_flag(load.importance),
          one_of("--kv-type", load.kv_type, kv_type_words,
                 "q8_0 halves the KV cache, and speeds up long contexts. Default: f16"),
          {"--lora", "PATH[:SCALE]", add_adapter(load.lora), "A LoRA adapter: folder, .gguf or owner/name. Repeatable"},
          {"--mmproj", "FILE", text(load.mmproj), "A GGUF's towers for pictures and sound. Default: one beside it"},
          one_of("--device", load.device, device_words, "Default: cpu"),
      }};
}

FlagGroup generating_flags(GenerationFlags& flags) {
  std::vector<Flag> all = option_flags(flags.options, OptionGroup::generating);
  all.push_back({"--draft", "MODEL", text(flags.draft), "Guess ahead with a smaller model"});
  return {"Generating", all};
}

FlagGroup sampling_flags(GenerationFlags& flags) {
  return {"Sampling (defaults are the model's own, or else temperature 0.7 and min-p 0.05)",
          option_flags(flags.options, OptionGroup::sampling)};
}

FlagGroup constraining_flags(GenerationFlags& flags) {
  return {"Constraining (one kind at a time)", option_flags(flags.options, OptionGroup::constraint)};
}

FlagGroup template_flags(TemplateFlags& flags) {
  std::vector<Flag> all = {
      {"--system", "TEXT", text(flags.system), "The system message"},
      {"--template", "FILE", text(flags.template_file), "A Jinja template, in place of the model's"},
  };
  for (const Flag& flag : option_flags(flags.options, OptionGroup::chat)) all.push_back(flag);
  return {"Chat template", all};
}

}  // namespace dunnock::cli
