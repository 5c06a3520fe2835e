#include "chat_editor.h"

#include <histedit.h>

#include <cstdio>
#include <cstdlib>
#include <new>

#include "base/os/terminal.h"
#include "base/utf8.h"

namespace dunnock::cli {
namespace {

constexpr int history_size = 1000;

/// In the "C" locale, which containers often have, libedit would drop every character outside ASCII.
EditLine* open_editor() {
  base::use_utf8_locale();
  return el_init("dunnock", stdin, stderr, stderr);
}

/// While it is on, the terminal puts marks around a paste.
void mark_pastes(bool on) {
  const char* terminal = std::getenv("TERM");
  if (terminal != nullptr && std::string_view(terminal) != "dumb") {
    std::fputs(on ? "\x1b[?2004h" : "\x1b[?2004l", stderr);
  }
}

unsigned char insert_paste(EditLine* editor, wint_t /*key*/) {
  constexpr std::wstring_view end_mark = L"\x1b[201~";
  std::wstring text;
  wchar_t previous = 0;
  for (wchar_t key = 0; !text.ends_with(end_mark) && el_wgetc(editor, &key) == 1; previous = key) {
    if (key != L'\0' && (key != L'\n' || previous != L'\r')) text += key == L'\r' ? L'\n' : key;
  }
  if (text.ends_with(end_mark)) text.resize(text.size() - end_mark.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

unsigned char insert_line_break(EditLine* editor, wint_t /*key*/) {
  el_winsertstr(editor, L"\n");
  return CC_REFRESH;
}

}  // namespace

struct LineEditor::State {
  static State& of(EditLine* editor) {
    void* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return *static_cast<State*>(self);
  }

  static char* give_prompt(EditLine* editor) { return of(editor).prompt.data(); }

  static unsigned char discard(EditLine* editor, wint_t /*key*/) {
    of(editor).discarded = true;
    return CC_EOF;
  }

  std::unique_ptr<HistoryW, void (*)(HistoryW*)> history{history_winit(), history_wend};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor{open_editor(), el_end};
  std::string prompt;
  bool discarded = false;
};

LineEditor::LineEditor() : state_(std::make_unique<State>()) {
  if (!state_->history || !state_->editor) throw std::bad_alloc();
  HistEventW event;
  history_w(state_->history.get(), &event, H_SETSIZE, history_size);
  history_w(state_->history.get(), &event, H_SETUNIQUE, 1);

  EditLine* const editor = state_->editor.get();
  el_set(editor, EL_CLIENTDATA, state_.get());
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_PROMPT, State::give_prompt);
  el_wset(editor, EL_HIST, history_w, state_->history.get());
  el_source(editor, nullptr);
  // While a line is edited Ctrl-C is a key and no signal, and a pasted CRLF must not become two line breaks.
  el_set(editor, EL_SETTY, "-d", "-intr", "-icrnl", "-inlcr", nullptr);
  el_wset(editor, EL_ADDFN, L"discard", L"Discard the message", State::discard);
  el_wset(editor, EL_ADDFN, L"paste", L"Insert a paste", insert_paste);
  el_wset(editor, EL_ADDFN, L"line-break", L"Insert a line break", insert_line_break);
  for (const auto& [keys, action] : {std::pair{"^C", "discard"},
                                     {"\\e[200~", "paste"},
                                     {"\\e^M", "line-break"},
                                     {"^R", "em-inc-search-prev"},
                                     {"^W", "ed-delete-prev-word"},
                                     {"\\e[3~", "ed-delete-next-char"}}) {
    el_set(editor, EL_BIND, keys, action, nullptr);
  }
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read(const char* prompt) {
  state_->prompt = prompt;
  state_->discarded = false;
  int count = 0;
  mark_pastes(true);
  const wchar_t* const line = el_wgets(state_->editor.get(), &count);
  mark_pastes(false);
  if (state_->discarded || line == nullptr) {
    std::fputs(state_->discarded ? "^C\n" : "\n", stderr);
    return state_->discarded ? std::optional<std::string>("") : std::nullopt;
  }
  std::string text;
  for (const wchar_t character : std::wstring_view(line)) base::append_utf8(text, static_cast<char32_t>(character));
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

void LineEditor::remember(std::string_view text) {
  std::wstring wide;
  while (!text.empty()) {
    const base::Utf8Char character = base::decode_utf8(text);
    wide += static_cast<wchar_t>(character.code);
    text.remove_prefix(character.length);
  }
  HistEventW event;
  if (!wide.empty()) history_w(state_->history.get(), &event, H_ENTER, wide.c_str());
}

bool LineEditor::discarded() const { return state_->discarded; }

}  // namespace dunnock::cli
