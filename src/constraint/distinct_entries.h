#pragma once

#include <bitset>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "constraint/automaton.h"
#include "dunnock/tokenizer.h"

namespace dunnock::constraint {

/// Keeps the entries of JSON containers from repeating: the items of an array, or the names in an object. No grammar
/// can say that, so this follows one text beside the automaton, and takes away the tokens that would end in a repeat.
///
/// It starts to read at a bracket that the grammar has marked with `Grammar::distinct`. An entry must be new if the
/// punctuation after it is marked too. Strings are compared as decoded text, and other values as they are spelled. The
/// grammar must leave a container a way to its end after every new entry.
class DistinctEntries {
 public:
  /// Both must outlive this object and its copies.
  DistinctEntries(Automaton& automaton, const Tokenizer& tokenizer);

  /// Changes nothing, and returns false, if the text could not be finished after these bytes.
  bool read(std::string_view bytes);
  /// Clears the bits of the tokens that `read` would refuse, among those that the automaton allows.
  void remove_repeats(std::span<std::uint32_t> mask);

 private:
  /// Containers are numbered from 1 as they open.
  using Container = std::uint32_t;
  using Entry = std::pair<Container, std::string>;
  enum Phase : std::uint8_t { before_entry, in_entry, elsewhere };

  struct Cursor {
    Automaton::State state = Automaton::start;
    Entry entry = {};  ///< The innermost container, and the text of its entry so far.
    Phase phase = elsewhere;
    bool in_string = false;
    std::string escape = {};  ///< One that is not finished.
  };

  class Trial;

  bool walk(Cursor& cursor, std::string_view bytes);
  bool step(Cursor& cursor, char byte);
  bool step_in_string(Cursor& cursor, char byte);
  bool end_entry(Cursor& cursor, Automaton::State after_entry);
  bool starts_an_earlier_entry(const Entry& start) const;
  bool may_repeat(const Cursor& cursor) const;
  bool has_way_on(const Cursor& cursor);
  std::bitset<256> bytes_towards_repeats() const;

  Automaton* automaton_;
  const Tokenizer* tokenizer_;
  Cursor cursor_;
  std::vector<Container> parents_ = {0};
  std::set<Entry> entries_;
  std::vector<Entry> on_trial_;  ///< Those of `entries_` that the current Trial has added.
};

}  // namespace dunnock::constraint
