#include "models/decoder.h"
#include "models/families.h"

namespace dunnock::models {

void read_granite_multipliers(Reader& reader, Description& model) {
  reader.assume(R"({"attention_multiplier": 1})");
  model.embedding_scale = reader.number({"embedding_multiplier", "embedding_scale"}, 1);
  model.logit_scale = 1 / reader.number({"logits_scaling", "logit_scale"}, 1);
  const float residual_scale = reader.number({"residual_multiplier", "residual_scale"}, 1);
  const float scale = reader.number({"attention_multiplier", "attention.scale"}, attention(model.layers[0]).scale);
  // Granite's GGUFs use this key to switch the rotation off.
  const bool rotates = reader.flag({.gguf = "rope.scaling.finetuned"}, true);
  for (Layer& layer : model.layers) {
    layer.residual_scale = residual_scale;
    attention(layer).scale = scale;
    if (!rotates) attention(layer).rope.reset();
  }
}

/// Dense Granite: Llama with a multiplier on the embedding, the scores, the residuals and the logits.
Description granite(Reader& reader) {
  Description model = read_llama_decoder(reader);
  read_granite_multipliers(reader, model);
  return model;
}

}  // namespace dunnock::models
