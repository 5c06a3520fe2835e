#include <string>
#include <vector>

#include "base/json_writer.h"
#include "commands.h"
#include "inputs.h"
#include "pieces.h"
#include "terminal.h"

namespace dunnock::cli {

void execute(const TokenizeCommand& command) {
  const bool given = command.text.given();
  const std::string text = given ? read_text(command.text) : read_piped_text(command.text);
  if (!given && text.empty()) throw UsageError("TEXT or --prompt-file is required (see 'dunnock tokenize --help')");
  const auto tokenizer = Model::load_tokenizer(command.model, {.progress = show_downloads()});
  const std::vector<Token> tokens = tokenizer->encode(text, {.control_tokens = !command.plain});

  if (command.json) {
    base::JsonWriter out;
    out.begin_object().key("tokens").array(tokens).key("pieces").begin_array();
    for (const Token token : tokens) out.value(spell(*tokenizer, token));
    print_line(out.end_array().end_object().text());
    return;
  }
  std::string lines;
  for (const Token token : tokens) {
    lines += std::to_string(token) + '\t' + base::json_quote(spell(*tokenizer, token)) + '\n';
  }
  print(lines);
}

}  // namespace dunnock::cli
