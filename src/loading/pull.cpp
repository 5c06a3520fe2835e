#include "hub/pull.h"

#include "base/json.h"
#include "dunnock/hub.h"
#include "formats/gguf.h"
#include "formats/ollama.h"
#include "models/describe.h"

namespace dunnock {
namespace {

void vet_config(const std::filesystem::path& file, const std::string& source) {
  models::require_supported(base::Json::load(file), source);
}

void vet_gguf(const std::filesystem::path& file, const std::string& source) {
  auto header = formats::Gguf::header(std::make_shared<const base::InputFile>(file, source));
  formats::translate_ollama(header);
  models::require_supported(header);
}

}  // namespace

std::filesystem::path pull(std::string_view model, const PullOptions& options) {
  // A tokenizer serves whatever its model is, and an adapter is judged against the model that takes it.
  const bool is_model = !options.tokenizer_only && !options.adapter;
  return hub::pull(model, options, is_model ? hub::Vetting{vet_config, vet_gguf} : hub::Vetting{});
}

}  // namespace dunnock
