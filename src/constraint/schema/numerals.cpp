#include "constraint/schema/numerals.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace dunnock::constraint {
namespace {

/// A numeral with a point and no more characters than this reads back from a double unchanged.
constexpr std::uint32_t exact_length = 16;
constexpr std::uint32_t tidy_digits = 20;
constexpr std::uint32_t tidy_exponent_digits = 3;

/// Which of a number's spellings may be written.
struct Spelling {
  std::uint32_t digits = unbounded;  ///< On either side of the point.
  /// Whether an exponent may bring a part that is out of bounds back in, as in 9.5e-1 for a number up to 1.
  bool any_mantissa = true;
};

/// Languages of well-formed numerals without a sign, in plain or scientific notation.
class Magnitudes {
 public:
  explicit Magnitudes(RegexPool& pool)
      : pool_(pool),
        digit_(pool.range('0', '9')),
        digits_(pool.repeat(digit_, 0, unbounded)),
        point_(pool.literal(".")),
        any_fraction_(pool.optional(pool.sequence({point_, digit_, digits_}))),
        exponent_mark_(pool.one_of(CharSet{{'E', 'E'}, {'e', 'e'}})) {}

  Regex integers() { return pool_.any_of({pool_.literal("0"), pool_.concat(pool_.range('1', '9'), digits_)}); }
  Regex plain() { return pool_.concat(integers(), any_fraction_); }
  Regex all() { return pool_.concat(plain(), pool_.optional(pool_.concat(exponent_mark_, any_exponent()))); }
  /// With one digit, not 0, before the point: only then does comparing take no arithmetic.
  Regex scientific() { return pool_.sequence({any_mantissa(), exponent_mark_, any_exponent()}); }

  Regex short_plain(std::uint32_t digits) {
    const Regex whole = pool_.concat(pool_.range('1', '9'), pool_.repeat(digit_, 0, digits - 1));
    return pool_.concat(pool_.any_of({pool_.literal("0"), whole}),
                        pool_.optional(pool_.concat(point_, pool_.repeat(digit_, 1, digits))));
  }
  Regex with_short_exponent(Regex mantissa) {
    const Regex exponent = pool_.sequence({exponent_mark_, any_sign(), pool_.repeat(digit_, 1, tidy_exponent_digits)});
    return pool_.concat(mantissa, pool_.optional(exponent));
  }

  /// Those of `plain`, and if asked of `scientific`, that are above `limit`, or with `or_equal` at least that.
  Regex above(const Decimal& limit, bool or_equal, bool with_scientific) {
    const Regex in_plain = plain_above(limit, or_equal);
    if (!with_scientific) return in_plain;
    if (limit.is_zero()) return pool_.any_of({in_plain, scientific()});
    const int exponent = limit.point - 1;
    const Regex mantissa = pool_.all_of({any_mantissa(), plain_above({false, limit.digits, 1}, or_equal)});
    return pool_.any_of({in_plain, pool_.sequence({any_mantissa(), exponent_mark_, exponents_from(exponent + 1)}),
                         pool_.sequence({mantissa, exponent_mark_, exponents_from(exponent)})});
  }

 private:
  Regex any_mantissa() { return pool_.concat(pool_.range('1', '9'), any_fraction_); }
  Regex any_sign() { return pool_.optional(pool_.one_of(CharSet{{'+', '+'}, {'-', '-'}})); }
  Regex any_exponent() { return pool_.sequence({any_sign(), digit_, digits_}); }

  Regex integers_above(const std::string& limit) {
    const auto length = static_cast<std::uint32_t>(limit.size());
    Regex same_length = no_text;
    for (std::uint32_t i = length; i-- > 0;) {
      const Regex rest = pool_.repeat(digit_, length - 1 - i, length - 1 - i);
      same_length = pool_.any_of({pool_.concat(pool_.range(limit[i], limit[i]), same_length),
                                  pool_.concat(pool_.range(limit[i] + 1, '9'), rest)});
    }
    return pool_.any_of({same_length, pool_.concat(pool_.range('1', '9'), pool_.repeat(digit_, length, unbounded))});
  }

  Regex plain_above(const Decimal& limit, bool or_equal) {
    const std::string whole = limit.whole_part();
    const std::string fraction = limit.fraction_part();
    const Regex zeros = pool_.repeat(pool_.literal("0"), 0, unbounded);
    Regex larger = or_equal ? digits_ : pool_.sequence({zeros, pool_.range('1', '9'), digits_});
    for (std::size_t i = fraction.size(); i-- > 0;) {
      larger = pool_.any_of({pool_.concat(pool_.range(fraction[i], fraction[i]), larger),
                             pool_.concat(pool_.range(fraction[i] + 1, '9'), digits_)});
    }
    const Regex after_same_whole = or_equal && fraction.empty() ? any_fraction_ : pool_.concat(point_, larger);
    return pool_.any_of(
        {pool_.concat(integers_above(whole), any_fraction_), pool_.concat(pool_.literal(whole), after_same_whole)});
  }

  Regex exponents_from(int least) {
    const Regex zeros = pool_.repeat(pool_.literal("0"), 0, unbounded);
    const auto past = [&](int limit) { return pool_.concat(zeros, integers_above(std::to_string(limit))); };
    if (least > 0) return pool_.concat(pool_.optional(pool_.literal("+")), past(least - 1));
    return pool_.all_of({any_exponent(), pool_.complement(pool_.concat(pool_.literal("-"), past(-least)))});
  }

  RegexPool& pool_;
  Regex digit_;
  Regex digits_;
  Regex point_;
  Regex any_fraction_;
  Regex exponent_mark_;
};

/// A numeral just inside an exclusive bound would round onto it, so the bound moves in to the next double.
NumberShape::Bound tightened(NumberShape::Bound bound, bool is_low, bool integer) {
  if (!bound.exclusive || integer) return bound;
  return {bound.value.next_double(is_low), false};
}

bool is_tiny(const std::optional<NumberShape::Bound>& bound) {
  return bound && (bound->value.is_zero() || std::cmp_greater_equal(-bound->value.point, tidy_digits));
}

Regex spelled_numerals(RegexPool& pool, const NumberShape& shape, Spelling spelling) {
  Magnitudes magnitudes(pool);
  const bool integer = wants_integer(shape);
  std::vector<Regex> conditions;
  for (const Decimal& step : shape.multiple_of) {
    if (step != Decimal{false, "1", 1}) conditions.push_back(multiples(pool, step));
  }
  for (const Decimal& step : shape.not_multiple_of) conditions.push_back(pool.complement(multiples(pool, step)));
  const bool scientific = !integer && conditions.empty();
  if (integer) {
    conditions.push_back(magnitudes.integers());
  } else if (!scientific) {
    conditions.push_back(magnitudes.plain());
    conditions.push_back(pool.any_of({magnitudes.integers(), pool.repeat(any_char, 0, exact_length)}));
  } else if (shape.low || shape.high) {
    conditions.push_back(pool.any_of({magnitudes.plain(), magnitudes.scientific()}));
  } else if (spelling.digits == unbounded) {
    conditions.push_back(magnitudes.all());
  }

  using Bound = std::optional<NumberShape::Bound>;
  const auto between = [&](const Bound& low, const Bound& high) {
    if (high && high->value.negative) return no_text;
    const auto within_bounds = [&](std::vector<Regex> all, bool with_scientific) {
      if (low && !low->value.negative && (low->exclusive || !low->value.is_zero())) {
        all.push_back(magnitudes.above(low->value, !low->exclusive, with_scientific));
      }
      if (high) all.push_back(pool.complement(magnitudes.above(high->value, high->exclusive, with_scientific)));
      return pool.all_of(std::move(all));
    };
    const Regex valid = within_bounds(conditions, scientific);
    // Without an exponent, a numeral that has a point is short already.
    if (!scientific || spelling.digits == unbounded) return pool.trim(valid, 0, spelling.digits);
    const Regex plain = magnitudes.short_plain(spelling.digits);
    const Regex mantissa = spelling.any_mantissa ? plain : within_bounds({plain}, false);
    return pool.trim(pool.all_of({valid, magnitudes.with_short_exponent(mantissa)}));
  };
  const auto mirrored = [](const Bound& bound) { return bound ? Bound({-bound->value, bound->exclusive}) : Bound(); };
  const Bound low = shape.low ? Bound(tightened(*shape.low, true, integer)) : Bound();
  const Bound high = shape.high ? Bound(tightened(*shape.high, false, integer)) : Bound();
  // Zero may have a sign only where negative numbers may follow.
  const bool has_negatives = !low || low->value.negative;
  const Regex negatives = has_negatives ? between(mirrored(high), mirrored(low)) : no_text;
  return pool.any_of({between(low, high), pool.concat(pool.literal("-"), negatives)});
}

}  // namespace

bool wants_integer(const NumberShape& shape) {
  return std::any_of(shape.multiple_of.begin(), shape.multiple_of.end(),
                     [](const Decimal& step) { return step.point == 1 && step.digits == "1"; });
}

Regex multiples(RegexPool& pool, const Decimal& step) {
  const std::string modulus = step.places() > 0 ? step.digits : step.whole_part();
  return pool.multiple_of(static_cast<std::uint32_t>(std::stoul(modulus)), static_cast<std::uint32_t>(step.places()));
}

Regex spellings_of(RegexPool& pool, const Decimal& value, bool as_integer) {
  const std::string text = value.text();
  std::vector<Regex> spellings = {pool.literal(text)};
  if (as_integer) return spellings[0];
  const bool fits_double = value.digits.size() < exact_length;
  if (value.places() == 0 && text.size() <= exact_length && fits_double) spellings.push_back(pool.literal(text + ".0"));
  if (value.point < -3) {
    const Decimal mantissa = {value.negative, value.digits, 1};
    spellings.push_back(pool.literal(fmt::format("{}e-{:02}", mantissa.text(), 1 - value.point)));
  }
  return pool.any_of(std::move(spellings));
}

Regex numerals_of(RegexPool& pool, const NumberShape& shape) {
  if (!shape.tidy) return spelled_numerals(pool, shape, {});
  // Between such bounds, nothing but 0 can be spelled without an exponent.
  const bool any_mantissa = is_tiny(shape.low) && is_tiny(shape.high);
  Regex numerals = spelled_numerals(pool, shape, {tidy_digits, any_mantissa});
  if (numerals != no_text || spelled_numerals(pool, shape, {}) == no_text) return numerals;
  for (std::uint32_t digits = tidy_digits; numerals == no_text; digits *= 2) {
    numerals = spelled_numerals(pool, shape, {digits});
  }
  return numerals;
}

}  // namespace dunnock::constraint
