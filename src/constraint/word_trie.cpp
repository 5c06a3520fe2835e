#include "constraint/word_trie.h"

#include <algorithm>
#include <utility>

namespace dunnock::constraint {

std::size_t WordTrie::add_node(std::string_view label, Place place) {
  nodes_.push_back({std::string(label), grammar_.regexes().literal_bytes(label), place});
  return nodes_.size() - 1;
}

void WordTrie::add(std::string_view bytes, Place after) {
  std::vector<std::size_t> path = {0};
  for (;;) {
    const std::vector<std::size_t>& children = nodes_[path.back()].children;
    const auto child =
        std::find_if(children.begin(), children.end(), [&](std::size_t i) { return nodes_[i].label[0] == bytes[0]; });
    if (child == children.end()) break;
    const std::size_t next = path.emplace_back(*child);
    const std::string_view label = nodes_[next].label;
    const auto shared = static_cast<std::size_t>(
        std::mismatch(label.begin(), label.end(), bytes.begin(), bytes.end()).first - label.begin());
    if (shared < label.size()) {
      const std::size_t rest = add_node(label.substr(shared), nodes_[next].place);
      nodes_[rest].children = std::exchange(nodes_[next].children, {rest});
      nodes_[next].label.resize(shared);
      nodes_[next].lexeme = grammar_.regexes().literal_bytes(nodes_[next].label);
    }
    bytes.remove_prefix(shared);
  }
  const std::size_t leaf = add_node(bytes, after);
  nodes_[path.back()].children.push_back(leaf);
  // The path gets new places, and the old ones keep the old set.
  for (std::size_t i = path.size(); i-- > 0;) {
    Node& node = nodes_[path[i]];
    node.place = grammar_.add_place(after);
    for (const std::size_t child : node.children) grammar_.link(node.place, nodes_[child].lexeme, nodes_[child].place);
  }
}

}  // namespace dunnock::constraint
