#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "base/json_writer.h"
#include "dunnock/results.h"
#include "dunnock/tokenizer.h"
#include "exchange.h"
#include "fields.h"
#include "service.h"

namespace dunnock::server {

/// What OpenAI puts around the choices of an answer, whole or streamed.
class Envelope {
 public:
  struct Kind {
    std::string_view id_prefix;
    std::string_view object;
    std::string_view streamed_object;
  };

  /// Reads `stream` and `stream_options`.
  Envelope(const Service& service, Exchange& exchange, Fields& fields, const Kind& kind, std::uint64_t seed);

  bool streaming() const { return streaming_; }

  /// Takes a whole choice as JSON, or when streaming a part of one, which is sent at once. Safe from any thread.
  void add(std::size_t index, std::string choice);

  void finish(const Usage& usage);

 private:
  /// An open object, with its `choices` begun.
  base::JsonWriter opening_;
  Exchange& exchange_;
  bool streaming_;
  bool streams_usage_ = false;
  std::mutex mutex_;
  std::map<std::size_t, std::string> choices_;
};

/// OpenAI has no reason for a full context but "length".
inline std::string_view openai_reason(FinishReason reason) { return reason == FinishReason::stop ? "stop" : "length"; }

/// A token's text, or where its bytes are not whole characters, `bytes:\xe8\xaa`.
std::string token_label(const Tokenizer& tokenizer, Token token);

}  // namespace dunnock::server
