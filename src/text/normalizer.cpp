#include "text/normalizer.h"

#include <algorithm>

#include "base/fail.h"
#include "base/utf8.h"

namespace dunnock::text {
namespace {

/// More than any honest chain makes of its input: one character has at most 33 bytes in a normal form.
constexpr std::size_t max_growth = 64;

/// Copies a text with some parts replaced, and moves ranges along. A range that ends or begins inside a replaced part
/// takes in all of the replacement.
class Rewriter {
 public:
  Rewriter(std::string_view text, std::span<TextRange> ranges, std::size_t max_bytes, Effort& effort)
      : text_(text), ranges_(ranges), max_bytes_(max_bytes), effort_(effort) {}

  std::string_view text() const { return text_; }
  Effort& effort() const { return effort_; }

  /// Parts come from left to right.
  void replace(TextRange part, std::string_view replacement) {
    keep_until(part.begin);
    const std::size_t start = result_.size();
    result_ += replacement;
    for (; moved_ < 2 * ranges_.size() && edge() < part.end; ++moved_)
      edge() = moved_ % 2 == 0 ? start : result_.size();
    read_ = part.end;
    if (result_.size() > max_bytes_) {
      fail(ErrorKind::unsupported, "the tokenizer's normalizer makes the text over {} times longer", max_growth);
    }
  }

  std::string finish() {
    keep_until(text_.size());
    return std::move(result_);
  }

 private:
  std::size_t& edge() { return moved_ % 2 == 0 ? ranges_[moved_ / 2].begin : ranges_[moved_ / 2].end; }

  void keep_until(std::size_t end) {
    for (; moved_ < 2 * ranges_.size() && edge() <= end; ++moved_) edge() = result_.size() + (edge() - read_);
    result_ += text_.substr(read_, end - read_);
    read_ = end;
  }

  std::string_view text_;
  std::span<TextRange> ranges_;
  std::size_t max_bytes_;
  Effort& effort_;
  std::string result_;
  std::size_t read_ = 0;
  std::size_t moved_ = 0;
};

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

/// ASCII is in every normal form and never joins what comes before it, so only the runs between need work.
void apply(NormalForm form, Rewriter& rewriter) {
  const std::string_view text = rewriter.text();
  for (std::size_t end = 0; end < text.size();) {
    std::size_t begin = std::find_if_not(text.begin() + end, text.end(), is_ascii) - text.begin();
    end = std::find_if(text.begin() + begin, text.end(), is_ascii) - text.begin();
    begin -= std::min<std::size_t>(begin, 1);
    const std::string_view run = text.substr(begin, end - begin);
    const std::string normal = to_normal_form(run, form);
    if (normal == run) continue;
    const std::size_t same = std::mismatch(run.begin(), run.end(), normal.begin(), normal.end()).first - run.begin();
    rewriter.replace({begin + same, end}, std::string_view(normal).substr(same));
  }
}

void apply(const Prepend& step, Rewriter& rewriter) {
  if (!rewriter.text().empty()) rewriter.replace({0, 0}, step.prefix);
}

void apply(const Replace& step, Rewriter& rewriter) {
  step.pattern.find_all(rewriter.text(), rewriter.effort(),
                        [&](TextRange match) { rewriter.replace(match, step.content); });
}

void apply(const Strip& step, Rewriter& rewriter) {
  const std::string_view text = rewriter.text();
  const std::size_t left = step.left ? leading_space(text) : 0;
  rewriter.replace({0, left}, "");
  if (step.right) rewriter.replace({text.size() - trailing_space(text.substr(left)), text.size()}, "");
}

template <class Visit>
void for_each_character(std::string_view text, TextRange range, const Visit& visit) {
  for (std::size_t at = range.begin; at < range.end;) {
    const base::Utf8Char character = base::decode_utf8(text.substr(at));
    visit(character.code, TextRange{at, at + character.length});
    at += character.length;
  }
}

void apply(Lowercase /*step*/, Rewriter& rewriter) {
  for_each_character(rewriter.text(), {0, rewriter.text().size()}, [&](char32_t code, TextRange part) {
    if (code == U'İ') {
      rewriter.replace(part, "i\u0307");
    } else if (const char32_t lower = to_lowercase(code); lower != code) {
      rewriter.replace(part, base::encode_utf8(lower));
    }
  });
}

void apply(CleanText /*step*/, Rewriter& rewriter) {
  for_each_character(rewriter.text(), {0, rewriter.text().size()}, [&](char32_t code, TextRange part) {
    const bool is_layout = code == '\t' || code == '\n' || code == '\r';
    if (code == base::replacement_character || (is_control(code) && !is_layout)) {
      rewriter.replace(part, "");
    } else if (code != ' ' && is_space(code)) {
      rewriter.replace(part, " ");
    }
  });
}

void apply(SpaceChinese /*step*/, Rewriter& rewriter) {
  for_each_character(rewriter.text(), {0, rewriter.text().size()}, [&](char32_t code, TextRange part) {
    if (is_chinese(code)) rewriter.replace(part, " " + base::encode_utf8(code) + " ");
  });
}

/// As in `tokenizers`, a short grapheme cluster is replaced whole if it starts with a key, and any other by character.
void apply(const Charsmap& map, Rewriter& rewriter) {
  constexpr std::size_t max_cluster_bytes = 5;
  const std::string_view text = rewriter.text();
  const auto replace = [&](TextRange part) {
    const auto replacement = map.find(text.substr(part.begin, part.end - part.begin));
    if (replacement) rewriter.replace(part, *replacement);
    return replacement.has_value();
  };
  for (std::size_t at = 0; at < text.size();) {
    const TextRange cluster = {at, at + grapheme_length(text.substr(at))};
    if (cluster.end - at > max_cluster_bytes || !replace(cluster)) {
      for_each_character(text, cluster, [&](char32_t /*code*/, TextRange part) { replace(part); });
    }
    at = cluster.end;
  }
}

}  // namespace

std::vector<Normalizer> bert_normalizers(const BertOptions& options) {
  std::vector<Normalizer> steps;
  if (options.clean_text) steps.emplace_back(CleanText{});
  if (options.space_chinese) steps.emplace_back(SpaceChinese{});
  if (options.strip_accents) {
    steps.emplace_back(NormalForm::nfd);
    steps.emplace_back(Replace{Pattern::character(is_nonspacing_mark), ""});
  }
  if (options.lowercase) steps.emplace_back(Lowercase{});
  return steps;
}

std::string normalize(std::span<const Normalizer> steps, std::string_view text, bool prefix, Effort& effort,
                      std::span<TextRange> ranges) {
  std::string result(text);
  for (const Normalizer& step : steps) {
    if (!prefix && std::holds_alternative<Prepend>(step)) continue;
    Rewriter rewriter(result, ranges, max_growth * (text.size() + 16), effort);
    std::visit([&](const auto& chosen) { text::apply(chosen, rewriter); }, step);
    result = rewriter.finish();
    effort.spend(result.size());
  }
  return result;
}

}  // namespace dunnock::text
