#include "models/experts.h"
#include "models/families.h"
#include "models/layer_reader.h"

namespace dunnock::models {
namespace {

/// Mistral's GGUFs call themselves Llama, and llama.cpp's converter drops their window.
void recover_lost_window(Reader& reader, Description& model) {
  const std::size_t depth = model.layers.size();
  const auto has_layers_of = [&](std::size_t width, std::size_t hidden) {
    return model.embedding.columns == width && model.layers[0].feed_forward.up.weight.rows == hidden;
  };
  if (has_layers_of(4096, 12288) && depth == 36) limit_to_lost_window(reader, model, 32768);  // Ministral 8B

  // Mistral's later models, and those that others stretched, gave up the window and changed the rotation.
  if (reader.number({.gguf = "rope.freq_base"}, 10000) != 10000) return;
  if (const auto* factor = reader.metadata("rope.scaling.factor"); factor != nullptr && factor->as_double() > 1) return;
  const bool is_named_7b = reader.is_named("mistral-7b-v0.1") || reader.is_named("mistral-7b-instruct-v0.1");
  if (is_named_7b || (has_layers_of(4096, 14336) && depth == 32)) {
    reader.assume_in_gguf(window_name.gguf, 4096);
  } else if (reader.is_named("mistral") || has_layers_of(4096, 14336)) {
    limit_to_lost_window(reader, model, 4096);
  }
}

}  // namespace

/// Llama 2 and 3, and the many models of their shape, such as SmolLM2 and TinyLlama.
Description llama(Reader& reader) {
  if (reader.size({.gguf = experts_name.gguf}, 0) != 0) return mixtral(reader);
  Description model = read_llama_decoder(reader);
  if (!reader.is_gguf()) return model;
  if (reader.metadata(window_name.gguf) == nullptr) recover_lost_window(reader, model);
  read_windows(reader, model);
  return model;
}

/// The language model of SmolVLM and Idefics3.
Description smolvlm(Reader& reader) {
  reader.require_one_of("model_type", {"llama", "idefics3", "smolvlm"});
  reader.refuse({"qk_layer_norms"});
  for (const char* tower : {"vision_model.", "connector."}) reader.skip({tower});
  return read_llama_decoder(reader);
}

}  // namespace dunnock::models
