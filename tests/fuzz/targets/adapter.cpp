// An input is an adapter_config.json, a line of "#", and the tensors: a line of "NAME ROWS COLUMNS" for each. They are
// read as a PEFT folder, and as a GGUF.

#include "models/adapter.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf_writer.h"
#include "fuzz/fuzz.h"

namespace dunnock::fuzz {
namespace {

struct Spec {
  std::string name;
  std::size_t rows = 0;
  std::size_t columns = 0;
};

constexpr std::size_t longest_side = 16;

formats::Matrix ones(std::size_t rows, std::size_t columns) {
  static const std::vector<float> values(longest_side * longest_side, 1);
  return {formats::TensorType::f32, rows, columns, reinterpret_cast<const std::byte*>(values.data()), 4 * columns};
}

std::filesystem::path write_folder(std::string_view config, const std::vector<Spec>& tensors) {
  std::string header = R"({"__metadata__":{})";
  std::string data;
  for (const auto& [name, rows, columns] : tensors) {
    header += fmt::format(R"(,"{}":{{"dtype":"F32","shape":[{},{}],"data_offsets":[{},{}]}})", name, rows, columns,
                          data.size(), data.size() + 4 * rows * columns);
    data.append(reinterpret_cast<const char*>(ones(rows, columns).data), 4 * rows * columns);
  }
  const std::uint64_t size = (header += '}').size();
  scratch_file("peft/adapter_model.safetensors", std::string(reinterpret_cast<const char*>(&size), 8) + header + data);
  return scratch_file("peft/adapter_config.json", config).parent_path();
}

std::filesystem::path write_gguf(const std::vector<Spec>& tensors) {
  formats::GgufWriter writer;
  writer.set_string("general.type", "adapter");
  writer.set_string("general.architecture", "llama");
  for (const Spec& spec : tensors)
    writer.add_matrix(spec.name, ones(spec.rows, spec.columns), formats::TensorType::f32);
  writer.write(scratch_folder() / "adapter.gguf");
  return scratch_folder() / "adapter.gguf";
}

}  // namespace

std::vector<std::string> seeds() {
  return {R"({"peft_type":"LORA","lora_alpha":4,"use_rslora":true,"alpha_pattern":{"0\\.q":2},"target_modules":["q"]}#
base_model.model.model.layers.0.q.lora_A.weight 3 2
base_model.model.model.layers.0.q.lora_B.weight 4 3
model.embed_tokens.lora_embedding_A 1 5
model.embed_tokens.lora_embedding_B 2 1
model.embed_tokens.base_layer.weight 5 2)",
          R"(#
blk.0.q.weight.lora_a 3 2
blk.0.q.weight.lora_b 4 3
token_embd.weight.lora_a 5 1
token_embd.weight.lora_b 2 1)"};
}

void run(std::string_view input) {
  const std::string_view config = input.substr(0, input.find("#\n"));
  std::istringstream lines(std::string(input.substr(std::min(input.size(), config.size() + 2))));
  std::vector<Spec> tensors;
  for (Spec spec; lines >> spec.name >> spec.rows >> spec.columns;) {
    if (spec.rows <= longest_side && spec.columns <= longest_side) tensors.push_back(spec);
  }
  const std::filesystem::path path = config.empty() ? write_gguf(tensors) : write_folder(config, tensors);
  // The other kind, so that rows and columns change places.
  const models::AdapterBase base = {
      .is_gguf = !config.empty(),
      .architecture = "llama",
      .matrices = {{"embed_tokens.weight", "token_embd.weight", ones(5, 2)},
                   {"layers.0.q.weight", "blk.0.q.weight", ones(4, 2), {0, 2, 1, 3}, {1, 0}}}};
  for (const models::LowRank& term : models::read_adapter(path, 1, base).terms) {
    const bool flipped = term.place == models::LowRank::Place::embedding;
    require(term.rank > 0 && term.a.size() == term.rank * (flipped ? term.target.rows : term.target.columns) &&
                term.b.size() == term.rank * (flipped ? term.target.columns : term.target.rows),
            "a term does not fit its matrix");
  }
}

}  // namespace dunnock::fuzz
