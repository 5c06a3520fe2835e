#include "models/experts.h"
#include "models/families.h"

namespace dunnock::models {
namespace {

void require_dense(Reader& reader) {
  const auto types = reader.config("layer_types");
  if (!types) reader.reject({"layer_types"}, "is missing, so all layers are Mamba layers", ErrorKind::unsupported);
  for (const base::Json& type : types->items()) {
    if (type.as_string() == "attention" || type.as_string() == "full_attention") continue;
    reader.reject({"layer_types"}, "has Mamba layers, which are not supported", ErrorKind::unsupported);
  }
  reader.refuse(experts_name);
}

/// One tensor holds the gate and then up, and a GGUF has them apart.
FeedForward read_shared_mlp(Reader& reader, const Name& at, std::size_t hidden, std::size_t width) {
  const Linear both = {reader.tensor(at / Name{"shared_mlp.input_linear.weight"}, {2 * hidden, width}).matrix()};
  const Linear gate = slice(both, 0, hidden);
  const Linear up = slice(both, hidden, hidden);
  reader.note_matrix(at / Name{"mlp.gate_proj.weight", "ffn_gate.weight"}, gate.weight);
  reader.note_matrix(at / Name{"mlp.up_proj.weight", "ffn_up.weight"}, up.weight);
  return {gate, up, reader.linear(at / Name{"shared_mlp.output_linear", "ffn_down"}, width, hidden)};
}

}  // namespace

/// Granite 4 without Mamba layers or experts. It differs from Granite 3 only in its names, and a GGUF not even in
/// those.
Description granite4(Reader& reader) {
  reader.assume(R"({"num_local_experts": 8, "shared_intermediate_size": 1024, "max_position_embeddings": 2048})");
  require_dense(reader);
  const bool bias = reader.flag({"attention_bias"}, false);
  Description model =
      read_decoder(reader, {.qkv_bias = bias, .output_bias = bias, .interleaved_gguf = true, .routed = true});
  read_granite_multipliers(reader, model);
  const std::size_t hidden = reader.size({"shared_intermediate_size", hidden_name.gguf});
  const auto positions = reader.config("position_embedding_type");
  const bool rotates = positions && positions->as_string() == "rope";
  reader.note("rope.scaling.finetuned", rotates);
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    model.layers[i].feed_forward = read_shared_mlp(reader, layer_name(i), hidden, model.embedding.columns);
    if (!rotates) attention(model.layers[i]).rope.reset();
  }
  return model;
}

}  // namespace dunnock::models
