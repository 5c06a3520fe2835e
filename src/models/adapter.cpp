#include "models/adapter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "formats/safetensors.h"
#include "models/peft_config.h"
#include "models/reader.h"

namespace dunnock::models {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_rank = 4096;
constexpr std::string_view embedding_name = "token_embd.weight";
constexpr std::string_view head_name = "output.weight";

/// The two tensors of a term.
struct Pair {
  const formats::Tensor* a = nullptr;
  const formats::Tensor* b = nullptr;
};

/// By the name of the module in a folder, and by that of the model's tensor in a GGUF.
using Pairs = std::map<std::string, Pair>;

/// Which of a term's outputs go to one matrix.
enum class Outputs : std::uint8_t { all, first_half, second_half };

formats::Matrix rows_for(Outputs outputs, const formats::Matrix& b) {
  if (outputs == Outputs::all) return b;
  const std::size_t half = b.rows / 2;
  return outputs == Outputs::first_half ? b.slice(0, half) : b.slice(half, b.rows - half);
}

/// Files the tensor under its name less `ending`, if it has that ending.
bool take(Pairs& pairs, const formats::Tensor& tensor, std::string_view ending, const formats::Tensor* Pair::* half) {
  if (!tensor.name.ends_with(ending)) return false;
  const formats::Tensor*& place = pairs[tensor.name.substr(0, tensor.name.size() - ending.size())].*half;
  return std::exchange(place, &tensor) == nullptr;
}

/// From a folder's order of rows to a GGUF's, or back.
void reorder_rows(std::vector<float>& values, const std::vector<std::size_t>& order, bool to_gguf) {
  const std::vector<float> before = values;
  const std::size_t width = values.size() / order.size();
  for (std::size_t place = 0; place < order.size(); ++place) {
    const auto [from, to] = to_gguf ? std::pair(order[place], place) : std::pair(place, order[place]);
    std::copy_n(&before[from * width], width, &values[to * width]);
  }
}

/// Whether each row is the same, apart from the rounding of the two types.
bool nearly_equal(const formats::Matrix& ours, const formats::Matrix& theirs) {
  if (ours.rows != theirs.rows || ours.columns != theirs.columns) return false;
  // Each bit of a quantized weight halves its error.
  const formats::TypeInfo& type = formats::type_info(ours.type);
  const int bits = static_cast<int>(std::min<std::size_t>(8 * type.block_bytes / type.block_values, 9));
  const double allowed = std::ldexp(4.0, -bits);
  constexpr std::size_t step = 64;
  for (std::size_t first = 0; first < ours.rows; first += step) {
    const std::size_t count = std::min(step, ours.rows - first);
    const std::vector<float> x = ours.slice(first, count).values();
    const std::vector<float> y = theirs.slice(first, count).values();
    for (std::size_t row = 0; row < count; ++row) {
      double error = 0;
      double size = 1e-8 * static_cast<double>(ours.columns);  // F16 loses the tiny rows of unused tokens.
      for (std::size_t i = row * ours.columns; i < (row + 1) * ours.columns; ++i) {
        error += (x[i] - y[i]) * (x[i] - y[i]);
        size += y[i] * y[i];
      }
      if (!(error <= allowed * allowed * size)) return false;
    }
  }
  return true;
}

class AdapterReader {
 public:
  AdapterReader(fs::path path, float scale, const AdapterBase& base)
      : path_(std::move(path)), scale_(scale), base_(base), is_gguf_(!fs::is_directory(path_)) {
    for (const NamedMatrix& each : base.matrices) by_name_.emplace(is_gguf_ ? each.gguf : each.hf, &each);
  }

  AdapterReading read() {
    if (is_gguf_) {
      read_gguf();
    } else {
      read_folder();
    }
    if (terms_.empty()) reject(ErrorKind::bad_file, "it has no term for any matrix of this model");
    return {std::move(terms_), fmt::format("{:016x}", hash_.digest())};
  }

 private:
  void read_gguf() {
    const formats::Gguf file(path_);
    if (file.get("general.type", "model") != "adapter") reject(ErrorKind::bad_file, "it is not a LoRA adapter");
    for (const formats::GgufValue& value : file.metadata()) {
      const std::string_view key = value.key();
      const bool known = key == "adapter.type" ? value.as_string() == "lora"
                                               : key == "adapter.lora.alpha" || key == "adapter.lora.task_name";
      if (key.starts_with("adapter.") && !known) {
        reject(ErrorKind::unsupported, fmt::format("its {} is not supported", base::printable(key)));
      }
    }
    if (const std::string_view own = file.at("general.architecture").as_string(); own != base_.architecture) {
      reject_base(fmt::format("its architecture is {}, not {}", base::printable(own), base_.architecture));
    }
    Pairs pairs;
    for (const formats::Tensor& tensor : file.tensors().all()) {
      if (!take(pairs, tensor, ".lora_a", &Pair::a) && !take(pairs, tensor, ".lora_b", &Pair::b)) reject_tensor(tensor);
    }
    const double alpha = file.get("adapter.lora.alpha", 0.0);
    for (const auto& [name, pair] : pairs) {
      add(name, pair, find(name), [&](std::size_t rank) { return alpha == 0 ? 1 : alpha / static_cast<double>(rank); });
    }
  }

  void read_folder() {
    if (!fs::exists(path_ / formats::adapter_config_name)) {
      reject(ErrorKind::bad_file, fmt::format("it is not a LoRA adapter, having no {}", formats::adapter_config_name));
    }
    const PeftConfig config(path_ / formats::adapter_config_name);
    base_name_ = config.base_name();
    if (!fs::exists(path_ / formats::adapter_weights_name) && fs::exists(path_ / "adapter_model.bin")) {
      reject(ErrorKind::unsupported, "its weights are a pickle, adapter_model.bin: save them as safetensors");
    }
    const formats::Tensors tensors = formats::open_safetensors(path_ / formats::adapter_weights_name);
    Pairs pairs;
    for (const formats::Tensor& tensor : tensors.all()) {
      if (take(pairs, tensor, ".lora_A.weight", &Pair::a) || take(pairs, tensor, ".lora_embedding_A", &Pair::a) ||
          take(pairs, tensor, ".lora_B.weight", &Pair::b) || take(pairs, tensor, ".lora_embedding_B", &Pair::b)) {
        continue;
      }
      require_copy(tensor);
    }
    for (const auto& [name, pair] : pairs) add_module(unwrapped(name), pair, config);
    // This is all that tells a deeper model of the same width.
    for (const NamedMatrix& each : base_.matrices) {
      const std::string module = each.hf.substr(0, each.hf.rfind('.'));
      if (!adapted_.contains(&each) && each.gguf.starts_with("blk.") && config.lists(module)) {
        reject_base("it has nothing for " + module);
      }
    }
  }

  void add_module(std::string_view module, const Pair& pair, const PeftConfig& config) {
    const auto scale = [&](std::size_t rank) { return config.scale(module, rank); };
    const NamedMatrix* target = find_module(module);
    // Granite 4 has these names, and one matrix for gate and up. In a GGUF it cannot be told from Granite 3.
    const auto in_layer = [&](std::string_view usual) {
      return find_module(fmt::format("{}{}", module.substr(0, module.rfind("shared_mlp.")), usual));
    };
    if (module.ends_with("shared_mlp.input_linear")) {
      add(module, pair, in_layer("mlp.gate_proj"), scale, Outputs::first_half);
      return add(module, pair, in_layer("mlp.up_proj"), scale, Outputs::second_half);
    }
    if (target == nullptr && module.ends_with("shared_mlp.output_linear")) target = in_layer("mlp.down_proj");
    add(module, pair, target, scale);
  }

  static std::string_view unwrapped(std::string_view name) {
    constexpr std::string_view wrapper = "base_model.model.";
    return name.starts_with(wrapper) ? name.substr(wrapper.size()) : name;
  }

  const NamedMatrix* find(std::string_view name) const {
    const auto entry = by_name_.find(name);
    return entry == by_name_.end() ? nullptr : entry->second;
  }

  const NamedMatrix* find_module(std::string_view module) const {
    for (const std::string_view prefix : tensor_prefixes) {
      if (!module.starts_with(prefix)) continue;
      if (const NamedMatrix* found = find(fmt::format("{}.weight", module.substr(prefix.size())))) return found;
    }
    return nullptr;
  }

  /// PEFT also saves the embedding and the head where they have terms, in case that tokens were added.
  void require_copy(const formats::Tensor& tensor) const {
    std::string_view module = unwrapped(tensor.name);
    for (const std::string_view ending : {".weight", ".base_layer"}) {
      if (module.ends_with(ending)) module.remove_suffix(ending.size());
    }
    const NamedMatrix* own = find_module(module);
    if (own == nullptr || (own->gguf != embedding_name && own->gguf != head_name)) reject_tensor(tensor);
    if (!nearly_equal(own->matrix, tensor.matrix())) {
      reject_base(fmt::format("its {} differs from the model's, as after adding tokens", base::printable(module, 200)));
    }
  }

  void add(std::string_view name, const Pair& pair, const NamedMatrix* target,
           const std::function<double(std::size_t rank)>& own_scale, Outputs outputs = Outputs::all) {
    const std::string shown = base::printable(name, 200);
    if (pair.a == nullptr || pair.b == nullptr) reject(ErrorKind::bad_file, shown + " lacks one of its two tensors");
    const formats::Matrix b = rows_for(outputs, pair.b->matrix());
    LowRank term = {.name = path_.string() + ": " + shown, .b = b.values()};
    if (target == nullptr) {
      // B starts as zeros, and stays so in a part that training never reached, such as a tower for pictures.
      if (std::ranges::all_of(term.b, [](float value) { return value == 0; })) return;
      if (name.find("experts") != std::string_view::npos || name.find("_exps") != std::string_view::npos) {
        reject(ErrorKind::unsupported, shown + " belongs to routed experts, whose adapters are not supported");
      }
      reject_base("the model has no matrix " + shown);
    }
    if (!adapted_.insert(target).second) reject(ErrorKind::bad_file, shown + " has two terms");
    if (target->gguf == embedding_name) term.place = LowRank::Place::embedding;
    if (target->gguf == head_name) term.place = LowRank::Place::head;
    term.target = target->matrix;
    term.rank = check_shapes(shown, pair.a->matrix(), b, term);
    term.a = pair.a->matrix().values();
    if (is_flipped(term)) term.a = transposed(term.a, term.target.rows);
    term.scale = static_cast<float>(scale_ * own_scale(term.rank));

    hash_.update(target->gguf);
    for (const auto values : std::array<std::span<const float>, 3>{term.a, term.b, std::span(&term.scale, 1)}) {
      if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
        reject(ErrorKind::bad_file, shown + " has a weight or a scale that is not finite");
      }
      hash_.update(std::as_bytes(values));
    }
    if (is_gguf_ != base_.is_gguf) reorder(term, *target);
    terms_.push_back(std::move(term));
  }

  /// A GGUF has a row of A for each token.
  bool is_flipped(const LowRank& term) const { return is_gguf_ && term.place == LowRank::Place::embedding; }

  /// Returns the rank.
  std::size_t check_shapes(const std::string& name, const formats::Matrix& a, const formats::Matrix& b,
                           const LowRank& term) const {
    const auto [rank, inputs] = is_flipped(term) ? std::pair(a.columns, a.rows) : std::pair(a.rows, a.columns);
    if (rank == 0 || rank > max_rank || b.columns != rank) {
      reject(ErrorKind::bad_file, fmt::format("the tensors of {} have the ranks {} and {}, not one from 1 to {}", name,
                                              rank, b.columns, max_rank));
    }
    std::size_t own_inputs = term.target.columns;
    std::size_t own_outputs = term.target.rows;
    if (term.place == LowRank::Place::embedding) std::swap(own_inputs, own_outputs);
    if (inputs != own_inputs || b.rows != own_outputs) {
      reject_base(fmt::format("its {} has {} inputs and {} outputs, and the model's has {} and {}", name, inputs,
                              b.rows, own_inputs, own_outputs));
    }
    return rank;
  }

  void reorder(LowRank& term, const NamedMatrix& target) const {
    if (!target.row_order.empty()) reorder_rows(term.b, target.row_order, base_.is_gguf);
    if (target.column_order.empty()) return;
    std::vector<float> columns = transposed(term.a, term.rank);
    reorder_rows(columns, target.column_order, base_.is_gguf);
    term.a = transposed(columns, target.column_order.size());
  }

  [[noreturn]] void reject(ErrorKind kind, std::string_view problem) const {
    fail(kind, "{}: {}", path_.string(), problem);
  }

  [[noreturn]] void reject_tensor(const formats::Tensor& tensor) const {
    reject(ErrorKind::unsupported, fmt::format("the tensor {} is no part of a low-rank term, which is not supported",
                                               base::printable(tensor.name, 200)));
  }

  [[noreturn]] void reject_base(std::string_view why) const {
    const std::string named = base_name_.empty() ? "" : " (" + base::printable(base_name_, 200) + ")";
    fail(ErrorKind::bad_file, "{} is an adapter for another model{}: {}", path_.string(), named, why);
  }

  fs::path path_;
  float scale_;
  const AdapterBase& base_;
  bool is_gguf_;
  std::map<std::string_view, const NamedMatrix*> by_name_;
  std::string base_name_;
  std::set<const NamedMatrix*> adapted_;
  std::vector<LowRank> terms_;
  base::Hash64 hash_;
};

}  // namespace

AdapterBase adapter_base(const Checkpoint& checkpoint, const Reading& reading) {
  AdapterBase base = {checkpoint.gguf() != nullptr, reading.plan.architecture, reading.matrices};
  const Description& model = reading.description;
  // First, since a folder may hold the embedding under the head's name.
  if (!model.head && !model.pooled) {
    base.matrices.insert(base.matrices.begin(), {"lm_head.weight", std::string(head_name), model.embedding});
  }
  return base;
}

AdapterReading read_adapter(const fs::path& path, float scale, const AdapterBase& base) {
  try {
    return AdapterReader(path, scale, base).read();
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::io, "cannot read {}: {}", path.string(), error.code().message());
  }
}

}  // namespace dunnock::models
