#include "models/encoder.h"

#include <utility>
#include <variant>
#include <vector>

#include "base/fail.h"

namespace dunnock::models {
namespace {

void read_positions(Reader& reader, Description& model, std::size_t first) {
  const std::size_t rows = reader.size(context_name);
  if (rows <= first) reader.reject(context_name, fmt::format("is {}, but texts start at position {}", rows, first));
  model.trained_context = rows - first;
  const Name name = {"embeddings.position_embeddings.weight", "position_embd.weight"};
  model.position_embedding =
      reader.matrix(name, rows, model.embedding.columns, {.exact = true}).slice(first, model.trained_context);
  std::get<GgufPlan::Weights>(reader.last_noted().values).matrices = {*model.position_embedding};
}

void read_bert_layer(Reader& reader, const EncoderReader& encoder, Description& model) {
  const Name at = Name{"encoder.layer", "blk"} / model.layers.size();
  const std::size_t width = encoder.width();
  const auto linear = [&](const Name& name, std::size_t outputs, std::size_t inputs) {
    return reader.linear(at / name, outputs, inputs, {.bias = true});
  };
  Attention attention = attention_with(encoder.heads());
  attention.output = linear({"attention.output.dense", "attn_output"}, width, width);
  if (reader.is_gguf() && reader.has_tensor(at / "attn_qkv.weight")) {
    split_qkv(reader.linear(at / "attn_qkv", 3 * width, width), attention);
  } else {
    attention.query = linear({"attention.self.query", "attn_q"}, width, width);
    attention.key = linear({"attention.self.key", "attn_k"}, width, width);
    attention.value = linear({"attention.self.value", "attn_v"}, width, width);
  }
  FeedForward network = {.up = linear({"intermediate.dense", "ffn_up"}, encoder.hidden(), width),
                         .down = linear({"output.dense", "ffn_down"}, width, encoder.hidden()),
                         .activation = Activation::gelu};
  encoder.add_layer(model, std::move(attention), at / Name{"attention.output.LayerNorm", "attn_output_norm"},
                    std::move(network), at / Name{"output.LayerNorm", "layer_output_norm"});
}

void read_classifier(Reader& reader, const BertStyle& style, Description& model) {
  const Name pooler = {style.pooler, "cls"};
  const Name classifier = {style.classifier, "cls.output"};
  if (!reader.has_tensor(classifier / "weight")) return;
  const std::size_t width = model.embedding.columns;
  if (const std::size_t labels = reader.rows_of_width(classifier / "weight", width); labels != 1) {
    reader.reject({"id2label", "classifier.output_labels"},
                  fmt::format("has {} labels, but only a reranker's single score is supported", labels),
                  ErrorKind::unsupported);
  }
  // llama.cpp's converter drops a BERT's pooler. It also writes DistilBERT, which has no types, under BERT's name.
  if (reader.is_gguf() && (!reader.has_tensor(pooler / "weight") || !model.type_embedding)) {
    reader.reject({.gguf = "classifier"},
                  "lacks the pooler or the token types, so its scores would be wrong: load the model's folder, or "
                  "convert that with dunnock",
                  ErrorKind::unsupported);
  }
  constexpr LinearOptions options = {.bias = true, .exact = true};
  model.pooled = std::vector<Dense>{{reader.linear(pooler, width, width, options), true},
                                    {reader.linear(classifier, 1, width, options), false}};
}

}  // namespace

EncoderReader::EncoderReader(Reader& reader, const EncoderNames& names)
    : reader_(reader),
      width_(reader.size(names.width)),
      heads_(read_even_heads(reader, names.heads, width_)),
      hidden_(reader.size(names.hidden)),
      epsilon_(reader.number(names.epsilon, 1e-12F)) {
  reader.refuse({"is_decoder"});
  // Converters write this beside the layer norm's epsilon, and no layer uses it.
  reader.accept({.gguf = "attention.layer_norm_rms_epsilon"});
}

Description EncoderReader::start(const char* norm_name) const {
  Description model = {.embedding = read_embedding(reader_, "embeddings.word_embeddings.weight", width_),
                       .final_norm = norm({norm_name, "token_embd_norm"}),
                       .bidirectional = true,
                       .post_norm = true};
  const Name types = {"embeddings.token_type_embeddings.weight", "token_types.weight"};
  if (!reader_.is_gguf() || reader_.has_tensor(types)) {
    model.type_embedding = reader_.matrix(types, reader_.rows_of_width(types, width_), width_, {.exact = true});
  }
  // Buffers that old versions of transformers saved, and the heads of pretraining.
  for (const char* unused : {"embeddings.position_ids", "embeddings.token_type_ids", "pooler.", "cls.", "lm_head."}) {
    reader_.skip({unused});
  }
  return model;
}

void EncoderReader::add_layer(Description& model, Attention attention, const Name& first_norm, FeedForward feed_forward,
                              const Name& second_norm) const {
  model.layers.push_back({.before_mixer = std::exchange(model.final_norm, norm(second_norm)),
                          .mixer = std::move(attention),
                          .before_feed_forward = norm(first_norm),
                          .feed_forward = std::move(feed_forward)});
}

Norm EncoderReader::norm(const Name& name) const {
  // The first BERTs were saved with TensorFlow's names.
  if (reader_.is_gguf() || !reader_.has_tensor(name / "gamma")) return reader_.layer_norm(name, width_, epsilon_);
  return {Norm::Kind::layer, reader_.vector(name / Name{"gamma", "weight"}, width_),
          reader_.vector(name / Name{"beta", "bias"}, width_), epsilon_};
}

Description read_bert(Reader& reader, const BertStyle& style) {
  reader.assume(R"({"max_position_embeddings": 512})");
  reader.require_one_of("hidden_act", {"gelu"});
  reader.require_one_of("position_embedding_type", {"absolute"});
  const EncoderReader encoder(
      reader, {width_name, heads_name, hidden_name, {"layer_norm_eps", "attention.layer_norm_epsilon"}});
  Description model = encoder.start("embeddings.LayerNorm");
  read_positions(reader, model, style.first_position);
  for (const std::size_t count = read_layer_count(reader); model.layers.size() < count;) {
    read_bert_layer(reader, encoder, model);
  }
  read_classifier(reader, style, model);
  return model;
}

}  // namespace dunnock::models
