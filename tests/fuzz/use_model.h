#pragma once

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <vector>

#include "dunnock/chat.h"
#include "dunnock/convert.h"
#include "dunnock/error.h"
#include "dunnock/model.h"
#include "fuzz/fuzz.h"

namespace dunnock::fuzz {

inline void run_tokens(const Model& model, std::size_t count) {
  std::vector<Token> prompt(count);
  for (std::size_t i = 0; i < count; ++i) prompt[i] = static_cast<Token>(i * 5 % model.info().vocabulary_size);
  const std::vector<Input> targets = {std::vector<Token>{0, prompt[1]}};
  Session session = model.session();
  session.prefill(prompt);
  const std::vector<Score> scores = session.score(targets);
  require(scores[0].logprob <= 0, "a log-probability is NaN or above 0");
  require(model.kv_bytes() < std::size_t{512} << 20, "the state of a few tokens is out of proportion");
  session.decode({.max_tokens = 2, .seed = 1, .speculate = Speculation::off});
  session.rewind(count - 1);
  session.prefill({prompt.back()});
  require(session.score(targets) == scores, "a rewind changes a score");
}

inline void check_conversion(const std::filesystem::path& source) {
  const std::filesystem::path output = scratch_folder() / "converted.gguf";
  std::filesystem::remove(output);
  try {
    const ModelSummary before = summarize_model(source.string());
    const ModelSummary after = convert_model(source.string(), output, {.type = WeightType::q4_0});
    require(after.layers == before.layers && after.kv_bytes_per_token == before.kv_bytes_per_token &&
                after.default_context == before.default_context && after.window == before.window,
            "a converted model has another shape");
  } catch (const Error& error) {
    require(!std::filesystem::exists(output), std::string("a converted model does not load: ") + error.what());
    throw;
  }
}

/// `flags` may have c: convert it too, q: quantize at load, l: a prompt longer than a page, L: ask for a long context.
inline void use_model(const std::filesystem::path& path, std::string_view flags) try {
  const auto has = [&](char flag) { return flags.find(flag) != std::string_view::npos; };
  if (has('c')) check_conversion(path);
  const Model model =
      Model::load(path.string(),
                  {.threads = 1, .context = has('L') ? 1000U : 0, .quantize = has('q') ? Quantize::q4_0 : Quantize()});
  run_tokens(model, has('l') ? 66 : 3);
  if (!model.tokenizer()) return;
  model.detokenize(model.tokenize_prompt("ab aé</s>"));
  for (const auto& [name, source] : model.chat_sources().templates) {
    const std::vector<Message> messages = {{.content = "ab"}};
    ChatTemplate(source, model.chat_sources().special_tokens).render(messages).encode(*model.tokenizer());
  }
} catch (const Error& error) {
  const std::string_view message = error.what();
  const bool plain = std::none_of(message.begin(), message.end(), [](unsigned char byte) { return byte < ' '; });
  require(plain && message.size() < 2000, std::string("an error repeats a file's text as it is: ") + error.what());
  throw;
}

}  // namespace dunnock::fuzz
