// Lets the Python tests reach the tokenizer alone.
//   text_driver MODEL                reads a JSON list of requests, and prints a JSON list of answers
//   text_driver FOLDER ROWS OUT      writes the folder's tokenizer as a GGUF

#include <fmt/core.h>

#include <algorithm>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/text_file.h"
#include "formats/gguf_writer.h"
#include "text/detokenize.h"
#include "text/load.h"

namespace {

using namespace dunnock;

/// A request is {"text", "control_tokens", "at_start"}. Its answer has the ids, their text, and those that end a reply.
/// With "wrap", it also has the ids and types of the text, or of the pair with "second", among special tokens.
void answer(const Tokenizer& tokenizer, const base::Json& request, base::JsonWriter& out) {
  const EncodeOptions options = {request.get("control_tokens", true), request.get("at_start", true)};
  const auto tokens = tokenizer.encode(request.at("text").as_string(), options);
  const auto& ends = tokenizer.special().end;
  out.begin_object().key("tokens").array(tokens);
  out.key("ends").begin_array();
  for (const Token token : tokens) {
    if (std::count(ends.begin(), ends.end(), token) != 0) out.value(token);
  }
  out.end_array().field("adds_start", tokenizer.special().add_begin);
  if (request.get("wrap", false)) {
    const auto second = tokenizer.encode(request.get("second", ""), options);
    const WrappedTokens wrapped =
        request.contains("second") ? tokenizer.wrap(tokens, second) : tokenizer.wrap(tokens, {});
    out.key("wrapped")
        .array(wrapped.tokens)
        .key("types")
        .array(std::vector<int>(wrapped.types.begin(), wrapped.types.end()));
  }
  out.field("text", text::detokenize(tokenizer, tokens, options.at_start)).end_object();
}

void answer_all(const std::filesystem::path& model) {
  const auto tokenizer =
      std::filesystem::is_directory(model) ? text::load_tokenizer(model) : text::load_tokenizer(formats::Gguf(model));
  if (!tokenizer) throw std::runtime_error("the model has no tokenizer");
  base::JsonWriter out;
  out.begin_array();
  for (const auto& request : base::Json::parse(base::read_file("-")).items()) answer(*tokenizer, request, out);
  fmt::print("{}\n", out.end_array().text());
}

void write_vocabulary(const char* folder, const char* rows, const char* out) {
  formats::GgufWriter writer;
  writer.set_string("general.architecture", "llama");
  text::write_tokenizer(folder, std::stoul(rows), writer);
  writer.write(out);
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count == 2) {
      answer_all(arguments[1]);
    } else if (count == 4) {
      write_vocabulary(arguments[1], arguments[2], arguments[3]);
    } else {
      return 2;
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
