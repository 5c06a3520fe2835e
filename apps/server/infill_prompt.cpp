#include "infill_prompt.h"

#include <array>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "base/fail.h"

namespace dunnock::server {
namespace {

struct Spellings {
  std::string_view prefix;
  std::string_view suffix;
  std::string_view middle;  ///< Empty where the suffix comes first, and the prefix runs on into the gap.
};

constexpr std::array known_spellings = {
    Spellings{"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},     // Qwen, CodeGemma
    Spellings{"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},           // StarCoder, Granite
    Spellings{"<fim-prefix>", "<fim-suffix>", "<fim-middle>"},           // SantaCoder
    Spellings{"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"},     // DeepSeek
    Spellings{"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"},  // GLM
    Spellings{"▁<PRE>", "▁<SUF>", "▁<MID>"},                             // Code Llama
    Spellings{"[PREFIX]", "[SUFFIX]", ""},                               // Codestral
};

/// The first of the spellings that is one token.
std::optional<Token> find_token(const Model& model, std::initializer_list<std::string_view> spellings) {
  for (const std::string_view spelling : spellings) {
    const std::vector<Token> tokens = model.tokenize(spelling, {.at_start = false});
    if (tokens.size() == 1 && model.tokenizer()->piece(tokens[0]) == spelling) return tokens[0];
  }
  return std::nullopt;
}

struct Markers {
  Token prefix = 0;
  Token suffix = 0;
  std::optional<Token> middle = {};
  std::optional<Token> repository = {};
  std::optional<Token> file = {};
};

Markers find_markers(const ServedModel& served) {
  const Model& model = served.model;
  for (const Spellings& spellings : known_spellings) {
    const std::optional<Token> prefix = find_token(model, {spellings.prefix});
    const std::optional<Token> suffix = find_token(model, {spellings.suffix});
    const std::optional<Token> middle = find_token(model, {spellings.middle});
    if (!prefix || !suffix || (!middle && !spellings.middle.empty())) continue;
    return {*prefix, *suffix, middle, find_token(model, {"<|repo_name|>", "<repo_name>", "<reponame>"}),
            find_token(model, {"<|file_sep|>", "<file_sep>", "<|file_separator|>"})};
  }
  fail(ErrorKind::unsupported, "{} cannot fill in the middle: it has no tokens for that, such as <|fim_prefix|>",
       served.name);
}

/// Adds the marker, if there is one, and then the text.
void append_marked(const Model& model, Prompt& prompt, std::optional<Token> marker, std::string_view text) {
  if (marker) {
    prompt.tokens.push_back(*marker);
    prompt.text += model.tokenizer()->bytes(*marker);
  }
  const std::array whole = {TextRange{0, text.size()}};
  const std::vector<Token> tokens = model.tokenize(text, {.control_tokens = false, .at_start = false, .plain = whole});
  prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
  prompt.text += text;
}

/// As Qwen2.5-Coder and StarCoder2 were trained on repositories.
void add_other_files(const Model& model, Prompt& prompt, const Markers& markers, std::span<const Infill::File> files) {
  if (files.empty()) return;
  if (markers.repository) append_marked(model, prompt, markers.repository, "project\n");
  for (const Infill::File& file : files) {
    append_marked(model, prompt, markers.file,
                  (markers.file ? file.name + '\n' : "\n\n--- snippet ---\n\n") + file.text);
  }
  if (markers.file) append_marked(model, prompt, markers.file, "current\n");
}

}  // namespace

void set_infill_prompt(const ServedModel& served, const Infill& infill, Request& request) {
  const Model& model = served.model;
  const Markers markers = find_markers(served);
  std::string all = infill.prefix + infill.suffix;
  for (const Infill::File& file : infill.other_files) all += file.name + file.text;
  model.refuse_if_far_too_long(all, "the prompt");

  Prompt& prompt = request.prompts.emplace_back();
  const SpecialTokens& special = model.tokenizer()->special();
  if (special.add_begin && special.begin) prompt.tokens.push_back(*special.begin);
  add_other_files(model, prompt, markers, infill.other_files);
  const std::string_view prefix = infill.prefix;
  if (markers.middle) {
    // Only the end of a prompt can be healed, so the unfinished line goes there. While the user types on in that line,
    // the cache then holds the suffix too.
    const std::size_t cut = request.decode.token_healing ? prefix.rfind('\n') + 1 : prefix.size();
    append_marked(model, prompt, markers.prefix, prefix.substr(0, cut));
    append_marked(model, prompt, markers.suffix, infill.suffix);
    append_marked(model, prompt, markers.middle, prefix.substr(cut));
  } else {
    append_marked(model, prompt, markers.suffix, infill.suffix);
    append_marked(model, prompt, markers.prefix, prefix);
  }
  served.scheduler.check(prompt.tokens);

  for (const std::optional<Token> token :
       {std::optional(markers.prefix), std::optional(markers.suffix), markers.middle, markers.repository, markers.file,
        find_token(model, {"<|fim_pad|>", "<fim_pad>", "<fim-pad>"}), find_token(model, {"<|endoftext|>", "▁<EOT>"})}) {
    if (token) request.decode.stop_tokens.push_back({*token});
  }
}

}  // namespace dunnock::server
