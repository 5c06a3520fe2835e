#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "dunnock/results.h"
#include "fields.h"
#include "request.h"

namespace dunnock::server {

/// What OpenAI puts around the choices of an answer, whole or streamed.
class Envelope : public Responder {
 public:
  struct Kind {
    std::string_view id_prefix;
    std::string_view object;
    std::string_view streamed_object;
  };

  /// Reads `stream_options`.
  Envelope(const ServedModel& served, Exchange& exchange, Fields& fields, const Kind& kind, const Request& request);

  void on_end(const Usage& usage, const SamplingOptions& sampling) override;

 protected:
  /// Takes a whole choice as JSON, or when streaming a part of one, which is sent at once.
  void add(std::size_t index, std::string choice);

 private:
  bool streams_usage_ = false;
  std::string opening_;  ///< An open object, with its `choices` begun.
  std::map<std::size_t, std::string> choices_;
};

/// OpenAI has no reason for a full context but "length".
std::string_view finish_reason_json(std::optional<FinishReason> reason);

}  // namespace dunnock::server
