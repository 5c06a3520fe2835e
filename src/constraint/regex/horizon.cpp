// A count that is far from running out makes a new state at each symbol, though no token can tell those states apart.

#include <algorithm>
#include <utility>

#include "constraint/regex/regex.h"

namespace dunnock::constraint {

Regex RegexPool::forget_counts(Regex regex, std::uint32_t horizon) {
  const std::uint64_t key = pair_key(regex, horizon);
  if (const auto known = without_counts_.find(key); known != without_counts_.end()) return known->second;
  budget_.spend(8);
  const Regex rebuilt = rebuilt_without_counts(regex, horizon);
  return without_counts_[key] = rebuilt;
}

Regex RegexPool::rebuilt_without_counts(Regex regex, std::uint32_t horizon) {
  const Regex inner = operand(regex, 0);
  switch (kind(regex)) {
    case concat_kind: {
      const Regex tail = operand(regex, 1);
      const Regex head = without_far_counts(inner, horizon);
      return concat(head, counts_down(tail) ? without_far_counts(tail, horizon) : tail);
    }
    case any_of_kind: {
      std::vector<Regex> choices = operands(regex);
      for (Regex& choice : choices) choice = without_far_counts(choice, horizon);
      return any_of(std::move(choices));
    }
    case repeat_kind:
      return operand(regex, 2) <= horizon ? regex : repeat(inner, std::min(operand(regex, 1), horizon + 1), unbounded);
    case trim_kind: {
      // After any symbols within the horizon, there must still be room for the way to a match.
      const std::uint64_t room =
          std::uint64_t{horizon} + (nodes_[inner].is_trim ? nodes_[inner].farthest : farthest_explored_);
      return operand(regex, 1) == 0 && operand(regex, 2) >= room ? trim(inner) : regex;
    }
    case utf8_kind:
    case quoted_kind:
      return spelled(kind(regex), without_far_counts(inner, horizon));
    case tag_kind: {
      const Regex lexeme = operand(regex, 1);
      return tag(without_far_counts(inner, horizon), lexeme);
    }
    default:
      return regex;
  }
}

}  // namespace dunnock::constraint
