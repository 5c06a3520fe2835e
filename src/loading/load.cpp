#include <algorithm>
#include <array>
#include <future>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "backends/cpu/cpu.h"
#include "backends/cuda/cuda.h"
#include "base/checksum.h"
#include "base/fail.h"
#include "base/os/input_file.h"
#include "dunnock/asset.h"
#include "dunnock/hub.h"
#include "dunnock/model.h"
#include "formats/ollama.h"
#include "loading/importance.h"
#include "loading/model_source.h"
#include "loading/towers.h"
#include "models/adapter.h"
#include "text/load.h"

namespace dunnock {
namespace {

std::function<bool(const PullProgress&)> reporting_to(const DownloadProgress& download) {
  return [&download](const PullProgress& progress) {
    if (download) download(progress.file, progress.bytes, progress.total);
    return true;
  };
}

/// F16 stands for the weights as they are stored.
WeightType weight_type(Quantize quantize) {
  using enum WeightType;
  return std::array{f16, q8_0, q4_0, q4_k_m, q5_k_m, q6_k, iq4_xs}.at(static_cast<std::size_t>(quantize));
}

backends::Options backend_options(const loading::ModelSource& model, const LoadOptions& options) {
  backends::Options backend = {
      .threads = options.threads, .state_budget = options.kv_budget, .quantize_kv = options.kv_type == KvType::q8_0};
  // Waiting any longer would cost more than packing the weights anew for a prompt and for its last token.
  if (options.quick_start) backend.memory_patience = 2;
  if (options.quantize == Quantize::q8_0) {
    backend.quantize = formats::TensorType::q8_0;
  } else if (options.quantize == Quantize::q4_0 && options.importance.empty()) {
    backend.quantize = formats::TensorType::q4_0;
  } else if (options.quantize != Quantize::none) {
    loading::Recipe recipe =
        loading::weighed_recipe(model, weight_type(options.quantize), options.importance, options.threads);
    backend.quantize = recipe.main_type();
    backend.recipe = std::move(recipe);
  }
  return backend;
}

std::shared_ptr<const Tokenizer> tokenizer_of_gguf(const std::filesystem::path& path) {
  formats::Gguf file(path, formats::Gguf::Parts::first);
  formats::translate_ollama(file);
  return text::load_tokenizer(file);
}

/// Nothing if the tokenizer, or the lack of one, cannot give the ids of a decoder's two answers.
std::optional<RerankSettings> with_answers(RerankSettings settings, const ModelParts& parts) {
  if (!parts.executor->info().has_logits || !settings.answers.empty()) return settings;
  if (!parts.tokenizer) return {};
  for (const char* answer : {"yes", "no"}) {
    const std::vector<Token> ids = parts.tokenizer->encode(answer, {.at_start = false});
    if (ids.size() != 1) return {};
    settings.answers.push_back(ids[0]);
  }
  return settings;
}

[[noreturn]] void refuse_adapters_on_cuda() {
  fail(ErrorKind::unsupported, "the CUDA executor does not run LoRA adapters: use the CPU");
}

AdapterLoader adapter_loader(const loading::ModelSource& model, const std::shared_ptr<Executor>& executor) {
  const auto base = std::make_shared<const models::AdapterBase>(models::adapter_base(model.checkpoint, model.reading));
  return [base, executor](std::span<const Lora> adapters) {
    std::vector<models::LowRank> terms;
    std::string name;
    std::string id;
    for (const Lora& lora : adapters) {
      models::AdapterReading own = models::read_adapter(pull(lora.source, {.adapter = true}), lora.scale, *base);
      std::ranges::move(own.terms, std::back_inserter(terms));
      name += (name.empty() ? "" : "+") + short_name(lora.source);
      if (lora.scale != 1) name += fmt::format(":{}", lora.scale);
      id += own.id;
    }
    return cpu::make_adapter(executor, terms, name, id);
  };
}

/// What can fail before the model is downloaded.
void prepare_to_load(const LoadOptions& options) {
  loading::check_importance(weight_type(options.quantize), options.importance);
  if (options.device == Device::cuda && options.kv_type != KvType::f16) {
    fail(ErrorKind::unsupported, "the CUDA executor keeps its KV cache in F16: use that type, or the CPU");
  }
  if (options.device == Device::cuda && !options.lora.empty()) refuse_adapters_on_cuda();
  if (options.device == Device::cuda) cuda::require_device();
  for (const Lora& lora : options.lora)
    pull(lora.source, {.on_progress = reporting_to(options.progress), .adapter = true});
}

Model load_source(const loading::ModelSource& model, const LoadOptions& options,
                  std::optional<models::Checkpoint> mmproj = {}) {
  // Building a tokenizer can take as long as packing a small model's weights.
  std::future<void> building;
  if (options.tokenizer) building = std::async(std::launch::async, [tokenizer = model.tokenizer] { tokenizer.wait(); });

  ModelSummary summary = loading::summarize(model);
  if (!mmproj && !options.mmproj.empty()) mmproj.emplace(options.mmproj);
  loading::Towers towers(model, std::move(mmproj));
  towers.add_to(summary);
  ModelParts parts;
  parts.name = model.name;
  parts.fingerprint = loading::fingerprint(model);
  parts.revision = loading::revision(model.reading);
  if (!options.importance.empty()) parts.revision += fmt::format(" {:016x}", base::hash64(options.importance));
  parts.facts = summary.facts();
  parts.generation = std::move(summary.generation);
  parts.chat = std::move(summary.chat);
  parts.context = options.context;
  parts.longest_context = model.reading.longest_context;
  parts.prefill_chunk = options.prefill_chunk;
  const auto make_executor = options.device == Device::cpu ? cpu::make_executor : cuda::make_executor;
  const backends::Options backend = backend_options(model, options);
  parts.executor = make_executor(model.reading.description, backend);
  if (options.tokenizer) parts.tokenizer = model.tokenizer.get();
  towers.add_to(parts, backend);
  parts.embedding = std::move(summary.embedding);
  if (summary.reranking) parts.reranking = with_answers(*summary.reranking, parts);
  parts.load_adapter = [](std::span<const Lora>) -> std::shared_ptr<const Adapter> { refuse_adapters_on_cuda(); };
  if (options.device == Device::cpu) parts.load_adapter = adapter_loader(model, parts.executor);
  return Model(std::move(parts)).with_lora(options.lora);
}

}  // namespace

loading::ModelSource::ModelSource(const std::string& source, const DownloadProgress& download, std::size_t context)
    : checkpoint(pull(source, {.on_progress = reporting_to(download)})),
      reading(models::describe(checkpoint, context)),
      name(short_name(source)) {}

loading::ModelSource::ModelSource(formats::Gguf file, std::size_t context)
    : checkpoint(std::move(file)),
      reading(models::describe(checkpoint, context)),
      name(checkpoint.path().string()),
      has_folder(false) {}

std::shared_ptr<const Tokenizer> loading::ModelSource::load_tokenizer() const {
  return checkpoint.gguf() != nullptr ? text::load_tokenizer(*checkpoint.gguf())
                                      : text::load_tokenizer(checkpoint.path());
}

Model Model::load(const std::string& source, const LoadOptions& options) {
  prepare_to_load(options);
  return load_source({source, options.progress, options.context}, options);
}

Asset Asset::from_descriptor(std::intptr_t descriptor, std::uint64_t offset, std::uint64_t size,
                             const std::string& name) {
  auto file = base::File::duplicate(descriptor, name.empty() ? "the asset" : name);
  return Asset(std::make_shared<const base::InputFile>(std::move(file), offset, size));
}

Asset Asset::from_memory(std::span<const std::byte> bytes, const std::string& name) {
  return Asset(std::make_shared<const base::InputFile>(bytes, name.empty() ? "the asset" : name));
}

Model Asset::load(const LoadOptions& options, const std::optional<Asset>& mmproj) const {
  prepare_to_load(options);
  std::optional<models::Checkpoint> towers;
  if (mmproj) towers.emplace(formats::Gguf(mmproj->file_));
  return load_source({formats::Gguf(file_), options.context}, options, std::move(towers));
}

std::shared_ptr<const Tokenizer> Model::load_tokenizer(const std::string& source, const LoadOptions& options) {
  const auto path = pull(source, {.tokenizer_only = true, .on_progress = reporting_to(options.progress)});
  std::error_code ignored;
  auto tokenizer = std::filesystem::is_directory(path, ignored) ? text::load_tokenizer(path) : tokenizer_of_gguf(path);
  if (!tokenizer) fail(ErrorKind::not_found, "{} has no tokenizer", source);
  return tokenizer;
}

}  // namespace dunnock
