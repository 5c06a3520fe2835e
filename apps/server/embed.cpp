// /v1/embeddings, and Ollama's /api/embed and /api/embeddings.

#include <fmt/core.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/fail.h"
#include "base/json_writer.h"
#include "fields.h"
#include "routes.h"
#include "slices.h"

namespace dunnock::server {
namespace {

using base::Json;

/// Of all embeddings of a request: OpenAI's 2,048 texts, for the widest models.
constexpr std::size_t most_values = std::size_t{2048} * 4096;

enum class Shape : std::uint8_t { openai_floats, openai_base64, ollama_list, ollama_one };

class EmbedTask final : public SlicedTask {
 public:
  EmbedTask(const ServedModel& served, Exchange& answer, std::vector<std::string> texts, EmbedOptions options,
            Shape shape)
      : SlicedTask(served, answer, shape == Shape::ollama_one ? "prompt" : "input", std::move(texts)),
        options_(std::move(options)),
        shape_(shape),
        embeddings_(this->texts().size()) {}

 private:
  std::size_t run(const std::vector<std::string>& slice, std::span<const std::size_t> places) override {
    const Embeddings result = served().model.embed(slice, options_);
    std::size_t count = 0;
    for (std::size_t i = 0; i < slice.size(); ++i) {
      embeddings_[places[i]].assign(result[i].begin(), result[i].end());
      count += result.token_counts[i];
    }
    return count;
  }

  std::string begin_answer() override {
    if (shape_ == Shape::ollama_one) return texts().empty() ? R"({"embedding":[])" : R"({"embedding":)";
    const char* list = shape_ == Shape::ollama_list ? R"("embeddings")" : R"("object":"list","data")";
    return fmt::format(R"({{"model":{},{}:[)", base::json_quote(served().name), list);
  }

  std::string item(std::size_t index) const override {
    const std::span<const float> values = embeddings_[index];
    if (shape_ == Shape::ollama_list || shape_ == Shape::ollama_one) return base::JsonWriter().array(values).text();
    return openai::embedding_to_json(index, values, shape_ == Shape::openai_base64);
  }

  std::string end_answer() const override {
    if (shape_ == Shape::ollama_one) return "}";
    if (shape_ != Shape::ollama_list) return SlicedTask::end_answer();
    const auto since_request = [start = exchange->record().start](Clock::time_point time) {
      return std::chrono::nanoseconds(time - start).count();
    };
    return fmt::format(R"(],"total_duration":{},"load_duration":{},"prompt_eval_count":{}}})",
                       since_request(Clock::now()), since_request(loaded_), tokens());
  }

  EmbedOptions options_;
  Shape shape_;
  std::vector<std::vector<float>> embeddings_;
  Clock::time_point loaded_ = Clock::now();
};

std::vector<std::string> read_texts(const Json& input) {
  if (input.is_string()) return {input.as<std::string>()};
  if (!input.is_array() || input.size() > most_texts) {
    refuse("input", fmt::format("must be a text, or a list of at most {}", most_texts));
  }
  std::vector<std::string> texts;
  for (const Json& text : input.items()) {
    // Clients send the ids of OpenAI's vocabulary, which would be other words to this model.
    if (text.is_number() || text.is_array()) {
      refuse("input",
             "must hold texts, not token ids. With LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False");
    }
    texts.push_back(reading("input", [&] { return text.as<std::string>(); }));
  }
  return texts;
}

/// Call it after all other fields have been read.
void embed(Service& service, Exchange& exchange, Fields& fields, std::vector<std::string> texts, EmbedOptions options,
           Shape shape) {
  const ServedModel& served = service.models.use(exchange, fields.model(), read_keep_alive(fields));
  if (!served.model.capabilities().embed) fail(ErrorKind::unsupported, "{} is not an embedding model", served.name);
  const std::size_t width = served.model.embed({}).dimensions;
  options.dimensions = fields.count("dimensions", 1, width).value_or(width);
  options.prompt_name = fields.get<std::string>("prompt_name").value_or("");
  fields.finish();
  reading("prompt_name", [&] { served.model.embed({}, options); });
  if (texts.size() * options.dimensions > most_values) {
    refuse("input", fmt::format("takes at most {} texts with this model", most_values / options.dimensions));
  }
  served.engine.add(std::make_unique<EmbedTask>(served, exchange, std::move(texts), std::move(options), shape));
}

}  // namespace

void answer_embeddings(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  fields.ignore({"user"});
  const std::string format = fields.get<std::string>("encoding_format").value_or("float");
  if (format != "float" && format != "base64") refuse("encoding_format", "must be float or base64");
  std::vector<std::string> texts = read_texts(fields.require("input"));
  if (texts.empty()) refuse("input", "must hold at least one text");
  embed(service, exchange, fields, std::move(texts), {.truncate = read_truncate(fields)},
        format == "float" ? Shape::openai_floats : Shape::openai_base64);
}

void answer_ollama_embed(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  fields.ignore({"options"});
  // With no input, a request only loads the model.
  const std::optional<Json> input = fields.find("input");
  const bool has_input = input && !(input->is_string() && input->as_string().empty());
  const EmbedOptions options = {.normalize = true, .truncate = fields.get<bool>("truncate").value_or(true)};
  embed(service, exchange, fields, has_input ? read_texts(*input) : std::vector<std::string>(), options,
        Shape::ollama_list);
}

void answer_ollama_embedding(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  fields.ignore({"options"});
  const std::string prompt = fields.get<std::string>("prompt").value_or("");
  embed(service, exchange, fields, std::vector<std::string>(prompt.empty() ? 0 : 1, prompt),
        {.truncate = read_truncate(fields)}, Shape::ollama_one);
}

}  // namespace dunnock::server
