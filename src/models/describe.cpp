#include "models/describe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "models/experts.h"
#include "models/layer_reader.h"

namespace dunnock::models {

#define ARCHITECTURE(function, model_type, gguf_name) Description function(Reader& reader);
#include "models/architectures/table.inc"
#undef ARCHITECTURE

namespace {

struct Architecture {
  Description (*read)(Reader&);
  std::string_view model_type;
  std::string_view gguf_name;
};

constexpr Architecture architectures[] = {
#define ARCHITECTURE(function, model_type, gguf_name) {function, model_type, gguf_name},
#include "models/architectures/table.inc"  // NOLINT(readability-duplicate-include)
#undef ARCHITECTURE
};

const Architecture& find_architecture(std::string_view name, bool is_gguf, std::string_view source) {
  std::set<std::string_view> names;
  for (const Architecture& architecture : architectures) {
    const std::string_view own = is_gguf ? architecture.gguf_name : architecture.model_type;
    if (own == name) return architecture;
    names.insert(own);
  }
  fail(ErrorKind::unsupported, "{}: the model type \"{}\" is not supported (known: {})", source, base::printable(name),
       fmt::join(names, ", "));
}

void require_runnable(const formats::Gguf& file) {
  const std::string_view type = file.get("general.type", "model");
  if (type == "adapter" || type == "mmproj" || type == "imatrix") {
    fail(ErrorKind::unsupported, "{} is an {} file, which goes with a model but is none", file.path().string(), type);
  }
  // A later version may lay out the blocks of the same types in another way.
  if (const auto version = file.get<std::uint32_t>("general.quantization_version", 2); version > 2) {
    fail(ErrorKind::unsupported, "{} has quantization version {}, and only 2 is supported", file.path().string(),
         version);
  }
}

/// Options that would change the results of any architecture.
void refuse_unimplemented(const Reader& reader) {
  for (const Name& name : std::initializer_list<Name>{
           {"pruned_heads"},
           {"add_cross_attention"},
           {"attention_chunk_size"},
           {"rope_interleaved"},
           {"attn_logit_softcapping", "attn_logit_softcapping"},
           {"clip_qkv", "attention.clamp_kqv"},
       }) {
    reader.refuse(name);
  }
  const auto quantization = reader.config("quantization_config");
  const bool is_mxfp4 =
      quantization && quantization->is_object() && std::string_view(quantization->get("quant_method", "")) == "mxfp4";
  if (!is_mxfp4 || reader.architecture() != "gpt-oss") reader.refuse({"quantization_config"});
}

void check_direction(Reader& reader, const Description& model) {
  const Name causal = {"is_causal", "attention.causal"};
  if (reader.flag(causal, !model.bidirectional) == model.bidirectional) {
    reader.reject(causal,
                  model.bidirectional ? "is true, but this model is only supported as an encoder"
                                      : "is false, but this architecture is only supported as a causal model",
                  ErrorKind::unsupported);
  }
  if (model.bidirectional) reader.note(causal.gguf, false);
}

/// An encoder may have fewer positions than its settings state, and takes no more on request.
std::size_t longest_context(Reader& reader, const Description& model) {
  if (!model.post_norm) return std::max(reader.size(context_name, model.trained_context), model.trained_context);
  reader.note(context_name.gguf, static_cast<std::uint32_t>(model.trained_context));
  return model.trained_context;
}

/// A window that holds the whole context is no window.
void drop_idle_windows(Description& model) {
  if (model.bidirectional) return;
  for (Layer& layer : model.layers) {
    if (!std::holds_alternative<Attention>(layer.mixer)) continue;
    std::size_t& window = attention(layer).window;
    if (model.trained_context != 0 && window >= model.trained_context) window = 0;
  }
}

/// About how many values a backend holds beside the weights, for a batch of tokens and the start of one sequence.
double working_values(const Description& model) {
  const auto padded = [](std::size_t width) { return static_cast<double>(base::round_up(width, 16)); };
  std::size_t widest = model.layer_embedding ? model.layer_embedding->table.columns : 0;
  double state = 0;
  for (const Layer& layer : model.layers) {
    widest = std::max({widest, model.embedding.columns, layer.feed_forward.up.weight.rows});
    if (const auto& experts = layer.experts) {
      const formats::Matrix& up = experts->networks[0].up.weight;
      widest = std::max(widest, experts->router.chosen * std::max(up.rows, up.columns));
      state += 1024 * static_cast<double>(experts->networks.size());
    }
    if (const auto* own = std::get_if<Attention>(&layer.mixer)) {
      widest = std::max(widest, own->query.weight.rows);
      state += 128 * padded(own->head_width) * static_cast<double>(own->kv_heads);
    } else if (const auto* net = std::get_if<DeltaNet>(&layer.mixer)) {
      widest = std::max(widest, net->input.weight.rows);
      state += padded(net->value_width) * static_cast<double>(net->value_heads * net->key_width);
    }
  }
  if (!model.pooled) return 256 * padded(widest) + 32 * padded(model.embedding.rows) + state;
  for (const Dense& dense : *model.pooled) widest = std::max(widest, dense.linear.weight.rows);
  return 256 * padded(widest) + state;
}

/// A narrow model with wide layers is a small file that could ask for any amount of memory.
void require_proportion(const Checkpoint& checkpoint, const Reading& reading) {
  constexpr double always_allowed = 1 << 25;
  std::size_t weights = 0;
  for (const formats::Tensor* tensor : reading.tensors) weights += tensor->values();
  const double needed = working_values(reading.description);
  if (needed <= std::max(always_allowed, static_cast<double>(weights))) return;
  fail(ErrorKind::bad_file, "{}: the model's sizes are out of proportion: its {} weights need room for {:.0f} values",
       checkpoint.path().string(), weights, needed);
}

}  // namespace

void require_supported(const base::Json& config, std::string_view source) {
  const Architecture& architecture = find_architecture(config.at("model_type").as_string(), false, source);
  const auto quantization = config.get("quantization_config");
  if (!quantization || !quantization->is_object() || quantization->size() == 0) return;
  // MLX names no method.
  const std::string_view method = quantization->get("quant_method", "quantization_config");
  if (method == "mxfp4" && architecture.gguf_name == "gpt-oss") return;
  fail(ErrorKind::unsupported, "{}: weights quantized by \"{}\" are not supported: use the original model, or a GGUF",
       source, base::printable(method));
}

void require_supported(const formats::Gguf& header) {
  // Only the first part of a split model has it.
  if (const auto* name = header.find("general.architecture")) {
    find_architecture(name->as_string(), true, header.path().string());
  }
  for (const formats::Tensor& tensor : header.tensors().all()) {
    // Others may belong to a tower, which the model can do without.
    const bool is_needed = tensor.name.starts_with("blk.") || tensor.name == "token_embd.weight";
    if (is_needed && !tensor.type) tensor.matrix();  // Throws, and names the type.
  }
}

Reading describe(const Checkpoint& checkpoint, std::size_t context) {
  const formats::Gguf* gguf = checkpoint.gguf();
  if (gguf != nullptr) require_runnable(*gguf);
  const std::string_view name =
      gguf != nullptr ? gguf->at("general.architecture").as_string() : checkpoint.config().at("model_type").as_string();
  if (checkpoint.tensors().all().empty()) {
    fail(ErrorKind::bad_file, "{} holds no weights{}", checkpoint.path().string(),
         gguf != nullptr && gguf->contains("tokenizer.ggml.tokens") ? ", only a vocabulary" : "");
  }
  const Architecture& architecture = find_architecture(name, gguf != nullptr, checkpoint.path().string());

  Reader reader(checkpoint, std::string(architecture.gguf_name), context);
  refuse_unimplemented(reader);
  if (states_pooling(checkpoint, reader)) reader.drop_head();
  Description model = architecture.read(reader);
  check_direction(reader, model);
  Purpose purpose = read_purpose(checkpoint, reader, model);
  // Only some architectures accept these.
  reader.refuse(experts_name);
  for (const Name& option : {per_layer_name, bidirectional_name, logit_cap_name}) reader.refuse(option);
  reader.check_tensors_read();
  drop_idle_windows(model);
  const std::size_t longest = longest_context(reader, model);
  reader.check_settings_read();
  Reading reading = {std::string(name),  std::move(model),      longest,
                     reader.take_plan(), reader.tensors_read(), std::move(purpose)};
  reading.matrices = reader.take_matrices();
  require_proportion(checkpoint, reading);
  return reading;
}

}  // namespace dunnock::models
