#include "batch/embed_job.h"

#include <numeric>
#include <string_view>
#include <utility>

#include "base/fail.h"
#include "base/json_writer.h"
#include "base/utf8.h"
#include "dunnock/openai.h"

namespace dunnock::batch {
namespace {

using base::Json;
using base::JsonWriter;

constexpr std::size_t most_texts_in_a_line = 2048;

/// The texts of one row.
struct Order {
  std::vector<std::string> texts = {};
  std::optional<std::size_t> dimensions = {};  ///< In place of the batch's own.
  std::optional<Embeddings> result = {};
};

/// Gathers rows, so that they share the model's batches.
class Embedder {
 public:
  explicit Embedder(const JobSettings& settings) : model_(settings.model), options_(settings.options.embedding) {
    options_.progress = {};
    options_.cancel = nullptr;
    embed({});  // Bad options are no fault of a row.
  }

  /// `order` must stay in place until it is taken.
  void add(Order& order) { waiting_.push_back(&order); }

  /// Throws only what this order would throw alone.
  Embeddings take(Order& order) {
    embed_together(std::exchange(waiting_, {}));
    return order.result ? std::move(*order.result) : embed(order);
  }

 private:
  Embeddings embed(const Order& order) const {
    EmbedOptions options = options_;
    options.dimensions = order.dimensions.value_or(options_.dimensions);
    return model_.embed(order.texts, options);
  }

  /// Gives all of them their results, or none.
  void embed_together(const std::vector<Order*>& orders) const {
    if (orders.size() < 2) return;
    Order joined = {.dimensions = orders.front()->dimensions};
    for (const Order* order : orders) {
      if (order->dimensions != joined.dimensions) return;
      joined.texts.insert(joined.texts.end(), order->texts.begin(), order->texts.end());
    }
    Embeddings all;
    try {
      all = embed(joined);
    } catch (const Error&) {
      return;  // Alone, each gets its own error.
    }
    std::size_t next = 0;
    for (Order* order : orders) {
      Embeddings& own = order->result.emplace(Embeddings{.dimensions = all.dimensions});
      for (; own.size() < order->texts.size(); ++next) {
        own.values.insert(own.values.end(), all[next].begin(), all[next].end());
        own.token_counts.push_back(all.token_counts[next]);
      }
    }
  }

  Model model_;
  EmbedOptions options_;
  std::vector<Order*> waiting_;
};

using OnEmbeddings = std::function<void(const Embeddings&)>;

class Embedding final : public Work {
 public:
  Embedding(Embedder& embedder, Order order, OnEmbeddings on_result)
      : Work(MediaPrompt()), embedder_(embedder), order_(std::move(order)), on_result_(std::move(on_result)) {}

  bool poll(Scheduler& /*scheduler*/) override {
    // The first poll comes at once, before the rows that follow have been read.
    if (!std::exchange(polled_, true)) {
      embedder_.add(order_);
      return false;
    }
    on_result_(embedder_.take(order_));
    return true;
  }

 private:
  Embedder& embedder_;
  Order order_;
  OnEmbeddings on_result_;
  bool polled_ = false;
};

class EmbedJob final : public Job {
 public:
  explicit EmbedJob(const JobSettings& settings) : prompts_(settings.options), embedder_(settings) {}

  std::vector<std::string> columns() const override { return {"embedding"}; }

  std::unique_ptr<Work> start(const Row& row, OnResult on_result) override {
    const auto write = [on_result = std::move(on_result)](const Embeddings& result) {
      const std::string values = JsonWriter().array(result[0]).text();
      on_result({fmt::format(R"({{"embedding":{},"prompt_tokens":{}}})", values, result.token_counts[0]), {values}});
    };
    return std::make_unique<Embedding>(embedder_, Order{.texts = {prompts_.text(row.fields).text}}, write);
  }

 private:
  RowPrompts prompts_;
  Embedder embedder_;
};

std::vector<std::string> read_input(const Json& input) {
  if (input.is_string()) return {input.as<std::string>()};
  if (!input.is_array() || input.size() == 0 || input.size() > most_texts_in_a_line) {
    input.reject(fmt::format("expected a text, or a list of 1 to {} texts", most_texts_in_a_line));
  }
  std::vector<std::string> texts;
  for (const Json& text : input.items()) texts.emplace_back(text.as_string());
  return texts;
}

std::string response_body(std::string_view model, const Embeddings& result, bool base64) {
  JsonWriter out;
  out.begin_object().field("object", "list").field("model", model).key("data").begin_array();
  for (std::size_t i = 0; i < result.size(); ++i) out.raw(openai::embedding_to_json(i, result[i], base64));
  const auto tokens = std::accumulate(result.token_counts.begin(), result.token_counts.end(), std::size_t{0});
  out.end_array().key("usage").begin_object().field("prompt_tokens", tokens).field("total_tokens", tokens);
  return out.end_object().end_object().text();
}

class OpenAiEmbedJob final : public Job {
 public:
  explicit OpenAiEmbedJob(const JobSettings& settings)
      : name_(settings.model.name()), dimensions_(settings.options.embedding.dimensions), embedder_(settings) {}

  std::unique_ptr<Work> start(const Row& row, OnResult on_result) override {
    if (const std::string_view url = row.fields.get("url", own_url); url != own_url) {
      fail(ErrorKind::unsupported, "an embedding model takes the url {}, not '{}'", own_url, base::printable(url));
    }
    const Json body = row.fields.at("body");
    for (const auto& [key, value] : body.members()) {
      const bool known =
          key == "model" || key == "input" || key == "dimensions" || key == "encoding_format" || key == "user";
      if (!known && !value.is_null()) value.reject("this field is not supported", ErrorKind::unsupported);
    }
    const std::string_view format = body.get("encoding_format", "float");
    if (format != "float" && format != "base64") body.at("encoding_format").reject("expected float or base64");
    const auto write = [on_result = std::move(on_result), name = body.get("model", name_), base64 = format == "base64"](
                           const Embeddings& result) { on_result({.json = response_body(name, result, base64)}); };
    Order order = {read_input(body.at("input")), body.get("dimensions", dimensions_)};
    return std::make_unique<Embedding>(embedder_, std::move(order), write);
  }

 private:
  static constexpr const char* own_url = "/v1/embeddings";

  std::string name_;
  std::size_t dimensions_;
  Embedder embedder_;
};

}  // namespace

std::unique_ptr<Job> embed_job(const JobSettings& settings, bool openai) {
  const BatchOptions& options = settings.options;
  if (options.system || options.template_source || !options.options.empty() || settings.draft != nullptr) {
    fail(ErrorKind::invalid_argument, "{} is an embedding model, so the options for answering or deciding do not apply",
         base::printable(settings.model.name()));
  }
  if (openai) return std::make_unique<OpenAiEmbedJob>(settings);
  return std::make_unique<EmbedJob>(settings);
}

}  // namespace dunnock::batch
