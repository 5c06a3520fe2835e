// Embedding and reranking.

#include <optional>

#include "binding.h"

namespace dunnock::python {
namespace {

using namespace nb::literals;

std::vector<std::string> strings_of(const nb::list& texts) {
  std::vector<std::string> strings;
  for (const nb::handle text : texts) strings.push_back(string_of(nb::cast<nb::bytes>(text)));
  return strings;
}

std::optional<std::string> optional_string(nb::handle text) {
  if (text.is_none()) return std::nullopt;
  return string_of(nb::cast<nb::bytes>(text));
}

/// The width, and the values as floats.
nb::tuple embed(const Model& model, const nb::list& texts, nb::handle prompt_name, nb::handle prompt,
                nb::handle dimensions, std::optional<bool> normalize, bool truncate, bool control_tokens,
                nb::handle progress) {
  const EmbedOptions options = {.prompt_name = optional_string(prompt_name).value_or(""),
                                .prompt = optional_string(prompt),
                                .dimensions = dimensions.is_none() ? 0 : convert<std::size_t>(dimensions, "dimensions"),
                                .normalize = normalize,
                                .truncate = truncate,
                                .control_tokens = control_tokens,
                                .progress = progress_callback(progress)};
  if (!dimensions.is_none() && options.dimensions == 0) {
    throw Error(ErrorKind::invalid_argument, "dimensions must be at least 1");
  }
  const std::vector<std::string> strings = strings_of(texts);
  const Embeddings result = unlocked([&] { return model.embed(strings, options); });
  return nb::make_tuple(result.dimensions, nb::bytearray(result.values.data(), result.values.size() * sizeof(float)));
}

nb::list rerank(const Model& model, const nb::bytes& query, const nb::list& documents, nb::handle instruction,
                bool truncate, nb::handle progress) {
  const RerankOptions options = {
      .instruction = optional_string(instruction), .truncate = truncate, .progress = progress_callback(progress)};
  const std::string text = string_of(query);
  const std::vector<std::string> strings = strings_of(documents);
  nb::list list;
  for (const Relevance& result : unlocked([&] { return model.rerank(text, strings, options); })) {
    list.append(nb::make_tuple(result.logit, result.score));
  }
  return list;
}

}  // namespace

void bind_embedding(nb::module_& module) {
  module.def("embed", &embed, "model"_a, "texts"_a, "prompt_name"_a.none(), "prompt"_a.none(), "dimensions"_a.none(),
             "normalize"_a.none(), "truncate"_a, "control_tokens"_a, "progress"_a.none());
  module.def("rerank", &rerank, "model"_a, "query"_a, "documents"_a, "instruction"_a.none(), "truncate"_a,
             "progress"_a.none());
}

}  // namespace dunnock::python
