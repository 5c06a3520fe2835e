#include "base/os/windows/console_input.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/os/windows/system.h"

namespace dunnock::base {
namespace {

/// Takes Ctrl-C for as long as it lives.
class InterruptCatcher {
 public:
  InterruptCatcher() { SetConsoleCtrlHandler(take, TRUE); }
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;
  ~InterruptCatcher() { SetConsoleCtrlHandler(take, FALSE); }

  /// The key ends the read first, and is only then handed over on another thread.
  bool await() const { return WaitForSingleObject(caught(), 1000) == WAIT_OBJECT_0; }

 private:
  static HANDLE caught() {
    static HANDLE const event = CreateEventW(nullptr, FALSE, FALSE, nullptr);
    return event;
  }

  static BOOL WINAPI take(DWORD event) { return event == CTRL_C_EVENT ? SetEvent(caught()) : FALSE; }
};

/// Whether more text has come already, as it has in the middle of a paste.
bool has_keys_waiting(HANDLE console) {
  std::array<INPUT_RECORD, 16> records = {};
  DWORD count = 0;
  PeekConsoleInputW(console, records.data(), static_cast<DWORD>(records.size()), &count);
  return std::ranges::any_of(std::span(records).first(count), [](const INPUT_RECORD& record) {
    const KEY_EVENT_RECORD& key = record.Event.KeyEvent;
    return record.EventType == KEY_EVENT && key.bKeyDown != 0 && key.uChar.UnicodeChar != 0;
  });
}

}  // namespace

ConsoleInput read_console_input() {
  using enum ConsoleInput::Ending;
  constexpr wchar_t control_d = 0x04;
  constexpr wchar_t control_z = 0x1A;
  HANDLE console = GetStdHandle(STD_INPUT_HANDLE);
  const InterruptCatcher catcher;
  std::wstring text;
  std::wstring buffer(1 << 14, L'\0');
  CONSOLE_READCONSOLE_CONTROL control = {sizeof control, 0, 1U << control_d, 0};
  while (!text.ends_with(L'\n') || has_keys_waiting(console)) {
    DWORD count = 0;
    if (ReadConsoleW(console, buffer.data(), static_cast<DWORD>(buffer.size()), &count, &control) == 0 || count == 0) {
      return {"", catcher.await() ? interrupt : end_of_input};
    }
    const std::wstring_view line(buffer.data(), count);
    if (text.empty() && (line[0] == control_d || line[0] == control_z)) return {"", end_of_input};
    // After other text, Ctrl-D does nothing: the console goes on editing what was before it.
    const std::size_t key = line.find(control_d);
    control.nInitialChars = key == std::wstring_view::npos ? 0 : static_cast<ULONG>(key);
    if (key == std::wstring_view::npos) text += line;
  }
  std::erase(text, L'\r');
  text.pop_back();
  return {to_utf8(text), enter};
}

}  // namespace dunnock::base
