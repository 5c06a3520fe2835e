#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_writer.h"
#include "chat/markers.h"
#include "dunnock/chat.h"

namespace dunnock::chat {

/// Finds where a call opens in a notation with no marker: at the end of a declared name, in an object that starts the
/// answer. The parser and the constraint both follow an answer with this, so they always agree.
class NameOpener {
 public:
  explicit NameOpener(std::span<const Tool> tools) {
    std::vector<std::string> starts;
    for (const Tool& tool : tools) {
      starts.push_back(R"({"name":)" + base::json_quote(tool.name));
      starts.push_back(std::string(typed) + R"("name":)" + base::json_quote(tool.name));
    }
    std::sort(starts.begin(), starts.end());
    starts_ = std::make_shared<const std::vector<std::string>>(std::move(starts));
  }

  /// Returns whether a call opens with this byte.
  bool push(char byte) {
    if (!may_open_ || (!in_string_ && is_space(byte))) return false;
    in_string_ ^= byte == '"';
    compact_ += byte;
    const auto next = std::lower_bound(starts_->begin(), starts_->end(), compact_);
    const bool fits = next != starts_->end() && next->starts_with(compact_);
    may_open_ = fits && *next != compact_;
    return fits && !may_open_;
  }

  bool may_open() const { return may_open_; }

  /// The start of the call that has opened, as its grammar spells it.
  std::string call_start() const {
    return compact_.starts_with(typed) ? "{" + compact_.substr(typed.size()) : compact_;
  }

 private:
  static constexpr std::string_view typed = R"({"type":"function",)";

  std::shared_ptr<const std::vector<std::string>> starts_;  ///< Sorted.
  std::string compact_;                                     ///< The answer, without the whitespace outside strings.
  bool in_string_ = false;
  bool may_open_ = true;
};

}  // namespace dunnock::chat
