#include "models/describe.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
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

const Architecture& find_architecture(const Checkpoint& checkpoint, std::string_view name) {
  std::set<std::string_view> names;
  for (const Architecture& architecture : architectures) {
    const std::string_view own = checkpoint.gguf() != nullptr ? architecture.gguf_name : architecture.model_type;
    if (own == name) return architecture;
    names.insert(own);
  }
  std::string known;
  for (const std::string_view own : names) known += fmt::format("{}{}", known.empty() ? "" : ", ", own);
  fail(ErrorKind::unsupported, "{}: the model type \"{}\" is not supported (known: {})", checkpoint.path().string(),
       name.substr(0, 80), known);
}

/// Options that would change the results of any architecture.
void refuse_unimplemented(const Reader& reader) {
  for (const Name& name : std::initializer_list<Name>{
           {"quantization_config"},
           {"pruned_heads"},
           {"add_cross_attention"},
           {"attention_chunk_size"},
           {"rope_interleaved"},
           {"num_local_experts", "expert_count"},
           {"attn_logit_softcapping", "attn_logit_softcapping"},
           {"clip_qkv", "attention.clamp_kqv"},
           {.gguf = "attention.max_alibi_bias"},
           {.gguf = "rope.scaling.alpha"},
       }) {
    reader.refuse(name);
  }
  if (const Name causal = {"is_causal", "attention.causal"}; !reader.flag(causal, true)) {
    reader.reject(causal, "is false, but only causal models are supported", ErrorKind::unsupported);
  }
}

/// The same for those that some architectures accept.
void refuse_unaccepted(const Reader& reader) {
  for (const Name& name : {per_layer_name, bidirectional_name, logit_cap_name, rope_sections_name}) reader.refuse(name);
}

/// A window that holds the whole context is no window.
void drop_idle_windows(Description& model) {
  for (Layer& layer : model.layers) {
    if (!std::holds_alternative<Attention>(layer.mixer)) continue;
    std::size_t& window = attention(layer).window;
    if (model.trained_context != 0 && window >= model.trained_context) window = 0;
  }
}

}  // namespace

Reading describe(const Checkpoint& checkpoint, std::size_t context) {
  const formats::Gguf* gguf = checkpoint.gguf();
  const std::string_view name =
      gguf != nullptr ? gguf->at("general.architecture").as_string() : checkpoint.config().at("model_type").as_string();
  if (checkpoint.tensors().all().empty()) {
    fail(ErrorKind::bad_file, "{} holds no weights{}", checkpoint.path().string(),
         gguf != nullptr && gguf->contains("tokenizer.ggml.tokens") ? ", only a vocabulary" : "");
  }
  const Architecture& architecture = find_architecture(checkpoint, name);

  Reader reader(checkpoint, std::string(architecture.gguf_name), context);
  refuse_unimplemented(reader);
  Description model = architecture.read(reader);
  refuse_unaccepted(reader);
  reader.check_all_read();
  drop_idle_windows(model);
  const std::size_t stated = reader.size(context_name, model.trained_context);
  const std::size_t longest = std::max(stated, model.trained_context);
  return {std::string(name), std::move(model), longest, reader.take_plan(), reader.tensors_read()};
}

}  // namespace dunnock::models
