// The commands `embed` and `rerank`.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/json_writer.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "commands.h"
#include "inputs.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

/// An empty line counts unless no text follows it, so that results keep the order of the lines.
std::vector<std::string> read_lines(const std::string& path) {
  // Their keys, quotes and header would count as text.
  for (const char* extension : {".jsonl", ".ndjson", ".json", ".csv", ".tsv"}) {
    if (!base::lower_case(path).ends_with(extension)) continue;
    throw UsageError(
        fmt::format("--input takes plain lines of text, not {} (to embed its rows, use 'dunnock batch')", extension));
  }
  std::string text = base::read_text_file(path);
  std::ranges::replace(text, '\r', '\n');
  const std::size_t last = text.find_last_not_of(" \t\n");
  text.resize(last == std::string::npos ? 0 : std::min(text.find('\n', last), text.size()));
  if (text.empty()) fail(ErrorKind::bad_file, "{} has no text", path == "-" ? "standard input" : path);
  return split(text, '\n');
}

std::vector<std::string> read_texts(const EmbedCommand& command) {
  if (command.input) return read_lines(*command.input);
  if (!command.texts.empty()) return command.texts;
  const std::string piped = read_piped_text({});
  if (piped.empty()) throw UsageError("TEXT or --input is required (see 'dunnock embed --help')");
  return {piped};
}

/// Calls `run`, and names the flag that would let a long text pass.
template <class Run>
auto suggesting_truncate(bool truncates, const Run& run) {
  try {
    return run();
  } catch (const Error& error) {
    if (truncates || error.kind() != ErrorKind::context_overflow) throw;
    fail(error.kind(), "{} (--truncate)", error.what());
  }
}

}  // namespace

void execute(const EmbedCommand& command) {
  const std::vector<std::string> texts = read_texts(command);
  const Model model = load_model(command.model);
  ProgressBar bar("Embedding", ProgressBar::Unit::tokens);
  EmbedOptions options = command.options;
  options.progress = bar.callback();
  const Embeddings embeddings = suggesting_truncate(options.truncate, [&] { return model.embed(texts, options); });

  if (command.json) print(R"({"embeddings":[)");
  for (std::size_t i = 0; i < embeddings.size(); ++i) {
    if (command.json) {
      print((i > 0 ? "," : "") + base::JsonWriter().array(embeddings[i]).text());
    } else {
      print_line(fmt::format("{}", fmt::join(embeddings[i], " ")));
    }
  }
  const auto tokens = std::accumulate(embeddings.token_counts.begin(), embeddings.token_counts.end(), std::size_t{0});
  if (command.json) print_line(fmt::format(R"(],"tokens":{}}})", tokens));
}

void execute(const RerankCommand& command) {
  const std::vector<std::string> documents = command.input ? read_lines(*command.input) : command.documents;
  const Model model = load_model(command.model);
  ProgressBar bar("Ranking", ProgressBar::Unit::tokens);
  RerankOptions options = command.options;
  options.progress = bar.callback();
  const std::vector<Relevance> results =
      suggesting_truncate(options.truncate, [&] { return model.rerank(command.query, documents, options); });

  std::vector<std::size_t> order(results.size());
  std::iota(order.begin(), order.end(), 0);
  if (command.json) {
    base::JsonWriter out;
    out.begin_object().key("results").begin_array();
    for (const std::size_t i : order) {
      out.begin_object()
          .field("index", i)
          .field("logit", results[i].logit)
          .field("score", results[i].score)
          .end_object();
    }
    print_line(out.end_array().end_object().text());
    return;
  }
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return results[i].logit; });
  std::vector<std::vector<std::string>> rows = {{"score", "logit", "index", "document"}};
  for (const std::size_t i : order) {
    rows.push_back({fmt::format("{:.4f}", results[i].score), fmt::format("{:.3f}", results[i].logit), std::to_string(i),
                    base::printable(documents[i], 80)});
  }
  print_table(">>><", rows);
}

}  // namespace dunnock::cli
