#include "models/decoder.h"

namespace dunnock::models {
namespace {

QueryGrowth growth_from_gguf(Reader& reader) {
  const Name rate = {.gguf = "attention.temperature_scale"};
  const auto* stated = reader.metadata(rate.gguf);
  if (stated == nullptr || stated->as_double() == 0) return {};
  return {reader.number(rate), reader.size({.gguf = "rope.scaling.original_context_length"})};
}

QueryGrowth growth_from_config(Reader& reader) {
  const auto rope = reader.config(reader.config("rope_scaling") ? "rope_scaling" : "rope_parameters");
  if (!rope) reader.reject({"rope_parameters"}, "is null, but must hold llama_4_scaling_beta");
  const double rate = rope->at("llama_4_scaling_beta").as_double();
  if (rate == 0) return {};
  const auto period = rope->at("original_max_position_embeddings").as<std::size_t>();
  return {reader.number({.gguf = "attention.temperature_scale"}, static_cast<float>(rate)),
          reader.size({.gguf = "rope.scaling.original_context_length"}, period)};
}

}  // namespace

/// The language models of Mistral Small 3 and of Ministral 3, whose queries grow past the original context.
Description mistral3(Reader& reader) {
  reader.require_one_of("model_type", {"ministral3", "mistral", "mistral3"});
  const bool is_ministral = !reader.is_gguf() && reader.config("model_type")->as_string() == "ministral3";
  if (is_ministral) {
    reader.assume(R"({"head_dim": 128, "rms_norm_eps": 1e-5, "max_position_embeddings": 262144,
                      "sliding_window": null})");
  }
  if (is_ministral && !reader.config("rope_scaling")) {
    reader.assume(R"({"rope_parameters": {"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
                      "mscale_all_dim": 1, "original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1}})");
  }
  reader.assume(R"({"num_key_value_heads": 8, "sliding_window": 4096, "max_position_embeddings": 131072})");
  if (reader.config("text_config")) reader.assume(R"({"tie_word_embeddings": true})");
  Description model = read_decoder(reader, {.interleaved_gguf = true});
  read_windows(reader, model);
  const QueryGrowth growth = is_ministral ? growth_from_config(reader) : growth_from_gguf(reader);
  for (Layer& layer : model.layers) attention(layer).query_growth = growth;
  return model;
}

}  // namespace dunnock::models
