#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/chat.h"
#include "dunnock/model.h"
#include "dunnock/results.h"

// The parts of OpenAI's API that the server and a batch's lines have in common.
namespace dunnock::openai {

inline constexpr std::size_t most_candidates = 128;
inline constexpr std::size_t most_top_logprobs = 20;
inline constexpr std::size_t default_completion_tokens = 16;  ///< A chat has no such default.

/// A client's value for an option, as the table takes it. Both are JSON. Clients write -1 for no limit on tokens or
/// no `top_k`, 0 for a `top_p` that leaves only the likeliest token, and stops that are empty.
std::string table_value(std::string_view option, std::string_view json);

/// The schema that a `response_format` asks for, or nothing for plain text. Both are JSON.
std::optional<std::string> schema_of_response_format(std::string_view json);

/// Whether it is a `reasoning_effort` from "minimal" to "max".
bool is_effort(std::string_view word);

/// `reasoning_effort` and `verbosity`. Either may be empty.
struct Style {
  std::string effort = {};
  std::string verbosity = {};
};

/// A template that reads a variable of that name gets the word. For any other, an effort is a budget for thinking, and
/// a verbosity is a sentence in the system message. Throws for an unknown verbosity.
void apply_style(const Style& style, const ChatTemplate& chat_template, std::vector<Message>& messages,
                 ChatOptions& chat);

/// A token's text, or where its bytes are not whole characters, `bytes:\xe8\xaa`.
std::string token_label(const Tokenizer& tokenizer, Token token);

/// Adds an object for each token of a chat's piece, with commas between.
void append_logprobs(const Model& model, const Piece& piece, std::string& list);

/// An item of the `data` that `/v1/embeddings` gives.
std::string embedding_to_json(std::size_t index, std::span<const float> values, bool base64);

}  // namespace dunnock::openai
