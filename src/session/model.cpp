#include "dunnock/model.h"

#include <algorithm>
#include <functional>

#include "base/fail.h"
#include "session/session_file.h"
#include "session/state.h"
#include "tasks/benchmark.h"
#include "tasks/perplexity.h"

namespace dunnock {
namespace {

constexpr std::size_t default_context = 4096;
constexpr std::size_t default_prefill_chunk = 512;

std::size_t context_limit_of(const ModelParts& parts) {
  const std::size_t trained = parts.executor->info().trained_context;
  if (parts.context == 0) return trained == 0 ? default_context : trained;
  return trained == 0 ? parts.context : std::min(parts.context, trained);
}

}  // namespace

Model::State::State(ModelParts model_parts) : parts(std::move(model_parts)) {
  if (!parts.executor) fail(ErrorKind::invalid_argument, "a model needs an executor");
  if (queue.info().vocabulary_size == 0) fail(ErrorKind::invalid_argument, "the executor's vocabulary is empty");
  if (parts.fingerprint.empty()) parts.fingerprint = parts.name;
  runtime = {.executor = &queue,
             .tokenizer = parts.tokenizer,
             .defaults = parts.generation,
             .context_limit = context_limit_of(parts),
             .chunk = parts.prefill_chunk == 0 ? default_prefill_chunk : parts.prefill_chunk,
             .media_encoder = parts.media_encoder,
             .why_no_media = parts.why_no_media,
             .exclusively = [&queue = queue](const std::function<void()>& work) { queue.run_exclusively(work); }};

  if (parts.longest_context > runtime.context_limit) {
    runtime.context_advice = fmt::format(" (--context lifts it, up to {})", parts.longest_context);
  }
  settle_purpose();

  const auto add_end_tokens = [&](std::span<const Token> tokens) {
    for (const Token token : tokens) {
      if (runtime.in_vocabulary(token) && !runtime.is_end(token)) runtime.end_tokens.push_back(token);
    }
  };
  if (parts.tokenizer) add_end_tokens(parts.tokenizer->special().end);
  add_end_tokens(parts.generation.end_tokens);
}

Model::Model(ModelParts parts) : state_(std::make_shared<State>(std::move(parts))) {}

Model Model::with_lora(const std::vector<Lora>& adapters) const {
  if (!adapters.empty() && !state_->parts.load_adapter) {
    fail(ErrorKind::unsupported, "this model's executor takes no LoRA adapters");
  }
  auto adapted = std::make_shared<State>(*state_);
  adapted->runtime.adapter = adapters.empty() ? nullptr : state_->parts.load_adapter(adapters);
  return Model(std::move(adapted));
}

const std::shared_ptr<const Adapter>& Model::adapter() const { return state_->runtime.adapter; }

Session Model::session(const SessionOptions& options) const {
  state_->require_generation();
  return Session(std::make_unique<Session::State>(*this, options));
}

Session Model::load_session(const std::filesystem::path& path, const SessionOptions& options) const {
  Session loaded = session(options);
  loaded.state_->context = session::read_session(path, state_->parts, loaded.state_->runtime);
  return loaded;
}

Generation Model::generate(std::string_view prompt, const DecodeOptions& options, const PieceCallback& on_piece) const {
  return session().stream(std::string(prompt), options).finish(on_piece);
}

std::vector<Token> Model::tokenize(std::string_view text, const EncodeOptions& options) const {
  return state_->runtime.require_tokenizer().encode(text, options);
}

std::vector<Token> Model::tokenize_prompt(std::string_view text, const EncodeOptions& options) const {
  return state_->runtime.encode_prompt(text, options);
}

MediaPrompt Model::tokenize_media(std::string_view text, std::span<const Attachment> media,
                                  const EncodeOptions& options) const {
  return state_->runtime.encode_prompt(text, media, options);
}

void Model::require_media(MediaKind kind) const { state_->runtime.require_media(kind); }

void Model::refuse_if_far_too_long(std::string_view text, std::string_view what) const {
  state_->runtime.refuse_if_far_too_long(text, what, 0);
}

Perplexity Model::perplexity(std::span<const Token> tokens, const PerplexityOptions& options) const {
  state_->require_generation();
  return tasks::perplexity(state_->runtime, tokens, options);
}

Comparison Model::perplexity_against(const Model& reference, std::span<const Token> tokens,
                                     const PerplexityOptions& options) const {
  state_->require_generation();
  reference.state_->require_generation();
  return tasks::perplexity_against(state_->runtime, reference.state_->runtime, tokens, options);
}

BenchmarkResult Model::benchmark(const BenchmarkOptions& options) const {
  state_->require_generation();
  return tasks::benchmark(state_->runtime, options);
}

const std::string& Model::name() const { return state_->parts.name; }
const std::string& Model::fingerprint() const { return state_->parts.fingerprint; }
const std::vector<std::pair<std::string, std::string>>& Model::facts() const { return state_->parts.facts; }
const ExecutorInfo& Model::info() const { return state_->queue.info(); }
const GenerationDefaults& Model::generation_defaults() const { return state_->parts.generation; }
const ChatSources& Model::chat_sources() const { return state_->parts.chat; }
std::size_t Model::context_limit() const { return state_->runtime.context_limit; }
const std::string& Model::context_advice() const { return state_->runtime.context_advice; }
const std::shared_ptr<const Tokenizer>& Model::tokenizer() const { return state_->parts.tokenizer; }
const MediaEncoder* Model::media_encoder() const { return state_->parts.media_encoder.get(); }
const std::vector<Token>& Model::end_tokens() const { return state_->runtime.end_tokens; }
std::size_t Model::kv_bytes() const { return state_->queue.state_bytes(); }

}  // namespace dunnock
