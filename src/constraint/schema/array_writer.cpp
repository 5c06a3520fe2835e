#include <algorithm>
#include <compare>

#include "constraint/schema/value_writer.h"

namespace dunnock::constraint {
namespace {

constexpr std::size_t max_contains = 6;

class ArrayWriter {
 public:
  ArrayWriter(ValueWriter& writer, const ArrayShape& shape, const ArrayStyle& style, Place end)
      : writer_(writer), grammar_(writer.grammar), shape_(shape), style_(style), end_(end), places_(grammar_, end) {
    if (shape.contains.size() > max_contains) throw TooComplex();
    uniform_from_ = std::max<std::uint32_t>(1, static_cast<std::uint32_t>(shape.prefix.size()));
    for (const ArrayShape::Contains& contains : shape.contains) uniform_from_ = std::max(uniform_from_, contains.from);
  }

  void write(Place start) {
    grammar_.link(start, style_.brackets.open, places_[{0, Words(shape_.contains.size())}]);
    places_.visit_all([this](const Progress& progress, Place place) { write_steps(progress, place); });
  }

 private:
  /// Each count stops where a higher one would make no difference.
  struct Progress {
    std::uint32_t items = 0;
    Words matches = {};  ///< For each `contains`.

    auto operator<=>(const Progress&) const = default;
  };

  bool is_settled(const Progress& progress, std::size_t i) const {
    return progress.matches[i] >= shape_.contains[i].min && shape_.contains[i].max == unbounded;
  }

  Place after_separator(Place place, std::uint32_t items) {
    return items == 0 ? place : grammar_.extend(place, style_.comma);
  }

  void close(Place place, std::uint32_t items) {
    const Punctuation::Brackets& brackets = style_.brackets;
    if (items >= shape_.min) grammar_.link(place, items == 0 ? brackets.close_empty : brackets.close, end_);
  }

  void write_steps(const Progress& progress, Place place) {
    std::vector<std::size_t> counting;
    bool enough = true;
    bool settled = true;
    for (std::size_t i = 0; i < shape_.contains.size(); ++i) {
      enough &= progress.matches[i] >= shape_.contains[i].min;
      settled &= is_settled(progress, i);
      if (!is_settled(progress, i) && shape_.contains[i].from <= progress.items) counting.push_back(i);
    }
    if (settled && progress.items >= uniform_from_) {
      write_rest(place, progress.items);
      return;
    }
    if (enough) close(place, progress.items);
    if (progress.items >= shape_.max) return;
    const Place before_item = after_separator(place, progress.items);
    for (std::uint32_t matched = 0; matched < 1U << counting.size(); ++matched) {
      write_item(progress, counting, matched, before_item);
    }
  }

  /// An item that counts for those of `counting` whose bits are set in `matched`.
  void write_item(Progress progress, const std::vector<std::size_t>& counting, std::uint32_t matched, Place place) {
    writer_.pool.budget().spend(1 + counting.size());
    TermPool& terms = writer_.terms;
    Term term = shape_.item(progress.items);
    for (std::size_t bit = 0; bit < counting.size(); ++bit) {
      const ArrayShape::Contains& contains = shape_.contains[counting[bit]];
      if ((matched >> bit & 1) != 0) {
        if (++progress.matches[counting[bit]] > contains.max) return;
        term = terms.both(term, contains.term);
      } else if (contains.max != unbounded) {
        term = terms.both(term, terms.negation(contains.term));
      }
    }
    if (shape_.max != unbounded || progress.items < std::max(uniform_from_, shape_.min)) ++progress.items;
    if (term != no_value) grammar_.link(place, style_.item(term), places_[progress]);
  }

  void write_rest(Place place, std::uint32_t items) {
    const Symbol item = grammar_.add_rule();
    const Symbol value = items < shape_.max ? style_.item(shape_.rest) : no_text;
    grammar_.set_final(grammar_.extend(after_separator(start_of(item), items), value));
    const std::uint32_t max = shape_.max == unbounded ? unbounded : shape_.max - items;
    close(grammar_.extend(place, grammar_.repeat(item, shape_.min - std::min(shape_.min, items), max)), unbounded);
  }

  ValueWriter& writer_;
  Grammar& grammar_;
  const ArrayShape& shape_;
  const ArrayStyle& style_;
  Place end_;
  PlaceMap<Progress> places_;
  std::uint32_t uniform_from_ = 1;  ///< From this index on, all items are alike and follow a comma.
};

}  // namespace

void write_items(ValueWriter& writer, const ArrayShape& shape, const ArrayStyle& style, Place from, Place to) {
  ArrayWriter(writer, shape, style, to).write(from);
}

void write_array(ValueWriter& writer, const ArrayShape& shape, Place from, Place to) {
  const auto value = [&](Term term) { return writer.value(term); };
  const ArrayStyle json = {writer.punctuation.array, writer.punctuation.comma, value};
  const bool is_set = shape.unique && shape.max > 1;
  is_set ? write_set(writer, shape, from, to) : write_items(writer, shape, json, from, to);
}

}  // namespace dunnock::constraint
