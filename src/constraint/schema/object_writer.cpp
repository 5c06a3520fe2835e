// An object's named properties come in their order, each at most once. Other members follow, and their names are
// compared as decoded text, so no spelling of a named property can pass for one of them.
//
// In the full language, two of those other members may have the same name, and a reader then keeps only one. So each is
// valid by itself, and only the first counts towards minProperties. In the tidy one, DistinctEntries keeps them apart.

#include <algorithm>
#include <compare>
#include <unordered_map>

#include "constraint/schema/scalars.h"
#include "constraint/schema/value_writer.h"
#include "constraint/word_trie.h"

namespace dunnock::constraint {
namespace {

constexpr std::size_t max_witnesses = 31;
/// Up to this many optional properties in a row, it is quicker for the parser to expect all their names at once.
constexpr std::uint32_t max_names_side_by_side = 64;

class ObjectWriter {
 public:
  ObjectWriter(ValueWriter& writer, const ObjectShape& shape, Place end)
      : writer_(writer),
        grammar_(writer.grammar),
        pool_(writer.pool),
        shape_(shape),
        end_(end),
        enough_members_(std::max(shape.min, 1U)),
        places_(grammar_, end) {
    if (shape.witnesses.size() > max_witnesses) throw TooComplex();
    find_others();
    max_ = others_.empty() && shape.max >= shape.properties.size() ? unbounded : shape.max;
    if (!others_.empty() && shape.min > shape.properties.size() + 1 && shape.min <= shape.max) {
      if (!shape.min_keyword) throw TooComplex();
      shape.min_keyword->reject("minProperties cannot be enforced where it takes two or more unnamed properties",
                                ErrorKind::unsupported);
    }
  }

  void write(Place start) {
    const std::uint32_t all_witnesses = (1U << shape_.witnesses.size()) - 1;
    grammar_.link(start, marked(writer_.punctuation.object.open), places_[{0, 0, all_witnesses}]);
    if (max_ == unbounded) write_long_runs();
    places_.visit_all([this](const Progress& progress, Place place) {
      progress.property < shape_.properties.size() ? write_property(progress, place) : write_end(progress, place);
    });
  }

 private:
  struct Progress {
    std::uint32_t property = 0;  ///< The next that may come.
    std::uint32_t members = 0;   ///< It stops where a higher count would make no difference.
    std::uint32_t missing = 0;   ///< One bit for each witness.

    auto operator<=>(const Progress&) const = default;
  };

  /// Names other than those of the properties, to all of which the same rules apply.
  struct Others {
    Regex names = any_text;
    Term term = any_value;
    std::uint32_t witnesses = 0;
  };

  /// A property in a long run of optional ones.
  struct RunEntry {
    Place names = 0;        ///< Before its name and those of the rest of the run.
    std::uint32_t end = 0;  ///< The first property after the run.
  };

  void find_others() {
    const auto closes = [](const ObjectShape::Members& rule) {
      return rule.term == no_value && rule.names.maybe == any_text;
    };
    if (std::any_of(shape_.rules.begin(), shape_.rules.end(), closes)) return;
    std::vector<Regex> names;
    names.reserve(shape_.properties.size());
    for (const ObjectShape::Property& property : shape_.properties) names.push_back(pool_.literal(property.name));
    others_ = {{pool_.complement(pool_.any_of(std::move(names)))}};
    for (const auto& [language, term] : shape_.rules) split_others(language.maybe, term, 0);
    for (std::size_t i = 0; i < shape_.witnesses.size(); ++i) {
      split_others(shape_.witnesses[i].names.surely, shape_.witnesses[i].term, 1U << i);
    }
    for (Others& others : others_) others.names = pool_.json_string(pool_.trim(others.names));
  }

  void split_others(Regex names, Term term, std::uint32_t witness) {
    std::vector<Others> parts;
    const auto keep = [&](const Others& part) {
      pool_.budget().spend(4);
      if (part.term != no_value && pool_.trim(part.names) != no_text) parts.push_back(part);
    };
    for (const Others& whole : others_) {
      keep({pool_.all_of({whole.names, names}), writer_.terms.both(whole.term, term), whole.witnesses | witness});
      keep({pool_.all_of({whole.names, pool_.complement(names)}), whole.term, whole.witnesses});
    }
    others_ = std::move(parts);
  }

  Symbol marked(Regex lexeme) { return writer_.is_tidy() && !others_.empty() ? grammar_.distinct(lexeme) : lexeme; }

  // Each returns the place after what it writes.
  Place write_comma(Place place, bool is_first) {
    return is_first ? place : grammar_.extend(place, writer_.punctuation.comma);
  }
  Place write_value(Place after_name, Term term) {
    return grammar_.extend(grammar_.extend(after_name, marked(writer_.punctuation.colon)), writer_.value(term));
  }
  Place write_member(Place place, bool is_first, Regex name, Term term) {
    return write_value(grammar_.extend(write_comma(place, is_first), name), term);
  }

  void write_long_runs() {
    const auto count = static_cast<std::uint32_t>(shape_.properties.size());
    for (std::uint32_t first = 0, end = 0; first < count; first = ++end) {
      while (end < count && !shape_.properties[end].required) ++end;
      if (end - first <= max_names_side_by_side) continue;
      WordTrie names(grammar_, end_);
      for (std::uint32_t i = end; i-- > first;) {
        const ObjectShape::Property& property = shape_.properties[i];
        const Place named = grammar_.add_place(end_);
        grammar_.link(write_value(named, property.term), empty_text, places_[{i + 1, enough_members_}]);
        for (const std::string& spelling : quoted_spellings(property.name)) names.add(spelling, named);
        run_entries_[i] = {names.start(), end};
      }
    }
  }

  void add_member(Progress progress, Place place, Regex name, Term term, std::uint32_t witnesses) {
    if (term == no_value || progress.members >= max_) return;
    const Place after = write_member(place, progress.members == 0, name, term);
    if (max_ != unbounded || progress.members < enough_members_) ++progress.members;
    progress.missing &= ~witnesses;
    grammar_.link(after, empty_text, places_[progress]);
  }

  void write_property(Progress progress, Place place) {
    const auto run = run_entries_.find(progress.property);
    if (run != run_entries_.end() && progress.missing == 0 && progress.members + 1 >= enough_members_) {
      grammar_.link(write_comma(place, progress.members == 0), empty_text, run->second.names);
      grammar_.link(place, empty_text, places_[{run->second.end, progress.members}]);
      return;
    }
    const ObjectShape::Property& property = shape_.properties[progress.property++];
    if (!property.required) grammar_.link(place, empty_text, places_[progress]);
    // It serves some witnesses just by being there, and others if it has the right value.
    std::uint32_t by_name = 0;
    std::uint32_t by_value = 0;
    for (std::size_t i = 0; i < shape_.witnesses.size(); ++i) {
      const auto& [names, term] = shape_.witnesses[i];
      if (pool_.matches(names.surely, property.name)) (term == any_value ? by_name : by_value) |= 1U << i;
    }
    by_value &= progress.missing;
    const Regex name = quoted_literal(pool_, property.name);
    for (std::uint32_t served = by_value;; served = (served - 1) & by_value) {
      pool_.budget().spend(1);
      Term term = property.term;
      for (std::size_t i = 0; served >> i != 0; ++i) {
        if ((served >> i & 1) != 0) term = writer_.terms.both(term, shape_.witnesses[i].term);
      }
      add_member(progress, place, name, term, by_name | served);
      if (served == 0) break;
    }
  }

  void write_end(const Progress& progress, Place place) {
    const Punctuation::Brackets& brackets = writer_.punctuation.object;
    const bool may_close = progress.missing == 0 && progress.members >= shape_.min;
    if (may_close && progress.members > 0) {
      const std::uint32_t room = max_ == unbounded ? unbounded : max_ - progress.members;
      if (!others_.empty()) place = grammar_.extend(place, grammar_.repeat(further_member(), 0, room));
      grammar_.link(place, brackets.close, end_);
      return;
    }
    if (may_close) grammar_.link(place, brackets.close_empty, end_);
    if (progress.members + 1 < shape_.min) return;
    for (const auto& [names, term, witnesses] : others_) add_member(progress, place, names, term, witnesses);
  }

  Symbol further_member() {
    if (further_member_ != no_text) return further_member_;
    further_member_ = grammar_.add_rule();
    for (const Others& others : others_) {
      grammar_.set_final(write_member(start_of(further_member_), false, others.names, others.term));
    }
    return further_member_;
  }

  ValueWriter& writer_;
  Grammar& grammar_;
  RegexPool& pool_;
  const ObjectShape& shape_;
  Place end_;
  std::uint32_t enough_members_;  ///< With no `max_`, counting stops here.
  PlaceMap<Progress> places_;
  std::vector<Others> others_;
  std::unordered_map<std::uint32_t, RunEntry> run_entries_;
  std::uint32_t max_ = unbounded;
  Symbol further_member_ = no_text;
};

}  // namespace

void write_object(ValueWriter& writer, const ObjectShape& shape, Place from, Place to) {
  ObjectWriter(writer, shape, to).write(from);
}

}  // namespace dunnock::constraint
