#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dunnock/adapter.h"
#include "dunnock/embedding.h"
#include "dunnock/executor.h"
#include "dunnock/media.h"
#include "dunnock/media_encoder.h"
#include "dunnock/options.h"
#include "dunnock/results.h"
#include "dunnock/sampling.h"
#include "dunnock/session.h"
#include "dunnock/token.h"
#include "dunnock/tokenizer.h"

namespace dunnock {

struct ChatPrompt;

enum class Quantize { none, q8_0, q4_0, q4_k_m, q5_k_m, q6_k, iq4_xs };
enum class KvType { f16, q8_0 };
enum class Device { cpu, cuda };

/// Told how many bytes of a file have arrived. `total` is 0 while unknown. It may throw to stop the download.
using DownloadProgress = std::function<void(std::string_view file, std::uint64_t done, std::uint64_t total)>;

struct LoadOptions {
  std::size_t threads = 0;             ///< 0 is one for each fast core that the process may use.
  std::size_t context = 0;             ///< See ModelParts.
  std::size_t prefill_chunk = 0;       ///< See ModelParts.
  Quantize quantize = Quantize::none;  ///< `none` keeps the weights as they are stored.
  Device device = Device::cpu;
  std::size_t kv_budget = 0;  ///< The most bytes of KV for all sessions together. 0 is no limit.
  bool tokenizer = true;      ///< False loads a model that takes and gives only ids.
  DownloadProgress progress = {};
  std::vector<Lora> lora = {};  ///< See `Model::with_lora`.
  /// The GGUF with the model's towers for pictures and sound. If empty, one beside the model's GGUF is used.
  std::filesystem::path mmproj = {};
  KvType kv_type = KvType::f16;  ///< `q8_0` halves the KV cache, and is faster in a long context. Only for the CPU.
  std::string importance = {};   ///< See `ConvertOptions`.
  /// For a program that answers one prompt. If fresh memory is slow to get, as it can be in a virtual machine, the
  /// first two batches run from the file and the weights are packed after them. Until then the file must not change.
  bool quick_start = false;
};

/// The model's own generation settings.
struct GenerationDefaults {
  SamplingOptions sampling = {};
  std::vector<Token> end_tokens = {};  ///< Beside the tokenizer's.
  /// Whether they state a temperature or a min-p, even one that changes nothing. See DecodeOptions.
  bool states_temperature_or_min_p = false;
};

/// What a model's files say about chat.
struct ChatSources {
  std::map<std::string, std::string> templates = {};       ///< Jinja sources by name: "default", "tool_use", ...
  std::map<std::string, std::string> special_tokens = {};  ///< Spellings by name: "bos_token", "eos_token", ...
};

/// All that a model is made of. Only the executor is required.
struct ModelParts {
  std::shared_ptr<Executor> executor = {};  ///< Serves this model alone.
  std::shared_ptr<const Tokenizer> tokenizer = {};
  std::string name = {};
  std::string fingerprint = {};  ///< Tells models apart in saved sessions. If empty, the name serves.
  std::string revision = {};     ///< If it differs from that of a saved session, the KV cache is computed again.
  GenerationDefaults generation = {};
  ChatSources chat = {};
  std::vector<std::pair<std::string, std::string>> facts = {};  ///< For people to read: {"architecture", "llama"}, ...
  /// The most tokens in a session. It never exceeds the trained length. 0 is that length, or 4096 if none is stated.
  std::size_t context = 0;
  std::size_t prefill_chunk = 0;                     ///< The most tokens that a prefill runs at once. 0 is 512.
  std::optional<EmbeddingSettings> embedding = {};   ///< Set for a model that embeds.
  std::optional<RerankSettings> reranking = {};      ///< Set for a model that reranks.
  AdapterLoader load_adapter = {};                   ///< Set for a model that takes adapters.
  std::shared_ptr<MediaEncoder> media_encoder = {};  ///< Set for a model that takes pictures or sound.
  std::string why_no_media = {};    ///< For the error where it takes none, such as "its mmproj file is missing".
  std::size_t longest_context = 0;  ///< The limit that loading the model anew could give it, if that is known.
};

/// A loaded model. Copies share it, and every method is safe from any thread.
///
/// Sessions that run at the same time on different threads are batched together, which never changes their results.
class Model {
 public:
  /// Loads a `.gguf` file, a Hugging Face model folder, `owner/name` on the Hub, or `owner/name:Q4_K_M`. A model that
  /// is downloaded needs no `owner/`.
  static Model load(const std::string& source, const LoadOptions& options = {});

  /// Loads the tokenizer alone, also from a file with nothing but a vocabulary.
  static std::shared_ptr<const Tokenizer> load_tokenizer(const std::string& source, const LoadOptions& options = {});

  /// A model on your own executor or tokenizer.
  explicit Model(ModelParts parts);

  /// This model with these adapters in place of any that it has. Their terms add up. The two models share weights,
  /// threads and batches, so the only cost in memory is that of the adapters. An empty list gives the plain model.
  Model with_lora(const std::vector<Lora>& adapters) const;

  /// Null for a model without adapters.
  const std::shared_ptr<const Adapter>& adapter() const;

  Session session(const SessionOptions& options = {}) const;

  /// Reads what `Session::save` wrote. A damaged file or another model's is refused. The KV cache is computed again,
  /// when first needed, if it was saved under another weight format, device or version.
  Session load_session(const std::filesystem::path& path, const SessionOptions& options = {}) const;

  /// Prefills a raw prompt in a new session, and decodes.
  Generation generate(std::string_view prompt, const DecodeOptions& options = {},
                      const PieceCallback& on_piece = {}) const;

  /// An embedding for each text, in order. A text past the model's length throws `context_overflow` before any is run.
  Embeddings embed(const std::vector<std::string>& texts, const EmbedOptions& options = {}) const;
  std::vector<float> embed_one(std::string_view text, const EmbedOptions& options = {}) const;

  /// How well each document answers the query, in the order given.
  std::vector<Relevance> rerank(std::string_view query, const std::vector<std::string>& documents,
                                const RerankOptions& options = {}) const;

  /// The ids of `text`, with nothing added.
  std::vector<Token> tokenize(std::string_view text, const EncodeOptions& options = {}) const;

  /// The ids that `Session::prefill` appends for `text`: with `options.at_start`, the beginning-of-text token comes
  /// first if the model asks for it and the text lacks it.
  std::vector<Token> tokenize_prompt(std::string_view text, const EncodeOptions& options = {}) const;

  /// The same for a text with pictures or sounds in it. Throws `unsupported` if the model cannot take them.
  MediaPrompt tokenize_media(std::string_view text, std::span<const Attachment> media,
                             const EncodeOptions& options = {}) const;

  /// As `ChatPrompt::encode`, for a prompt that may have media.
  MediaPrompt tokenize_chat(const ChatPrompt& prompt) const;

  /// Throws `unsupported`, with the reason, unless the model takes this kind of media.
  void require_media(MediaKind kind) const;

  /// Throws `context_overflow` if a long text is far past the context limit, without tokenizing all of it. What passes
  /// may still be too long. `what` names the text in the message. Sessions and conversations do this themselves.
  void refuse_if_far_too_long(std::string_view text, std::string_view what) const;

  /// The text of `tokens` as valid UTF-8, with control tokens spelled out.
  std::string detokenize(std::span<const Token> tokens) const;

  /// Scores `tokens` in windows that do not overlap. A window starts with the beginning-of-text token if the model asks
  /// for one. Its first token is only context.
  Perplexity perplexity(std::span<const Token> tokens, const PerplexityOptions& options = {}) const;

  /// The same, and how far this model's predictions are from those of `reference`, which has the same vocabulary.
  Comparison perplexity_against(const Model& reference, std::span<const Token> tokens,
                                const PerplexityOptions& options = {}) const;

  /// Times prefill and greedy decode on arbitrary ids, without speculation. Needs no tokenizer.
  BenchmarkResult benchmark(const BenchmarkOptions& options = {}) const;

  const std::string& name() const;
  const std::string& fingerprint() const;
  const std::vector<std::pair<std::string, std::string>>& facts() const;
  const ExecutorInfo& info() const;
  const GenerationDefaults& generation_defaults() const;
  const ChatSources& chat_sources() const;
  std::size_t context_limit() const;
  /// For the end of a message about that limit: " (--context lifts it, up to 131072)", or empty if nothing would.
  const std::string& context_advice() const;
  Capabilities capabilities() const;

  /// Unset if the model does not embed. Its `max_tokens` is never 0, and `info().hidden_size` is its width.
  const std::optional<EmbeddingSettings>& embedding_settings() const;

  /// Unset if the model does not rerank. Its `max_tokens` is never 0.
  const std::optional<RerankSettings>& rerank_settings() const;

  /// Null if the model has none.
  const std::shared_ptr<const Tokenizer>& tokenizer() const;

  /// Null if the model takes no media.
  const MediaEncoder* media_encoder() const;

  /// The tokens that end a generation, the main one first.
  const std::vector<Token>& end_tokens() const;

  /// The memory that the KV caches of all sessions hold together.
  std::size_t kv_bytes() const;

 private:
  friend class Scheduler;
  friend class Session;
  struct State;

  explicit Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace dunnock
