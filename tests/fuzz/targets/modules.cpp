// An input is a model's sentence-transformers files, parted by lines of "#": modules.json, the settings of its modules
// in the folders 1 and 2, sentence_bert_config.json and config_sentence_transformers.json.

#include "models/modules.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "formats/safetensors.h"
#include "fuzz/fuzz.h"

namespace dunnock::fuzz {

std::vector<std::string> seeds() {
  const auto list = [](const std::string& first, const std::string& second) {
    const std::string module = R"({"type":"sentence_transformers.models.)";
    return "[" + module + R"(Transformer","path":""},)" + module + first + R"(","path":"1"})" +
           (second.empty() ? "" : "," + module + second + R"(","path":"2"})") + "]#\n";
  };
  return {
      list("Pooling", "Dense") + R"({"pooling_mode_cls_token":true,"include_prompt":false}#
{"in_features":4,"out_features":2,"bias":false,"activation_function":"torch.nn.modules.linear.Identity"}#
{"max_seq_length":8,"do_lower_case":true}#
{"prompts":{"query":"q: "},"default_prompt_name":"query"})",
      list("Pooling", "Normalize") + R"({"pooling_mode":["lasttoken"]}#
{"module_input_name":"sentence_embedding"}#
{"transformer_task":"feature-extraction","modality_config":{"text":{}}}#
{"model_type":"SentenceTransformer"})",
      list("LogitScore", "") + R"({"true_token_id":1,"false_token_id":2})",
  };
}

void run(std::string_view input) {
  const std::filesystem::path folder = scratch_folder() / "model";
  std::filesystem::remove_all(folder);
  for (const char* name : {"model/modules.json", "model/1/config.json", "model/2/config.json",
                           "model/sentence_bert_config.json", "model/config_sentence_transformers.json"}) {
    const std::string_view text = input.substr(0, input.find("#\n"));
    input.remove_prefix(std::min(input.size(), text.size() + 2));
    if (!text.empty()) scratch_file(name, text);
  }
  const models::Modules modules = models::read_modules(folder);
  const std::string& name = modules.settings.default_prompt_name;
  require(name.empty() || modules.settings.prompts.contains(name), "the default prompt does not exist");
  for (const models::DenseModule& dense : modules.dense) {
    require(modules.pools && formats::stays_in_folder(dense.folder), "a dense layer is out of place");
  }
}

}  // namespace dunnock::fuzz
