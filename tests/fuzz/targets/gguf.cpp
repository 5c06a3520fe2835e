// An input is a GGUF's own header, to which weights are added, or else a recipe. Each further line of a recipe is
// "KEY TYPE VALUE...", where a key that starts with a dot is the architecture's, or "NAME t SIZE..." for a tensor.

#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>
#include <map>

#include "fuzz/mutate_recipe.h"
#include "fuzz/recipe.h"
#include "fuzz/use_model.h"

namespace dunnock::fuzz {
namespace {

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string string_bytes(std::string_view text) { return bytes_of<std::uint64_t>(text.size()).append(text); }

/// The types are u, i, f, b and s, and in upper case arrays of them.
std::string value_bytes(char type, std::istream& line) {
  constexpr std::string_view types = "....uifbs";  // By GGUF's numbers.
  const auto number = static_cast<std::uint32_t>(types.find(static_cast<char>(type | ' ')));
  const auto item = [&](const std::string& word) {
    if (number == 8) return string_bytes(word);
    if (number == 6) return bytes_of(std::strtof(word.c_str(), nullptr));
    return bytes_of(std::strtoull(word.c_str(), nullptr, 10)).substr(0, number == 7 ? 1 : 4);
  };
  std::string word;
  if (type >= 'a') {
    std::getline(line >> std::ws, word);
    return bytes_of(number) + item(word);
  }
  std::string items;
  std::uint64_t count = 0;
  for (; line >> word; ++count) items += item(word);
  return bytes_of(9) + bytes_of(number) + bytes_of(count) + items;
}

std::string usual_lines(const Recipe& recipe) {
  std::string lines = R"(tokenizer.ggml.model s llama
tokenizer.ggml.tokens S <unk> <s> </s> ▁ a b ab ▁a <0xC3>
tokenizer.chat_template s {{ bos_token }}{% for m in messages %}{{ m.content }}{% endfor %}
)";
  for (const auto& [name, value] : recipe.settings()) {
    if (name.gguf != "unused") lines += fmt::format(".{} u {}\n", name.gguf, value);
  }
  const auto for_layers = [&](std::string_view key, std::size_t marked, std::size_t other) {
    lines += key;
    for (const char kind : recipe.kinds) lines += fmt::format(" {}", kind == 'x' ? marked : other);
    lines += '\n';
  };
  if (recipe.is("gemma4")) for_layers(".attention.sliding_window_pattern B", 1, 0);
  if (recipe.is("qwen3_5")) for_layers(".attention.recurrent_layers B", 1, 0);
  if (recipe.is("lfm2")) for_layers(".attention.head_count_kv I", 0, recipe.kv_heads);
  return lines;
}

std::string header_of(const Recipe& recipe) {
  const std::string architecture = recipe.gguf_architecture();
  TensorList tensors(recipe, true);
  std::map<std::string, std::string> entries = {{"general.architecture", bytes_of(8) + string_bytes(architecture)}};
  std::istringstream lines(usual_lines(recipe) + recipe.rest);
  for (std::string text; std::getline(lines, text);) {
    std::istringstream line(text);
    std::string key;
    char type = 0;
    if (!(line >> key >> type)) continue;
    if (type == 't') {
      std::vector<std::size_t> shape;
      for (std::size_t size = 0; line >> size;) shape.push_back(size);
      if (!shape.empty()) tensors.add({.gguf = key}, shape);
    } else {
      entries[key[0] == '.' ? architecture + key : key] = value_bytes(type, line);
    }
  }

  std::string header = "GGUF" + bytes_of(3) + bytes_of<std::uint64_t>(tensors.all().size());
  header += bytes_of<std::uint64_t>(entries.size());
  for (const auto& [key, value] : entries) header += string_bytes(key) + value;
  std::uint64_t offset = 0;
  for (const TensorSpec& tensor : tensors.all()) {
    header += string_bytes(tensor.name.gguf) + bytes_of(static_cast<std::uint32_t>(tensor.shape.size()));
    for (std::size_t i = tensor.shape.size(); i > 0; --i) header += bytes_of<std::uint64_t>(tensor.shape[i - 1]);
    header += bytes_of(tensor.type) + bytes_of(offset);
    offset += (tensor.bytes() + 31) / 32 * 32;
  }
  return header;
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> all = {
      "llama F32 c - 1 8 2 1 4 8 9 99\n",
      "lfm2 Q8_0 - x- 2 32 2 1 4 5 9 99 3\n",
      "gpt2 F16 c - 1 6 2 2 3 8 9 16\ntokenizer.ggml.model s gpt2\ntokenizer.ggml.merges S\n"
      "tokenizer.ggml.token_type I 2 3 3 1 1 1 1 4 5\ntokenizer.ggml.eos_token_id u 2\n",
      "llama BF16 hl - 1 4 1 1 2 3 9 99\n.attention.sliding_window u 5\nrope_freqs.weight t 1\n",
      "qwen2 Q4_0 bf - 1 32 2 2 4 32 9 99\n.rope.scaling.type s yarn\n.rope.scaling.factor f 4\n"
      ".rope.scaling.original_context_length u 32\n.rope.scaling.yarn_beta_fast f 8\n",
      "qwen3 Q4_1 q - 1 32 2 1 4 3 9 99\ngeneral.sampling.top_p f 0.9\ngeneral.sampling.top_k i 3\n"
      "general.sampling.temp f 0.5\ngeneral.sampling.penalty_repeat f 1.1\ntokenizer.ggml.suppress_tokens I 1 4\n",
      "phi3 Q5_0 L - 1 32 2 1 4 3 9 99\n.rope.dimension_count u 2\n.rope.scaling.original_context_length u 16\n"
      "rope_factors_short.weight t 1\nrope_factors_long.weight t 1\n.rope.scaling.attn_factor f 1.2\n",
      "qwen2 F32 c - 1 4 1 1 2 3 9 99\ntokenizer.ggml.scores F 1 2 3 4 5 6 7 8 9\ntokenizer.ggml.bos_token_id u 1\n"
      "tokenizer.ggml.unknown_token_id u 0\ntokenizer.ggml.eos_token_ids I 2 3\ngeneral.sampling.min_p f 0.1\n",
      "granite Q5_1 - - 1 32 1 1 2 3 9 99\n.logit_scale f 2\n.residual_scale f 0.5\n.attention.scale f 0.1\n",
      "smollm3 IQ4_NL - -- 2 32 1 1 2 3 9 99\n.attention.rope_pattern I 1 0\n",
      "gemma3 F16 - -- 2 5 2 1 4 3 9 99\n.attention.sliding_window u 2\n.attention.sliding_window_pattern u 2\n",
      "gemma4 F16 c x-x 3 5 2 1 4 3 9 99 6 2 1 2\n.final_logit_softcapping f 3\n.rope.freq_base_swa f 70\n",
      "gemma4 Q8_0 - - 1 32 1 1 2 3 9 99 4 32 0 2\n.feed_forward_length I 3\n.attention.head_count_kv I 1\n",
      "gemma4 F16 c -x 2 4 2 1 2 3 9 99 4 0 0 2\n.feed_forward_length I 3 3\nrope_freqs.weight t 2\n",
      "llama F16 q - 1 32 1 1 2 3 9 99\nsplit.count u 1\ngeneral.alignment u 32\n.rope.freq_base f 500\n"
      ".attention.layer_norm_rms_epsilon f 0.001\n.attention.value_length u 2\n.rope.scale_linear f 2\n",
      "qwen3_5 F32 c x- 2 5 2 1 4 3 9 99 2 1 2 3 5\n.rope.dimension_count u 2\n",
      "qwen3_5 Q8_0 f x 1 32 1 1 2 3 9 99 4 2 2 2 16\n.block_count u 2\n.nextn_predict_layers u 1\nblk.1.a t 1\n",
      "mixtral Q8_0 c - 1 32 2 1 4 3 9 99 3 2\n.expert_weights_scale f 2\n.expert_gating_func u 1\n",
      "mixtral F16 sq - 1 32 2 1 4 32 9 99 2 1\n",
      "gpt_oss F32 bc -- 2 5 2 1 4 3 9 99 3 2\n.attention.sliding_window u 2\n",
  };
  for (const char* type : {"Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ2_XS", "IQ3_S", "IQ4_XS", "TQ1_0"}) {
    all.push_back(fmt::format("llama {} - - 1 256 1 1 2 1 9 99\n", type));
  }
  for (std::size_t i = 0; i < 3; ++i) all.push_back(header_of(Recipe(all[i])));
  return all;
}

void run(std::string_view input) {
  const bool is_header = input.starts_with("GGUF");
  const Recipe recipe(is_header ? "" : input);
  if (!is_header && recipe.vocabulary == 0) return;
  std::string file = is_header ? std::string(input) : header_of(recipe);
  file.resize((file.size() + 31) / 32 * 32);
  // File systems wait for the disk when a file is overwritten.
  std::filesystem::remove(scratch_folder() / "model.gguf");
  use_model(scratch_file("model.gguf", file + recipe.weights(Recipe::max_bytes)), recipe.flags);
}

}  // namespace dunnock::fuzz
