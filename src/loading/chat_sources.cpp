#include <filesystem>

#include "base/fail.h"
#include "base/text_file.h"
#include "chat/settings.h"
#include "loading/model_source.h"

namespace dunnock::loading {
namespace {

using base::Json;
namespace fs = std::filesystem;

/// transformers saves an empty template as an empty file.
std::string read_template(const fs::path& path) {
  std::string source = base::read_text_file(path);
  if (!source.empty()) base::reject_placeholder(source, path.string());
  return source;
}

/// Later files override earlier ones.
ChatSources from_folder(const models::Checkpoint& checkpoint) {
  const fs::path& folder = checkpoint.path();
  ChatSources chat;
  for (const char* name : {"special_tokens_map.json", "chat_template.json", "tokenizer_config.json"}) {
    if (!checkpoint.has_file(name)) continue;
    const Json settings = Json::load(folder / name);
    chat::add_special_tokens(chat.special_tokens, settings);
    chat::add_templates(chat.templates, settings);
  }
  if (checkpoint.has_file("chat_template.jinja"))
    chat.templates["default"] = read_template(folder / "chat_template.jinja");
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder / "additional_chat_templates", ignored)) {
    const fs::path& path = entry.path();
    // macOS leaves a binary "._NAME" beside each file that it copies to a foreign disk.
    if (path.extension() == ".jinja" && !path.filename().string().starts_with('.')) {
      chat.templates[path.stem().string()] = read_template(path);
    }
  }
  return chat;
}

ChatSources from_gguf(const formats::Gguf& file) {
  ChatSources chat;
  constexpr std::string_view named = "tokenizer.chat_template.";
  for (const formats::GgufValue& value : file.metadata()) {
    if (value.key() == "tokenizer.chat_template") chat.templates["default"] = value.as_string();
    if (value.key().starts_with(named))
      chat.templates[std::string(value.key().substr(named.size()))] = value.as_string();
  }
  const auto* list = file.find("tokenizer.ggml.tokens");
  const auto tokens = list != nullptr ? list->strings() : std::vector<std::string_view>();
  for (const auto& [name, key] : {std::pair{"bos_token", "bos"},
                                  {"eos_token", "eos"},
                                  {"unk_token", "unknown"},
                                  {"pad_token", "padding"},
                                  {"sep_token", "separator"},
                                  {"sep_token", "seperator"}}) {  // As llama.cpp spells it.
    const auto id = file.get<std::int64_t>(fmt::format("tokenizer.ggml.{}_token_id", key), -1);
    if (id >= 0 && id < std::ssize(tokens)) chat.special_tokens[name] = tokens[id];
  }
  return chat;
}

}  // namespace

ChatSources read_chat_sources(const models::Checkpoint& checkpoint) {
  return checkpoint.gguf() != nullptr ? from_gguf(*checkpoint.gguf()) : from_folder(checkpoint);
}

}  // namespace dunnock::loading
