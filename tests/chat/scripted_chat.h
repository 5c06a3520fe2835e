#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/utf8.h"
#include "dunnock/constraint.h"
#include "dunnock/conversation.h"
#include "dunnock/testing.h"

// Models, templates and tools for the tests of conversations.
namespace dunnock::scripted_chat {

using testing::PieceTokenizer;
using Texts = std::vector<std::string>;

inline const std::string turns =
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<|start|>assistant\n{{ '' }}";

/// Shows only the newest thinking, so each turn rewrites the one before.
inline const std::string rewriting_turns =
    "{% for m in messages %}<|start|>{{ m.role }}\n{% if m.role == 'assistant' and loop.revindex == 2 %}"
    "<think>{{ m.reasoning_content }}</think>\n\n{% endif %}{{ m.content }}</s>{% endfor %}<|start|>assistant\n{{ '' "
    "}}";

/// A template that declares tools, and whose source shows `hint`.
inline std::string hinting(const std::string& hint) {
  return "{# " + hint + " #}{{ tools | length if tools }}" + turns;
}

inline const PieceTokenizer::Options vocabulary = {
    .pieces = {"<think>", "</think>", "<tool_call>", "</tool_call>", "}}", "}}\n", "}\n", "\"}", "\"}\n", "\n\n"},
    .control = {"<|start|>", "[TOOL_CALLS]"}};

inline const std::string xml_hint = "<tool_call><function=<parameter=";
inline const std::string python_hint = "<|tool_call_start|>";
inline const std::string gemma_hint = "<|tool_call> <|channel>thought";
inline const std::string named_hint = "[TOOL_CALLS][ARGS]";

inline const PieceTokenizer::Options other_vocabulary = {
    .pieces = {"<tool_call>", "\n</parameter>\n", "\")]", "')]", "\", ", "\"}", "12", "None", "\n<", "]}"},
    .control = {"<|start|>", "[TOOL_CALLS]", "[ARGS]", "<|tool_call>", "<tool_call|>", "<|\"|>", "<|channel>",
                "<channel|>", "<|tool_call_start|>", "<|tool_call_end|>"}};

inline Model reciting(const Texts& reply, const std::string& source = turns, std::size_t context = 0) {
  ModelParts parts = testing::scripted_parts(reply, vocabulary);
  parts.chat.templates["default"] = source;
  parts.context = context;
  return Model(std::move(parts));
}

/// Writes at random, and likes every token that is longer than a byte.
inline Model babbling(const std::string& source, const PieceTokenizer::Options& pieces = vocabulary) {
  const auto tokenizer = std::make_shared<const PieceTokenizer>(pieces);
  const testing::Script script = [](std::span<const Token> history, std::span<float> logits) {
    testing::babble(0, 1)(history, logits);
    for (float& logit : logits.subspan(PieceTokenizer::end_token)) logit += 3;
  };
  return Model({.executor = std::make_shared<testing::ScriptedExecutor>(
                    script, testing::ScriptedExecutor::Options{.vocabulary_size = tokenizer->size()}),
                .tokenizer = tokenizer,
                .chat = {.templates = {{"default", source}}}});
}

inline Reply ask(const Model& model, const ChatOptions& chat, const DecodeOptions& options = {.temperature = 0}) {
  return Conversation(model, {.chat = chat}).send("Hi", options);
}

inline std::string spelled(const Model& model, const Reply& reply, std::size_t candidate = 0) {
  return model.detokenize(reply.generation.candidates[candidate].tokens);
}

inline const std::vector<Tool> tools = {
    {.name = "paint", .parameters = R"({"$id": "urn:same", "type": "object", "required": ["colour", "coats"],
        "properties": {"colour": {"$ref": "#/$defs/it"}, "coats": {"type": "integer", "minimum": 1, "maximum": 3}},
        "$defs": {"it": {"enum": ["red", "blue"]}}})"},
    {.name = "note",
     .parameters = R"({"$id": "urn:same", "properties": {"text": {"$ref": "#/$defs/it"}}, "required": ["text"],
        "$defs": {"it": {"type": "string", "maxLength": 4}}})"},
    {.name = "rest"}};

inline void expect_valid(const ToolCall& call) {
  const base::Json arguments = base::Json::parse(call.arguments);
  if (call.name == "paint") {
    EXPECT_EQ(arguments.size(), 2U);
    EXPECT_TRUE(arguments.at("colour").as_string() == "red" || arguments.at("colour").as_string() == "blue");
    EXPECT_TRUE(arguments.at("coats").as_int() >= 1 && arguments.at("coats").as_int() <= 3);
  } else if (call.name == "note") {
    EXPECT_EQ(arguments.size(), 1U);
    const std::string_view text = arguments.at("text").as_string();
    EXPECT_LE(std::ssize(text) - std::count_if(text.begin(), text.end(), base::is_utf8_continuation), 4);
    EXPECT_TRUE(text != "red" && text != "blue") << "the other tool's definition was used";
  } else {
    EXPECT_EQ(call.name + call.arguments, "rest{}");
  }
}

inline bool accepts(const Constraint& constraint, std::string_view text) {
  const auto tokenizer = std::make_shared<const PieceTokenizer>(PieceTokenizer::Options());
  const auto state = constraint.start(tokenizer);
  for (const unsigned char byte : text) {
    std::vector<std::uint32_t> mask(tokenizer->size() / 32 + 1);
    state->allow(mask);
    if ((mask[byte / 32] >> (byte % 32) & 1) == 0) return false;
    state->advance(byte);
  }
  return state->complete();
}

/// The keys are in sorted order, which is the one that Gemma writes.
inline const Tool nested = {.name = "f", .parameters = R"({"type": "object", "required": ["b", "d"], "properties": {
    "a": {"type": "boolean"},
    "b": {"type": ["string", "integer", "null"], "pattern": "^[12N'\"<o]+$", "maxLength": 3, "enum": [5, null, "o'", "<\""]},
    "c": {"type": "array", "minItems": 2, "maxItems": 3, "prefixItems": [{"const": 1}], "items": {"$ref": "#/$defs/node"}},
    "d": {"type": "string", "pattern": "^[12\\n '\"\\\\]*$", "maxLength": 3},
    "e": {"anyOf": [{"type": "string", "pattern": "^[12a]{2}$"}, {"type": "integer", "minimum": 3, "maximum": 4}]}},
    "additionalProperties": false,
    "$defs": {"node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}, "tag": {"enum": ["x", 2.5]}},
                       "additionalProperties": false}}})"};

}  // namespace dunnock::scripted_chat
