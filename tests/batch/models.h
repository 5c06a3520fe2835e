#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>

#include "dunnock/model.h"
#include "dunnock/testing.h"

namespace dunnock::test {

inline const std::string turns =
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}</s>\n{{ '' }}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{{ '' }}{% endif %}";

/// A model with a chat template, and its executor, which counts the work.
struct Scripted {
  explicit Scripted(testing::Script script, const std::string& source = turns, std::string fingerprint = "a")
      : tokenizer(std::make_shared<const testing::PieceTokenizer>(testing::PieceTokenizer::Options{
            .pieces = {"Yes", " Yes", "No", " No", ", but", "<think>", "</think>"}, .control = {"<|start|>"}})),
        executor(std::make_shared<testing::ScriptedExecutor>(
            std::move(script), testing::ScriptedExecutor::Options{.vocabulary_size = tokenizer->size()})),
        model({.executor = executor,
               .tokenizer = tokenizer,
               .name = "scripted",
               .fingerprint = std::move(fingerprint),
               .chat = {.templates = {{"default", source}}},
               .context = 600}) {}

  std::shared_ptr<const testing::PieceTokenizer> tokenizer;
  std::shared_ptr<testing::ScriptedExecutor> executor;
  Model model;
};

/// Writes short replies of ASCII, with many of the characters that mean something in a CSV.
inline void chatter(std::span<const Token> history, std::span<float> logits) {
  testing::babble(0, 2)(history, logits);
  for (const char byte : std::string("ab ,\"\n=")) logits[static_cast<unsigned char>(byte)] += 20;
  logits[testing::PieceTokenizer::end_token] += 20;
}

}  // namespace dunnock::test
