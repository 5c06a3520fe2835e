#include "constraint/distinct_entries.h"

#include <algorithm>
#include <cstddef>

#include "base/json.h"
#include "base/token_mask.h"

namespace dunnock::constraint {
namespace {

/// Ends the text of a string, which can hold no such byte.
constexpr char string_end = '\xFF';

bool is_any(char byte, std::string_view bytes) { return bytes.find(byte) != std::string_view::npos; }
bool has_one_of(std::string_view text, std::string_view bytes) {
  return text.find_first_of(bytes) != std::string_view::npos;
}
bool is_space(char byte) { return is_any(byte, " \t\r\n"); }

bool is_whole_escape(std::string_view escape) {
  if (escape.size() == 2) return escape[1] != 'u';
  if (escape.size() == 6) return !(is_any(escape[2], "dD") && is_any(escape[3], "89abAB"));
  return escape.size() == 12;  // A pair of surrogates.
}

}  // namespace

/// Forgets the containers and entries that are read while it lives, unless they are kept.
class DistinctEntries::Trial {
 public:
  explicit Trial(DistinctEntries& owner)
      : owner_(owner), containers_(owner.parents_.size()), entries_(owner.on_trial_.size()) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  ~Trial() {
    owner_.parents_.resize(containers_);
    for (; owner_.on_trial_.size() > entries_; owner_.on_trial_.pop_back())
      owner_.entries_.erase(owner_.on_trial_.back());
  }

  void keep() {
    containers_ = owner_.parents_.size();
    owner_.on_trial_.clear();
  }

 private:
  DistinctEntries& owner_;
  std::size_t containers_;
  std::size_t entries_;
};

DistinctEntries::DistinctEntries(Automaton& automaton, const Tokenizer& tokenizer)
    : automaton_(&automaton), tokenizer_(&tokenizer) {}

bool DistinctEntries::read(std::string_view bytes) {
  Trial trial(*this);
  Cursor cursor = cursor_;
  if (!walk(cursor, bytes)) return false;
  cursor_ = std::move(cursor);
  trial.keep();
  return true;
}

void DistinctEntries::remove_repeats(std::span<std::uint32_t> mask) {
  const auto check = [&](Token token) {
    const Trial trial(*this);
    Cursor cursor = cursor_;
    if (!walk(cursor, tokenizer_->bytes(token))) base::set_allowed(mask, token, false);
  };
  // Only a comma leads on to a later entry.
  const std::string_view way_out = cursor_.entry.first == 0 ? "[{" : cursor_.in_string ? "\"" : ",";
  for (const Token token : automaton_->vocabulary().tokens_with_commas()) {
    if (base::is_allowed(mask, token) && has_one_of(tokenizer_->bytes(token), way_out)) check(token);
  }
  if (!may_repeat(cursor_)) return;
  const bool in_plain_text = cursor_.in_string && cursor_.escape.empty();
  const std::bitset<256> risky = in_plain_text ? bytes_towards_repeats() : ~std::bitset<256>();
  for (Token token = 0, end = static_cast<Token>(tokenizer_->size()); token < end; ++token) {
    if (!base::is_allowed(mask, token)) continue;
    const std::string_view bytes = tokenizer_->bytes(token);
    if (bytes.empty() || !risky[static_cast<unsigned char>(bytes[0])]) continue;
    if (!in_plain_text || has_one_of(bytes, "\"\\") ||
        starts_an_earlier_entry({cursor_.entry.first, cursor_.entry.second + std::string(bytes)})) {
      check(token);
    }
  }
}

std::bitset<256> DistinctEntries::bytes_towards_repeats() const {
  const auto& [container, start] = cursor_.entry;
  std::bitset<256> bytes;
  bytes['"'] = bytes['\\'] = true;
  for (auto entry = entries_.lower_bound(cursor_.entry);
       entry != entries_.end() && entry->first == container && entry->second.starts_with(start); ++entry) {
    bytes[static_cast<unsigned char>(entry->second[start.size()])] = true;
  }
  return bytes;
}

bool DistinctEntries::walk(Cursor& cursor, std::string_view bytes) {
  return std::ranges::all_of(bytes, [&](char byte) { return step(cursor, byte); }) && has_way_on(cursor);
}

bool DistinctEntries::step(Cursor& cursor, char byte) {
  const Automaton::State before = cursor.state;
  cursor.state = automaton_->after(before, {&byte, 1});
  if (cursor.state == Automaton::dead) return false;
  if (cursor.in_string) return step_in_string(cursor, byte);
  auto& [container, text] = cursor.entry;
  const bool opens = is_any(byte, "[{");
  if (container == 0 && !(opens && automaton_->expects_distinct(before))) return true;
  const bool closes = is_any(byte, "]}");
  const bool ends_word = closes || byte == ',' || is_space(byte);
  if (cursor.phase == in_entry && ends_word && !end_entry(cursor, before)) return false;
  if (opens) {
    parents_.push_back(container);
    container = static_cast<Container>(parents_.size() - 1);
    cursor.phase = before_entry;
  } else if (closes) {
    container = parents_[container];
    cursor.phase = elsewhere;
  } else if (byte == ',') {
    cursor.phase = before_entry;
  } else if (!ends_word) {
    cursor.in_string = byte == '"';
    if (cursor.phase == before_entry) cursor.phase = in_entry;
    if (cursor.phase == in_entry) text += byte;
  }
  return true;
}

bool DistinctEntries::step_in_string(Cursor& cursor, char byte) {
  const bool is_entry = cursor.phase == in_entry;
  std::string& text = cursor.entry.second;
  if (byte == '\\' || !cursor.escape.empty()) {
    cursor.escape += byte;
    if (!is_whole_escape(cursor.escape)) return true;
    if (is_entry) text += base::Json::parse('"' + cursor.escape + '"').as_string();
    cursor.escape.clear();
    return true;
  }
  cursor.in_string = byte != '"';
  if (!is_entry) return true;
  text += cursor.in_string ? byte : string_end;
  return cursor.in_string || end_entry(cursor, cursor.state);
}

bool DistinctEntries::end_entry(Cursor& cursor, Automaton::State after_entry) {
  if (automaton_->expects_distinct(after_entry)) {
    if (!entries_.insert(cursor.entry).second) return false;
    on_trial_.push_back(cursor.entry);
  }
  cursor.entry.second.clear();
  cursor.phase = elsewhere;
  return true;
}

bool DistinctEntries::starts_an_earlier_entry(const Entry& start) const {
  const auto entry = entries_.lower_bound(start);
  return entry != entries_.end() && entry->first == start.first && entry->second.starts_with(start.second);
}

bool DistinctEntries::may_repeat(const Cursor& cursor) const {
  return cursor.phase != elsewhere && starts_an_earlier_entry(cursor.entry);
}

/// Searches along the earlier entries for a place where the automaton lets the text part from them.
bool DistinctEntries::has_way_on(const Cursor& cursor) {
  if (!may_repeat(cursor)) return true;
  const Trial trial(*this);
  for (std::vector<Cursor> open = {cursor}; !open.empty();) {
    const Cursor from = std::move(open.back());
    open.pop_back();
    const std::bitset<256> bytes = automaton_->next_bytes(from.state);
    for (std::size_t code = 0; code < bytes.size(); ++code) {
      const auto byte = static_cast<char>(code);
      if (!bytes[code] || (from.phase == before_entry && is_space(byte))) continue;
      Cursor next = from;
      if (!step(next, byte)) continue;
      if (next.phase != in_entry || !may_repeat(next)) return true;
      open.push_back(std::move(next));
    }
  }
  return false;
}

}  // namespace dunnock::constraint
