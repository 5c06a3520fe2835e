#include "constraint/lexer.h"

#include <algorithm>
#include <utility>

namespace dunnock::constraint {
namespace {

constexpr std::size_t lexer_table_size = 256;
/// A state that fans out wider than this is no run of a class, and walking the trie is quicker than studying it.
constexpr std::size_t max_frontier = 16;

}  // namespace

Lexer::Lexer(RegexPool& pool, const Vocabulary& vocabulary)
    : pool_(pool), vocabulary_(vocabulary), tables_(1), path_(vocabulary.longest_bytes() + 1) {
  for (const Slice& slice : vocabulary.slices()) slice_characters_.push_back(pool.utf8(pool.one_of(slice.characters)));
}

void Lexer::drop_caches() {
  tables_ = Words(1);
  table_of_.clear();
  fanouts_.clear();
  masks_.clear();
  mask_bytes_ = 0;
}

std::uint32_t Lexer::add_table(Regex state) {
  const auto edges = pool_.edges(state);
  pool_.budget().spend_in_turn(lexer_table_size);
  const auto start = static_cast<std::uint32_t>(tables_.size());
  tables_.resize(start + lexer_table_size);
  for (const auto& [first, last, target] : edges) {
    std::fill_n(&tables_[start + first], last - first + 1, 2 * target + (pool_.matches_empty(target) ? 1 : 0));
  }
  table_of_.resize(pool_.size());
  return table_of_[state] = start;
}

const Lexer::Fanout& Lexer::fanout(Regex state, std::size_t slice) {
  const std::uint64_t key = pair_key(state, static_cast<std::uint32_t>(slice));
  if (const auto known = fanouts_.find(key); known != fanouts_.end()) return known->second;
  Fanout result;
  // Follows the bytes of the slice's characters and the state's edges side by side.
  std::vector<std::pair<Regex, Regex>> open = {{slice_characters_[slice], state}};
  while (!open.empty() && !result.rejects_some) {
    const auto [character, from] = open.back();
    open.pop_back();
    const auto edges = pool_.edges(from);
    for (const Edge& wanted : pool_.edges(character)) {
      pool_.budget().spend_in_turn(edges.size());
      std::uint32_t taken = 0;
      for (const Edge& edge : edges) {
        if (edge.last < wanted.first || edge.first > wanted.last) continue;
        taken += std::min(edge.last, wanted.last) - std::max(edge.first, wanted.first) + 1;
        if (wanted.target == empty_text) {
          result.targets.push_back(edge.target);
        } else {
          open.emplace_back(wanted.target, edge.target);
        }
      }
      result.rejects_some |= taken <= wanted.last - wanted.first;
    }
  }
  // What was not followed may lead anywhere, so the targets must not pass for none.
  if (!open.empty()) result.targets.push_back(state);
  sort_unique(result.targets);
  mask_bytes_ += sizeof(Fanout) + 4 * result.targets.size();
  return fanouts_[key] = std::move(result);
}

Lexer::Reach Lexer::reach(Regex state, std::size_t slice) {
  std::vector<Regex> frontier = {state};
  std::vector<Regex> next;
  std::vector<Regex> seen;
  bool can_end = false;
  for (std::uint32_t length = 0;; ++length) {
    if (length == Slice::measured_length || frontier.size() > max_frontier) return {length};
    next.clear();
    bool rejects_some = false;
    for (const Regex from : frontier) {
      const Fanout& step = fanout(from, slice);
      rejects_some |= step.rejects_some;
      next.insert(next.end(), step.targets.begin(), step.targets.end());
    }
    pool_.budget().spend_in_turn(next.size());
    if (rejects_some) return {length, next.empty() && !can_end};
    seen.insert(seen.end(), frontier.begin(), frontier.end());
    sort_unique(next);
    can_end |= std::any_of(next.begin(), next.end(), [&](Regex to) { return pool_.matches_empty(to); });
    // States that were seen before, or that take everything, cannot shorten the reach. But they may take longer runs.
    can_end |= 0 < std::erase_if(next, [&](Regex to) {
                 return pool_.open_for(to) == unbounded || std::find(seen.begin(), seen.end(), to) != seen.end();
               });
    if (next.empty()) return {unbounded};
    std::swap(frontier, next);
  }
}

void Lexer::add_slice(Regex state, std::size_t slice, LexerMask& mask) {
  const Slice& tokens = vocabulary_.slices()[slice];
  if (tokens.begin == tokens.end) return;
  const std::uint32_t open_for = pool_.open_for(state);
  const auto [length, is_exact] = open_for >= Slice::measured_length ? Reach{open_for} : reach(state, slice);
  if (length >= tokens.longest) {
    mask.slices.push_back(&tokens.all);
    return;
  }
  const std::uint32_t accepted = std::min(length, Slice::measured_length);
  if (accepted > 0) mask.slices.push_back(&tokens.up_to[accepted - 1]);
  if (!is_exact) walk(state, tokens, accepted, mask);
}

void Lexer::walk(Regex state, const Slice& slice, std::uint32_t accepted_length, LexerMask& mask) {
  const TrieNode* nodes = vocabulary_.nodes().data();
  path_[0] = table(state);
  open_exits_.clear();
  std::size_t visits = 0;
  for (std::uint32_t i = slice.begin; i < slice.end; ++visits) {
    const TrieNode& node = nodes[i];
    const std::uint32_t entry = tables_[path_[node.depth] + node.byte];
    if (entry == 0) {
      // An exit matters only once the lexer has rejected something below it.
      for (const LexerMask::Exit& exit : open_exits_) {
        if (i < nodes[exit.node].end) mask.exits.push_back(exit);
      }
      open_exits_.clear();
      i = node.end;
    } else if (node.longest <= accepted_length) {
      i = node.end;
    } else {
      if (node.token != no_token) accepted_.push_back(node.token);
      if (++i == node.end) continue;
      path_[node.depth + 1] = table(entry / 2);
      if (entry % 2 == 1) open_exits_.push_back({i - 1, entry / 2});
    }
  }
  pool_.budget().spend_in_turn(visits);
}

const LexerMask& Lexer::mask(Regex state) {
  state = pool_.without_far_counts(state, static_cast<std::uint32_t>(vocabulary_.longest_bytes()));
  if (const auto known = masks_.find(state); known != masks_.end()) return known->second;
  LexerMask mask;
  accepted_.clear();
  if (pool_.open_for(state) >= vocabulary_.longest_sliced()) {
    mask.slices.push_back(&vocabulary_.all_sliced());
  } else {
    for (std::size_t slice = 0; slice < slice_characters_.size(); ++slice) add_slice(state, slice, mask);
  }
  walk(state, vocabulary_.unsliced(), 0, mask);
  mask.tokens = TokenSet(accepted_, vocabulary_.mask_words());
  mask_bytes_ += sizeof mask + mask.tokens.bytes() + mask.exits.size() * sizeof(LexerMask::Exit);
  return masks_[state] = std::move(mask);
}

}  // namespace dunnock::constraint
