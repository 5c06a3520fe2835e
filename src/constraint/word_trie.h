#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "constraint/grammar.h"

namespace dunnock::constraint {

/// Writes a growing set of words into a rule as a trie. The parser then expects a few pieces at a time, however many
/// words there are, and each set shares all but one path with the set before it.
class WordTrie {
 public:
  WordTrie(Grammar& grammar, Place sibling) : grammar_(grammar), nodes_{{.place = grammar.add_place(sibling)}} {}

  /// The word leads to `after`. No word may be the start of another.
  void add(std::string_view bytes, Place after);
  /// From here the words so far can be taken, and none that are added later.
  Place start() const { return nodes_[0].place; }

 private:
  struct Node {
    std::string label = {};  ///< The bytes that lead to it.
    Regex lexeme = no_text;  ///< The same.
    Place place = 0;
    std::vector<std::size_t> children = {};
  };

  std::size_t add_node(std::string_view label, Place place);

  Grammar& grammar_;
  std::vector<Node> nodes_;
};

}  // namespace dunnock::constraint
