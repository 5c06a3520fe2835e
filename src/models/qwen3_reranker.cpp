#include "models/qwen3_reranker.h"

#include <filesystem>
#include <string>
#include <string_view>

#include "base/ascii.h"
#include "base/text_file.h"

namespace dunnock::models {
namespace {

constexpr std::string_view name = "qwen3-reranker";
constexpr std::string_view task =
    "Judge whether the Document meets the requirements based on the Query and the Instruct provided.";

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// In the Hub's cache, a model lies in NAME/snapshots/COMMIT.
std::string folder_name(const std::filesystem::path& path) {
  std::filesystem::path folder = std::filesystem::absolute(path).lexically_normal();
  if (!folder.has_filename()) folder = folder.parent_path();
  if (folder.parent_path().filename() == "snapshots") folder = folder.parent_path().parent_path();
  return base::lower_case(folder.filename().string());
}

}  // namespace

bool is_qwen3_reranker(const Checkpoint& checkpoint, const Reader& reader) {
  if (reader.architecture() != "qwen3") return false;
  if (const formats::Gguf* file = checkpoint.gguf()) {
    return reader.is_named(name) || contains(file->get("tokenizer.chat_template.rerank", ""), task);
  }
  constexpr std::string_view template_file = "chat_template.jinja";
  return contains(folder_name(checkpoint.path()), name) ||
         (checkpoint.has_file(template_file) &&
          contains(base::read_text_file(checkpoint.path() / template_file), task));
}

RerankSettings qwen3_reranker_settings() {
  return {.prompt = "<|im_start|>system\n" + std::string(task) +
                    " Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n"
                    "<|im_start|>user\n<Instruct>: {instruction}\n<Query>: {query}\n<Document>: {document}<|im_end|>\n"
                    "<|im_start|>assistant\n<think>\n\n</think>\n\n",
          .default_instruction = "Given a web search query, retrieve relevant passages that answer the query"};
}

}  // namespace dunnock::models
