#include "envelope.h"

#include <fmt/core.h>

#include <ctime>
#include <random>
#include <utility>

#include "base/utf8.h"

namespace dunnock::server {

Envelope::Envelope(const Service& service, Exchange& exchange, Fields& fields, const Kind& kind, std::uint64_t seed)
    : exchange_(exchange), streaming_(fields.get<bool>("stream").value_or(false)) {
  fields.read("stream_options",
              [&](const base::Json& options) { streams_usage_ = options.get("include_usage", false); });
  std::random_device random;
  opening_.begin_object().field("id",
                                fmt::format("{}{:08x}{:08x}{:08x}", kind.id_prefix, random(), random(), random()));
  opening_.field("object", streaming_ ? kind.streamed_object : kind.object).field("created", std::time(nullptr));
  opening_.field("model", service.name).field("seed", seed).key("choices").begin_array();
}

void Envelope::add(std::size_t index, std::string choice) {
  const std::lock_guard lock(mutex_);
  if (!streaming_) {
    choices_[index] = std::move(choice);
    return;
  }
  base::JsonWriter out = opening_;
  out.raw(choice).end_array();
  if (streams_usage_) out.key("usage").null();
  exchange_.send_event(out.end_object().text());
}

void Envelope::finish(const Usage& usage) {
  base::JsonWriter out = opening_;
  for (const auto& entry : choices_) out.raw(entry.second);
  out.end_array().key("usage").begin_object();
  out.field("prompt_tokens", usage.prompt_tokens).field("completion_tokens", usage.completion_tokens);
  out.field("total_tokens", usage.prompt_tokens + usage.completion_tokens);
  out.key("prompt_tokens_details").begin_object().field("cached_tokens", usage.cached_tokens).end_object();
  out.end_object().end_object();
  if (!streaming_) {
    exchange_.send_json(out.text());
    return;
  }
  if (streams_usage_) exchange_.send_event(out.text());
  exchange_.end_events();
}

std::string token_label(const Tokenizer& tokenizer, Token token) {
  const std::string_view bytes = tokenizer.bytes(token);
  if (base::is_valid_utf8(bytes)) return std::string(bytes);
  std::string label = "bytes:";
  for (const char byte : bytes) label += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return label;
}

}  // namespace dunnock::server
