#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dunnock/chat.h"
#include "dunnock/conversation.h"
#include "dunnock/options.h"
#include "dunnock/sampling.h"
#include "dunnock/scheduler.h"
#include "exchange.h"
#include "service.h"

// A protocol is a translator. Its route reads the body into a Request, and its Responder writes the events back.
namespace dunnock::server {

struct Prompt {
  std::string text = {};
  std::vector<Token> tokens = {};
  std::vector<MediaSpan> media = {};
};

/// What a client says to keep its prompts apart from others', by the name of OpenAI's or vLLM's field.
using CacheLabels = std::map<std::string, std::string>;

struct Request {
  std::vector<Prompt> prompts = {};  ///< Raw prompts. If there is none, `messages` go through the chat template.
  std::vector<Message> messages = {};
  ChatOptions chat = {};
  DecodeOptions decode = {};
  bool score_prompts = false;  ///< With `decode.top_logprobs` alternatives.
  bool stream = false;         ///< Whether the answer goes out as it is made, and so need not be held.
  CacheLabels cache_labels = {};
  bool use_cache = true;
  std::string effort = {};              ///< How much to think: see `Fields::read_effort`.
  std::string verbosity = {};           ///< "low", "medium" or "high".
  std::vector<Token> reply_start = {};  ///< See ReplyStart.
};

/// Takes the events of one request, on the engine's thread. Choices are numbered by prompt, and then by candidate.
class Responder {
 public:
  Responder(const ServedModel& served, Exchange& exchange, const Request& request)
      : served_(served),
        exchange_(exchange),
        streaming_(request.stream),
        with_logprobs_(request.decode.logprobs),
        seed_(*request.decode.seed) {}
  virtual ~Responder() = default;

  /// Comes before the pieces of that prompt. With `score_prompts`, each token but the first has a score.
  virtual void on_prompt(std::size_t /*index*/, const Prompt& /*prompt*/, std::span<const PromptScore> /*scores*/) {}

  /// The last piece of a choice has a finish reason. The reply to a raw prompt is all text.
  virtual void on_piece(std::size_t choice, const ReplyPiece& piece) = 0;

  /// Asked after each piece, for a protocol with limits of its own. True ends the generation, with no last piece and
  /// with no count of cached tokens.
  virtual bool has_enough() const { return false; }

  /// It must end the exchange. After an error it is not called, and the route's error format ends the answer.
  virtual void on_end(const Usage& usage, const SamplingOptions& sampling) = 0;

 protected:
  const ServedModel& served_;
  Exchange& exchange_;
  const bool streaming_;
  const bool with_logprobs_;
  const std::uint64_t seed_;
};

/// The partition of a request's API key and labels, with a new group for its prompts.
CacheScope cache_scope(const HttpRequest& request, const CacheLabels& labels);

/// Does the slow work before the model, throws if the request is bad, and leaves the rest to the engine.
void generate(const ServedModel& served, Exchange& exchange, Request request, std::unique_ptr<Responder> responder);

/// The prompt of a chat. It may pass the context.
ChatTurn render_chat(const ServedModel& served, Request request);

/// The same, but throws if it passes the context.
ChatTurn render_fitting_chat(const ServedModel& served, const Request& request);

}  // namespace dunnock::server
