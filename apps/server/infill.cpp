// /infill, in llama.cpp's shape.

#include <fmt/core.h>

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/json_writer.h"
#include "fields.h"
#include "infill_prompt.h"
#include "routes.h"
#include "translate.h"

namespace dunnock::server {
namespace {

using base::Json;
using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr std::size_t most_other_files = 1024;
constexpr std::size_t most_response_fields = 64;

/// Ends the text at a new line that is indented too little, or that starts too late.
class LineLimits {
 public:
  explicit LineLimits(Fields& fields)
      : least_indent_(fields.get<std::size_t>("n_indent").value_or(0)),
        time_(fields.get<double>("t_max_predict_ms").value_or(0)) {}

  /// The part of the next text that is within the limits.
  std::string_view admit(std::string_view text, Milliseconds elapsed) {
    for (std::size_t i = 0; i < text.size(); ++i) {
      if (indent_ && (text[i] == ' ' || text[i] == '\t')) {
        ++*indent_;
        continue;
      }
      reached_ = (indent_ && *indent_ < least_indent_) || (text[i] == '\n' && time_.count() > 0 && elapsed > time_);
      if (reached_) return text.substr(0, i);
      indent_ = text[i] == '\n' ? std::optional<std::size_t>(0) : std::nullopt;
    }
    return text;
  }

  bool reached() const { return reached_; }

 private:
  std::size_t least_indent_;
  Milliseconds time_;
  std::optional<std::size_t> indent_;  ///< Set while a new line has nothing but its indentation.
  bool reached_ = false;
};

/// Only the members that `paths` name. That of "timings/prompt_n" is under this whole name.
std::string only_members(const std::string& json, const std::set<std::string>& paths) {
  if (paths.empty()) return json;
  const Json whole = Json::parse(json);
  base::JsonWriter out;
  out.begin_object();
  for (const std::string& path : paths) {
    const std::size_t slash = path.find('/');
    std::optional<Json> value = whole.find(path.substr(0, slash));
    if (value && slash != std::string::npos)
      value = value->is_object() ? value->find(path.substr(slash + 1)) : std::nullopt;
    if (value) out.key(path).raw(value->dump());
  }
  return out.end_object().text();
}

void write_timing(base::JsonWriter& out, const std::string& name, std::size_t tokens, Milliseconds time) {
  const auto count = static_cast<double>(tokens);
  out.field(name + "_n", tokens).field(name + "_ms", time.count());
  out.field(name + "_per_token_ms", tokens > 0 ? time.count() / count : 0.0);
  out.field(name + "_per_second", time.count() > 0 ? 1000 * count / time.count() : 0.0);
}

class InfillResponder final : public Responder {
 public:
  InfillResponder(const ServedModel& served, Exchange& exchange, Fields& fields, const Request& request)
      : Responder(served, exchange, request),
        returns_tokens_(fields.get<bool>("return_tokens").value_or(false)),
        limits_(fields) {
    fields.read("response_fields", [&](const Json& list) {
      if (list.size() > most_response_fields)
        refuse("response_fields", fmt::format("takes at most {}", most_response_fields));
      for (const Json& path : list.items()) selected_.insert(path.as<std::string>());
    });
  }

  void on_prompt(std::size_t /*index*/, const Prompt& prompt, std::span<const PromptScore> /*scores*/) override {
    prompt_ = prompt.text;
    prefilled_ = Clock::now();
  }

  void on_piece(std::size_t /*choice*/, const ReplyPiece& reply) override {
    const Piece& piece = reply.raw;
    const std::string_view text = limits_.admit(piece.text, Clock::now() - prefilled_);
    content_ += text;
    tokens_.insert(tokens_.end(), piece.tokens.begin(), piece.tokens.end());
    stop_ = piece.stop;
    reason_ = piece.finish_reason;
    if (!streaming_) return;
    base::JsonWriter out;
    out.begin_object().field("index", 0).field("content", text).key("tokens").array(piece.tokens).field("stop", false);
    exchange_.send_part(event_stream, event(out.field("tokens_predicted", tokens_.size()).end_object().text()));
  }

  bool has_enough() const override { return limits_.reached(); }

  void on_end(const Usage& usage, const SamplingOptions& sampling) override {
    const bool stopped = reason_ == FinishReason::stop && !limits_.reached();
    const std::string word = stopped ? stop_ : "";
    const char* stop_type = word.empty() ? "eos" : "word";
    base::JsonWriter out;
    out.begin_object().field("index", 0).field("content", streaming_ ? "" : content_);
    out.key("tokens").array(returns_tokens_ && !streaming_ ? tokens_ : std::vector<Token>());
    out.field("stop", true).field("model", served_.name).field("seed", seed_).field("prompt", prompt_);
    out.key("generation_settings").raw(sampling_to_json(sampling));
    out.field("tokens_predicted", usage.completion_tokens).field("tokens_evaluated", usage.prompt_tokens);
    out.field("has_new_line", content_.find('\n') != std::string::npos).field("truncated", false);
    out.field("stop_type", stopped ? stop_type : "limit").field("stopping_word", word);
    // What the cache saved is known only of a generation that ran to its end.
    if (reason_) out.field("tokens_cached", usage.cached_tokens);
    out.key("timings").begin_object();
    if (reason_) {
      out.field("cache_n", usage.cached_tokens);
      write_timing(out, "prompt", usage.prompt_tokens - usage.cached_tokens, prefilled_ - start_);
    }
    write_timing(out, "predicted", usage.completion_tokens, Clock::now() - prefilled_);
    std::string json = only_members(out.end_object().end_object().text(), selected_);
    streaming_ ? exchange_.send_part(event_stream, event(json), true) : exchange_.send_json(std::move(json));
  }

 private:
  bool returns_tokens_;
  std::string stop_;
  LineLimits limits_;
  std::set<std::string> selected_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point prefilled_ = start_;
  std::string prompt_;
  std::string content_;
  std::vector<Token> tokens_;
  std::optional<FinishReason> reason_;
};

/// The filters always apply in dunnock's order, and those that the list leaves out are off.
void read_samplers(Fields& fields, const Json& list) {
  std::set<std::string_view> listed;
  for (const Json& name : list.items()) listed.insert(name.as_string());
  const auto keep_only_as = [&](std::string_view sampler, std::string_view option, std::string_view off) {
    if (!listed.contains(sampler)) fields.set_option("samplers", option, off);
  };
  keep_only_as("top_k", "top_k", "0");
  keep_only_as("top_p", "top_p", "1");
  keep_only_as("min_p", "min_p", "0");
  keep_only_as("temperature", "temperature", "1");
  keep_only_as("penalties", "repetition_penalty", "1");
  keep_only_as("penalties", "presence_penalty", "0");
  keep_only_as("penalties", "frequency_penalty", "0");
}

Infill read_infill(Fields& fields) {
  Infill infill;
  for (const char* name : {"input_prefix", "input_suffix"}) fields.require(name);
  infill.prefix = fields.get<std::string>("input_prefix").value_or("") + fields.get<std::string>("prompt").value_or("");
  infill.suffix = fields.get<std::string>("input_suffix").value_or("");
  fields.read("input_extra", [&](const Json& files) {
    if (files.size() > most_other_files) refuse("input_extra", fmt::format("takes at most {} files", most_other_files));
    for (const Json& file : files.items()) {
      infill.other_files.push_back({file.get<std::string>("filename", "tmp"), file.at("text").as<std::string>()});
    }
  });
  return infill;
}

}  // namespace

void answer_infill(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  const ServedModel& served = service.models.use(exchange, fields.model(), read_keep_alive(fields));
  fields.ignore({"id_slot", "t_max_prompt_ms", "timings_per_token"});
  fields.allow_only("n", "1");
  fields.allow_only("n_probs", "0");
  read_common_options(fields);
  fields.read("samplers", [&](const Json& list) { read_samplers(fields, list); });
  Request request = fields.request();
  request.decode.token_healing = fields.get<bool>("token_healing").value_or(true);
  auto responder = std::make_unique<InfillResponder>(served, exchange, fields, request);
  const Infill infill = read_infill(fields);
  fields.finish();
  set_infill_prompt(served, infill, request);
  generate(served, exchange, std::move(request), std::move(responder));
}

std::string infill_error(const HttpError& error, bool in_stream) {
  const char* client_type = error.status == 401 ? "authentication_error" : "invalid_request_error";
  base::JsonWriter out;
  out.begin_object().key("error").begin_object().field("code", error.status).field("message", error.what());
  out.field("type", error.status >= 500 ? "server_error" : client_type).end_object().end_object();
  return in_stream ? event(out.text()) : out.text();
}

}  // namespace dunnock::server
