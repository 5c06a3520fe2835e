#include "dunnock/convert.h"

#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "base/utf8.h"
#include "formats/gguf_writer.h"
#include "loading/importance.h"
#include "loading/model_source.h"
#include "models/reader.h"
#include "text/load.h"

namespace dunnock {
namespace {

using formats::GgufWriter;
using formats::TensorType;
using loading::Recipe;
using models::GgufPlan;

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

/// `count` rows of one of the matrices from `first` on, in the GGUF's order of rows and columns.
formats::Matrix in_gguf_order(const GgufPlan::Weights& weights, const formats::Matrix& matrix, std::size_t first,
                              std::size_t count) {
  if (weights.row_order.empty() && weights.column_order.empty()) return matrix.slice(first, count);
  std::vector<float> values;
  std::vector<float> row(matrix.columns);
  for (std::size_t i = first; i < first + count; ++i) {
    matrix.read_rows(weights.row_order.empty() ? i : weights.row_order[i], 1, row.data());
    if (!weights.column_order.empty()) row = models::reordered(row, weights.column_order);
    values.insert(values.end(), row.begin(), row.end());
  }
  return models::matrix_of(std::move(values), matrix.columns);
}

/// Encodes rows of a tensor on all threads.
void encode(const formats::Matrix& rows, TensorType type, base::ThreadPool& pool, std::byte* stored) {
  constexpr std::size_t task_rows = 32;
  const std::size_t row_bytes = formats::stored_bytes(type, rows.columns);
  pool.run(base::divide_up(rows.rows, task_rows), [&](std::size_t task, std::size_t /*thread*/) {
    const std::size_t first = task * task_rows;
    rows.slice(first, std::min(task_rows, rows.rows - first)).encode(type, stored + first * row_bytes);
  });
}

void add_weights(const std::string& name, const GgufPlan::Weights& weights, const Recipe& recipe,
                 base::ThreadPool& pool, GgufWriter& writer) {
  const std::size_t rows = weights.matrices[0].rows;
  const std::size_t columns = weights.matrices[0].columns;
  const TensorType type = recipe(weights.matrices[0]).type;
  const auto source = [&, rows, columns, type](std::size_t first, std::size_t count, std::byte* stored) {
    for (std::size_t done = 0; done < count;) {
      const formats::Matrix& matrix = weights.matrices[(first + done) / rows];
      const std::size_t row = (first + done) % rows;
      formats::Matrix part = in_gguf_order(weights, matrix, row, std::min(count - done, rows - row)).in_memory();
      part.importance = recipe(matrix).importance;
      if (part.importance && !weights.column_order.empty()) {
        part.importance =
            std::make_shared<const std::vector<float>>(models::reordered(*part.importance, weights.column_order));
      }
      encode(part, type, pool, stored + done * formats::stored_bytes(type, columns));
      done += part.rows;
    }
    require_finite(name, type, stored, count * columns);
  };
  std::vector<std::size_t> shape = {rows, columns};
  if (weights.stacked) shape.insert(shape.begin(), weights.matrices.size());
  writer.add_tensor(name, type, std::move(shape), source);
}

void add_floats(const std::string& name, const std::vector<float>& values, std::size_t rows, GgufWriter& writer) {
  require_finite(name, TensorType::f32, reinterpret_cast<const std::byte*>(values.data()), values.size());
  if (rows == 0) return writer.add_vector(name, values);
  writer.add_matrix(name, models::matrix_of(values, values.size() / rows), TensorType::f32);
}

/// All but the writer must last until it has written.
void add_tensors(const models::Reading& reading, const Recipe& recipe, base::ThreadPool& pool, GgufWriter& writer) {
  for (const auto& [name, values, rows] : reading.plan.tensors) {
    if (const auto* vector = std::get_if<std::vector<float>>(&values)) {
      add_floats(name, *vector, rows, writer);
    } else {
      add_weights(name, std::get<GgufPlan::Weights>(values), recipe, pool, writer);
    }
  }
}

}  // namespace

ModelSummary convert_model(const std::string& source, const std::filesystem::path& output,
                           const ConvertOptions& options) {
  loading::check_importance(options.type, options.importance);
  const loading::ModelSource model(source, options.download);
  if (model.checkpoint.includes(output)) {
    fail(ErrorKind::invalid_argument, "{} is the model itself, or a part of it: name another file to write",
         output.string());
  }
  GgufWriter writer;
  write_metadata(model, writer);
  const Recipe recipe =
      loading::weighed_recipe(model, options.type, options.importance, options.threads, options.importance_progress);
  base::ThreadPool pool(backends::Options{.threads = options.threads}.thread_count());
  writer.set_u32("general.file_type", recipe.file_type());
  writer.set_u32("general.quantization_version", 2);
  add_tensors(model.reading, recipe, pool, writer);
  writer.write(output, options.progress);
  return summarize_model(std::filesystem::absolute(output).string());
}

}  // namespace dunnock
