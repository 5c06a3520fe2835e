#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "models/encoder.h"
#include "models/rope.h"

namespace dunnock::models {
namespace {

/// Nomic's own code has GPT-2's names for the settings, and transformers has the usual ones.
Name either(const Reader& reader, const Name& usual, const char* own) {
  return reader.config(usual.hf) ? usual : Name{own, usual.gguf};
}

void refuse_variants(const Reader& reader) {
  for (const char* key : {"causal", "prenorm", "parallel_block", "use_rms_norm", "qkv_proj_bias", "mlp_fc1_bias",
                          "mlp_fc2_bias", "moe_every_n_layers", "rotary_emb_interleaved", "rotary_emb_scale_base"}) {
    reader.refuse({key});
  }
  reader.require_one_of("activation_function", {"swiglu"});
  require_activation(reader, "hidden_act", Activation::silu);
  if (const auto share = reader.config("rotary_emb_fraction"); share && share->as_double() != 1) {
    share->reject("is not supported unless it is 1", ErrorKind::unsupported);
  }
}

/// Past the trained length, Nomic's code changes the rotation with each batch's longest text.
std::size_t read_context(Reader& reader) {
  const std::size_t stated = reader.size(either(reader, context_name, "n_positions"), 2048);
  return std::min(stated, reader.size({"max_trained_positions"}, stated));
}

}  // namespace

/// BERT with RoPE in place of learned positions, a gated feed-forward network, and no biases.
Description nomic_bert(Reader& reader) {
  refuse_variants(reader);
  const EncoderReader encoder(
      reader, {either(reader, width_name, "n_embd"), either(reader, heads_name, "n_head"),
               either(reader, hidden_name, "n_inner"),
               either(reader, {"layer_norm_eps", "attention.layer_norm_epsilon"}, "layer_norm_epsilon")});
  Description model = encoder.start("emb_ln");
  model.trained_context = read_context(reader);
  reader.assume(fmt::format(R"({{"rope_theta": {}}})", reader.number({"rotary_emb_base"}, 1000)));
  const Rope rope = read_rope(reader, {encoder.heads().width, model.trained_context}).rope;

  const std::size_t width = encoder.width();
  for (std::size_t i = 0, count = read_layer_count(reader, either(reader, layers_name, "n_layer")); i < count; ++i) {
    const Name at = Name{"encoder.layers", "blk"} / i;
    Attention attention = attention_with(encoder.heads());
    attention.output = reader.linear(at / Name{"attn.out_proj", "attn_output"}, width, width);
    split_qkv(reader.linear(at / Name{"attn.Wqkv", "attn_qkv"}, 3 * width, width), attention);
    attention.rope = rope;
    FeedForward network = {.gate = reader.linear(at / Name{"mlp.fc12", "ffn_gate"}, encoder.hidden(), width),
                           .up = reader.linear(at / Name{"mlp.fc11", "ffn_up"}, encoder.hidden(), width),
                           .down = reader.linear(at / Name{"mlp.fc2", "ffn_down"}, width, encoder.hidden())};
    encoder.add_layer(model, std::move(attention), at / Name{"norm1", "attn_output_norm"}, std::move(network),
                      at / Name{"norm2", "layer_output_norm"});
  }
  return model;
}

}  // namespace dunnock::models
