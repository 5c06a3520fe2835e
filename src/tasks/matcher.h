#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace dunnock::tasks {

/// Finds any of many patterns in a stream of symbols, in time linear in the patterns and the stream (Aho-Corasick).
class Matcher {
 public:
  using Symbol = std::int32_t;
  using Pattern = std::vector<Symbol>;

  /// Stands for the longest end of the stream that is a start of some pattern.
  using State = std::uint32_t;
  static constexpr State start = 0;

  /// No pattern is empty.
  explicit Matcher(const std::vector<Pattern>& patterns = {});

  State next(State state, Symbol symbol) const;

  /// How many of the last symbols may belong to a match that is still to come.
  std::size_t partial_length(State state) const { return nodes_[state].depth; }

  /// The length of the longest pattern that ends here, or 0.
  std::size_t match_length(State state) const { return nodes_[state].match_length; }

 private:
  struct Node {
    std::uint32_t depth = 0;
    std::uint32_t match_length = 0;
    State fallback = start;  ///< The longest proper end of this node's symbols that is a node too.
  };

  static std::uint64_t edge(State state, Symbol symbol) {
    return std::uint64_t{state} << 32 | static_cast<std::uint32_t>(symbol);
  }

  State child(State parent, Symbol symbol);

  std::vector<Node> nodes_ = {Node{}};
  std::unordered_map<std::uint64_t, State> edges_;
};

}  // namespace dunnock::tasks
