#include "dunnock/convert.h"

#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "base/utf8.h"
#include "formats/gguf_writer.h"
#include "loading/model_source.h"
#include "text/load.h"

namespace dunnock {
namespace {

using formats::GgufWriter;
using formats::TensorType;
using models::GgufPlan;

struct FileType {
  TensorType body;
  TensorType head;       ///< Errors in the head reach the logits undamped, so it keeps at least 8 bits.
  std::uint32_t number;  ///< `general.file_type`
};

FileType file_type(WeightType type) {
  if (type == WeightType::f16) return {TensorType::f16, TensorType::f16, 1};
  if (type == WeightType::q4_0) return {TensorType::q4_0, TensorType::q8_0, 2};
  return {TensorType::q8_0, TensorType::q8_0, 7};
}

void write_settings(const GgufPlan& plan, GgufWriter& writer) {
  struct Setter {
    GgufWriter& writer;
    std::string key;

    void operator()(bool value) const { writer.set_bool(key, value); }
    void operator()(std::uint32_t value) const { writer.set_u32(key, value); }
    void operator()(float value) const { writer.set_f32(key, value); }
    void operator()(const std::string& value) const { writer.set_string(key, value); }
    void operator()(const std::vector<std::int32_t>& values) const { writer.set_i32s(key, values); }
  };
  for (const auto& [key, value] : plan.settings) std::visit(Setter{writer, plan.architecture + "." + key}, value);
  // A file that is silent about the window may have lost it.
  constexpr const char* window = "attention.sliding_window";
  if (!plan.settings.contains(window)) writer.set_u32(plan.architecture + "." + window, 0);
}

void write_generation_defaults(const GenerationDefaults& defaults, GgufWriter& writer) {
  const SamplingOptions& sampling = defaults.sampling;
  const auto set_unless = [&](std::string_view key, double value, double off) {
    if (value != off) writer.set_f32(fmt::format("general.sampling.{}", key), static_cast<float>(value));
  };
  // Even a temperature of 1 is written, since it keeps dunnock's default away.
  if (defaults.states_temperature_or_min_p) writer.set_f32("general.sampling.temp", sampling.temperature);
  set_unless("top_p", sampling.top_p, 1);
  set_unless("min_p", sampling.min_p, 0);
  set_unless("penalty_repeat", sampling.repetition_penalty, 1);
  set_unless("penalty_present", sampling.presence_penalty, 0);
  set_unless("penalty_freq", sampling.frequency_penalty, 0);
  if (sampling.top_k != 0) writer.set_u32("general.sampling.top_k", sampling.top_k);
  if (sampling.no_repeat_ngram != 0) writer.set_u32("general.sampling.no_repeat_ngram", sampling.no_repeat_ngram);

  std::vector<Token> suppressed;
  suppressed.reserve(sampling.logit_bias.size());
  for (const auto& bias : sampling.logit_bias) suppressed.push_back(bias.first);
  if (!suppressed.empty()) writer.set_i32s("tokenizer.ggml.suppress_tokens", suppressed);
  if (!defaults.end_tokens.empty()) writer.set_i32s("tokenizer.ggml.eos_token_ids", defaults.end_tokens);
}

void write_chat_templates(const ChatSources& chat, GgufWriter& writer) {
  std::vector<std::string> others;
  for (const auto& [name, source] : chat.templates) {
    if (name == "default") {
      writer.set_string("tokenizer.chat_template", source);
      continue;
    }
    // Keys are plain ASCII.
    std::string& key = others.emplace_back(name.substr(0, 256));
    std::ranges::replace_if(key, [](unsigned char byte) { return byte > 0x7F || std::isalnum(byte) == 0; }, '_');
    writer.set_string("tokenizer.chat_template." + key, source);
  }
  if (!others.empty()) writer.set_strings("tokenizer.chat_templates", others);
}

void write_metadata(const loading::ModelSource& source, GgufWriter& writer) {
  if (const formats::Gguf* gguf = source.checkpoint.gguf()) {
    for (const formats::GgufValue& value : gguf->metadata()) writer.copy(value);
    return;
  }
  const ModelSummary summary = loading::summarize(source);
  const GgufPlan& plan = source.reading.plan;
  writer.set_string("general.architecture", plan.architecture);
  writer.set_string("general.type", "model");
  writer.set_string("general.name", base::repair_utf8(source.name));
  writer.set_u32(plan.architecture + ".vocab_size", summary.vocabulary);
  write_settings(plan, writer);
  const models::Description& model = source.reading.description;
  models::write_purpose(source.reading.purpose, model, writer);
  if (model.type_embedding) writer.set_u32("tokenizer.ggml.token_type_count", model.type_embedding->rows);
  text::write_tokenizer(source.checkpoint.path(), summary.vocabulary, writer);
  write_generation_defaults(summary.generation, writer);
  write_chat_templates(summary.chat, writer);
}

void require_finite(const std::string& name, TensorType type, const std::byte* stored, std::size_t count) {
  if (formats::all_finite(type, stored, count)) return;
  const std::string layer = name.starts_with("blk.") ? " of layer " + name.substr(4, name.find('.', 4) - 4) : "";
  fail(ErrorKind::bad_file, "cannot write {}{}: it has a weight that is NaN or too large for {}", name, layer,
       formats::type_info(type).name);
}

void encode_reordered(const GgufPlan::Weights& weights, std::size_t first, std::size_t count, TensorType type,
                      std::byte* stored) {
  std::vector<float> row(weights.matrix.columns);
  for (std::size_t i = 0; i < count; ++i) {
    weights.matrix.read_rows(weights.row_order.empty() ? first + i : weights.row_order[first + i], 1, row.data());
    if (!weights.column_order.empty()) row = models::reordered(row, weights.column_order);
    formats::quantize(type, row.data(), row.size(), stored + i * formats::stored_bytes(type, row.size()));
  }
}

void add_weights(const std::string& name, const GgufPlan::Weights& weights, TensorType type, GgufWriter& writer) {
  const formats::Matrix& matrix = weights.matrix;
  if (matrix.columns % formats::type_info(type).block_values != 0) type = TensorType::f16;
  if (weights.exact) type = TensorType::f32;
  const auto rows = [name, weights, type](std::size_t first, std::size_t count, std::byte* stored) {
    if (weights.row_order.empty() && weights.column_order.empty()) {
      weights.matrix.slice(first, count).encode(type, stored);
    } else {
      encode_reordered(weights, first, count, type, stored);
    }
    require_finite(name, type, stored, count * weights.matrix.columns);
  };
  writer.add_tensor(name, type, {matrix.rows, matrix.columns}, rows);
}

void add_stack(const std::string& name, const std::vector<formats::Matrix>& matrices, TensorType type,
               GgufWriter& writer) {
  const std::size_t rows = matrices[0].rows;
  const std::size_t columns = matrices[0].columns;
  if (columns % formats::type_info(type).block_values != 0) type = TensorType::f16;
  // Such experts were trained in their four bits, so any other blocks would be larger or worse.
  const auto is_mxfp4 = [](const formats::Matrix& matrix) { return matrix.type == TensorType::mxfp4; };
  if (type != TensorType::f16 && std::ranges::all_of(matrices, is_mxfp4)) type = TensorType::mxfp4;
  const auto source = [=](std::size_t first, std::size_t count, std::byte* stored) {
    for (std::size_t done = 0; done < count;) {
      const std::size_t row = (first + done) % rows;
      const formats::Matrix part = matrices[(first + done) / rows].slice(row, std::min(count - done, rows - row));
      part.encode(type, stored + done * formats::stored_bytes(type, columns));
      done += part.rows;
    }
    require_finite(name, type, stored, count * columns);
  };
  writer.add_tensor(name, type, {matrices.size(), rows, columns}, source);
}

void add_floats(const std::string& name, const std::vector<float>& values, std::size_t rows, GgufWriter& writer) {
  const auto* bytes = reinterpret_cast<const std::byte*>(values.data());
  require_finite(name, TensorType::f32, bytes, values.size());
  if (rows == 0) return writer.add_vector(name, values);
  const std::size_t columns = values.size() / rows;
  writer.add_matrix(name, {TensorType::f32, rows, columns, bytes, columns * sizeof(float)}, TensorType::f32);
}

void add_tensors(const models::Reading& reading, const FileType& types, GgufWriter& writer) {
  const std::string_view head = reading.description.head ? "output.weight" : "token_embd.weight";
  for (const auto& [name, values, rows] : reading.plan.tensors) {
    if (const auto* vector = std::get_if<std::vector<float>>(&values)) {
      add_floats(name, *vector, rows, writer);
    } else if (const auto* stack = std::get_if<GgufPlan::Stack>(&values)) {
      add_stack(name, stack->matrices, types.body, writer);
    } else {
      add_weights(name, std::get<GgufPlan::Weights>(values), name == head ? types.head : types.body, writer);
    }
  }
}

}  // namespace

ModelSummary convert_model(const std::string& source, const std::filesystem::path& output,
                           const ConvertOptions& options) {
  const loading::ModelSource model(source, options.download);
  if (model.checkpoint.includes(output)) {
    fail(ErrorKind::invalid_argument, "{} is the model itself, or a part of it: name another file to write",
         output.string());
  }
  const FileType types = file_type(options.type);
  GgufWriter writer;
  write_metadata(model, writer);
  writer.set_u32("general.file_type", types.number);
  writer.set_u32("general.quantization_version", 2);
  add_tensors(model.reading, types, writer);
  writer.write(output, options.progress);
  return summarize_model(std::filesystem::absolute(output).string());
}

}  // namespace dunnock
