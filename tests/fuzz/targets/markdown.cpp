// An input is a model's reply, which `chat` shows on a terminal. Its first byte picks the width.

#include "markdown.h"

#include <utility>

#include "base/utf8.h"
#include "defuse.h"
#include "fuzz/fuzz.h"

namespace dunnock::fuzz {
namespace {

std::string rendered(std::string_view text, std::size_t columns, bool styled, bool by_character) {
  cli::MarkdownRenderer renderer(columns, styled);
  std::string shown;
  while (!text.empty()) {
    const std::size_t size = by_character ? base::decode_utf8(text).length : text.size();
    shown += renderer.write(text.substr(0, size));
    text.remove_prefix(size);
  }
  return shown + renderer.write("\n");
}

struct Screen {
  std::string text;
  std::vector<std::string_view> styles;  ///< Of each byte.

  bool operator==(const Screen&) const = default;
};

Screen screen_of(std::string_view shown) {
  Screen screen;
  std::string_view style = "0";
  for (std::size_t at = 0; at < shown.size(); ++at) {
    if (shown.substr(at).starts_with("\x1b[0")) {
      const std::size_t end = shown.find_first_not_of("01236;", at + 2);
      require(end < shown.size() && shown[end] == 'm', "an escape is no style");
      style = shown.substr(at + 2, end - at - 2);
      at = end;
    } else {
      screen.text += shown[at];
      screen.styles.push_back(style);
    }
  }
  require(style == "0", "a style is left on");
  require(cli::defused(screen.text) == screen.text, "a control character reaches the terminal");
  return screen;
}

std::string without(std::string text, std::string_view bytes) {
  std::erase_if(text, [&](char byte) { return bytes.find(byte) != std::string_view::npos; });
  return text;
}

}  // namespace

std::vector<std::string> seeds() {
  return {
      "\x14# A *bird*\n\n- **Bold `code`** and ***both***, 2 * 3, **kwargs\n  12. \u201C*x*\u201D\n> a long quote, "
      "which wraps\n",
      "\x28```py\n\tx = a*b*c\n````\n~~~\n```\n~~~\n| a | **b** |\n* * *\n``a`b`` \x1b[2J\r\xC2\x9B\xFF",
      "\x05\u8FD9\u662F**\u91CD\u70B9**\u3002 https://example.com/a_b e\u0301",
      "\x1E**" + std::string(300, 'a') + "** `b`\n" + std::string(300, '-')};
}

void run(std::string_view input) {
  if (input.empty()) return;
  const std::size_t columns = static_cast<unsigned char>(input[0]) % 100;
  const std::string text = base::repair_utf8(input.substr(1));
  for (const bool styled : {false, true}) {
    const std::string at_once = rendered(text, columns, styled, false);
    const std::string streamed = rendered(text, columns, styled, true);
    const Screen screen = screen_of(at_once);
    require(screen == screen_of(streamed), "the screen depends on how the text was cut");
    require(styled || screen.text == at_once, "there is a style where none is wanted");
    const std::string_view layout = styled ? " \t\n>#*`-_\u2022\u2500\u2502" : " \t\n>";
    require(without(screen.text, layout) == without(cli::defused(text), layout), "text is lost or made up");
  }
}

}  // namespace dunnock::fuzz
