// /v1/rerank, in the shape that Cohere and Jina share.

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "base/json_writer.h"
#include "fields.h"
#include "routes.h"
#include "slices.h"

namespace dunnock::server {
namespace {

using base::Json;

struct Ranking {
  std::string query = {};
  RerankOptions options = {};
  std::size_t top_n = most_texts;
  bool return_documents = true;
  std::vector<std::string> documents = {};  ///< As the client gave them.
};

/// The text of a document's first tokens. An unknown character has no text, and is left out.
std::string first_tokens(const Model& model, const std::string& document, std::size_t count) {
  std::vector<Token> tokens = model.tokenize(document, {.control_tokens = false});
  if (tokens.size() <= count) return document;
  tokens.resize(count);
  std::erase_if(tokens, [&](Token token) { return model.tokenizer()->is_control(token); });
  return model.detokenize(tokens);
}

class RerankTask final : public SlicedTask {
 public:
  /// `cut` are the documents as they are run.
  RerankTask(const ServedModel& served, Exchange& answer, Ranking ranking, std::vector<std::string> cut)
      : SlicedTask(served, answer, "documents", std::move(cut), ranking.query.size()),
        ranking_(std::move(ranking)),
        results_(texts().size()),
        best_first_(texts().size()) {}

 private:
  std::size_t run(const std::vector<std::string>& slice, std::span<const std::size_t> places) override {
    const std::vector<Relevance> results = served().model.rerank(ranking_.query, slice, ranking_.options);
    std::size_t count = 0;
    for (std::size_t i = 0; i < slice.size(); ++i) {
      results_[places[i]] = results[i];
      count += results[i].tokens;
    }
    return count;
  }

  std::string begin_answer() override {
    // Scores near 1 round to the same float before their logits do.
    std::iota(best_first_.begin(), best_first_.end(), 0);
    std::ranges::stable_sort(best_first_, std::greater(), [&](std::size_t place) { return results_[place].logit; });
    return fmt::format(R"({{"model":{},"object":"list","results":[)", base::json_quote(served().name));
  }

  std::size_t items() const override { return std::min(ranking_.top_n, results_.size()); }

  std::string item(std::size_t rank) const override {
    const std::size_t place = best_first_[rank];
    base::JsonWriter out;
    out.begin_object().field("index", place);
    out.field("relevance_score", results_[place].score).field("logit", results_[place].logit);
    if (ranking_.return_documents)
      out.key("document").begin_object().field("text", ranking_.documents[place]).end_object();
    return out.end_object().text();
  }

  Ranking ranking_;
  std::vector<Relevance> results_;
  std::vector<std::size_t> best_first_;
};

std::vector<std::string> read_documents(const Json& list) {
  if (!list.is_array() || list.size() > most_texts) {
    refuse("documents", fmt::format("must be a list of at most {}", most_texts));
  }
  std::vector<std::string> documents;
  for (const Json& one : list.items()) documents.emplace_back((one.is_object() ? one.at("text") : one).as_string());
  return documents;
}

}  // namespace

void answer_rerank(Service& service, Exchange& exchange) {
  Fields fields(exchange.request);
  Ranking ranking = {.query = reading("query", [&] { return fields.require("query").as<std::string>(); }),
                     .options = {.instruction = fields.get<std::string>("instruction")},
                     .top_n = fields.count("top_n", 1, SIZE_MAX).value_or(most_texts),
                     .return_documents = fields.get<bool>("return_documents").value_or(true)};
  // Cohere's way to ask for cutting, and Jina's.
  const std::optional<std::size_t> document_tokens = fields.count("max_tokens_per_doc", 1, SIZE_MAX);
  const bool truncation = fields.get<bool>("truncation").value_or(false);
  ranking.options.truncate = read_truncate(fields) || truncation || document_tokens.has_value();
  ranking.documents = reading("documents", [&] { return read_documents(fields.require("documents")); });
  fields.ignore({"user"});
  fields.allow_only("rank_fields", R"(["text"])");
  fields.finish();

  const ServedModel& served = service.models.use(exchange, fields.model());
  if (!served.model.capabilities().rerank) fail(ErrorKind::unsupported, "{} is not a reranker", served.name);
  std::vector<std::string> cut = ranking.documents;
  if (document_tokens) {
    for (std::string& document : cut) document = first_tokens(served.model, document, *document_tokens);
  }
  served.engine.add(std::make_unique<RerankTask>(served, exchange, std::move(ranking), std::move(cut)));
}

}  // namespace dunnock::server
