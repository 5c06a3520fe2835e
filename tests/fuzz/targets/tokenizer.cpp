// An input is tokenizer.json, tokenizer_config.json and a text, with a NUL between them.

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "base/base64.h"
#include "base/utf8.h"
#include "formats/gguf_writer.h"
#include "fuzz/fuzz.h"
#include "text/definition.h"
#include "text/detokenize.h"
#include "text/load.h"

namespace dunnock::fuzz {
namespace {

constexpr std::string_view sample = "It's ab  abab\n\n<s> a<t>b 123, É e\u0301 ﬁ İ語▁ cat [M] </s>\t";

std::string_view take_part(std::string_view& rest) {
  const std::string_view part = rest.substr(0, rest.find('\0'));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

/// Whether no step adds to the text or changes it. Bytes that have no token are still left out.
bool only_cuts_text(const text::Definition& definition) {
  const auto cuts = [](const text::PreTokenizer& step) { return std::holds_alternative<text::Split>(step); };
  const auto& steps = definition.pre_tokenizers;
  return std::holds_alternative<text::Bpe>(definition.model) && definition.added.empty() &&
         definition.normalizers.empty() && definition.unknown() == text::no_token &&
         definition.vocabulary().spelling() == text::Spelling::byte_level &&
         std::all_of(steps.begin(), steps.end() - 1, cuts);
}

void check_spelling(const Tokenizer& tokenizer, std::string_view text) {
  std::size_t at = 0;
  for (const Token token : tokenizer.encode(text, {})) {
    for (const char byte : tokenizer.bytes(token)) {
      at = text.find(byte, at);
      require(at++ != std::string_view::npos, "the tokens spell what the text lacks");
    }
  }
}

void check_encoding(const Tokenizer& tokenizer, std::string_view text, Token unknown) {
  const TextRange all = {0, text.size()};
  const TextRange parts[] = {{1, text.size() / 2}, {text.size() - 9, text.size() - 3}};
  for (const EncodeOptions& options :
       {EncodeOptions{}, {.at_start = false, .plain = parts}, {.plain = {&all, 1}}, {.control_tokens = false}}) {
    const std::vector<Token> tokens = tokenizer.encode(text, options);
    const bool is_plain = !options.control_tokens || options.plain.size() == 1;
    for (const Token token : tokens) {
      require(token >= 0 && std::cmp_less(token, tokenizer.size()), "an id is outside the vocabulary");
      if (!is_plain || !tokenizer.is_control(token) || token == unknown) continue;
      // A single character has no other spelling.
      const std::string piece = tokenizer.piece(token);
      require(base::decode_utf8(piece).length == piece.size(), "plain text made a control token");
    }
    require(base::is_valid_utf8(text::detokenize(tokenizer, tokens)), "the decoded text is not UTF-8");
  }
}

void check_wrapping(const Tokenizer& tokenizer, std::string_view text) {
  const std::vector<Token> tokens = tokenizer.encode(text, {});
  const WrappedTokens pair = tokenizer.wrap(tokens, tokens);
  const std::size_t added = tokenizer.wrap({}, std::span<const Token>()).tokens.size();
  require(pair.tokens.size() == 2 * tokens.size() + added, "a pair does not hold each text once");
  require(pair.types.size() == pair.tokens.size(), "a token has no type");
  for (const Token token : pair.tokens) {
    require(token >= 0 && std::cmp_less(token, tokenizer.size()), "a special token is outside the vocabulary");
  }
}

/// A table that turns a tab into a space, in base64.
std::string tab_charsmap() {
  std::array<std::uint32_t, 1 + 256> words{};
  words[0] = 256 * sizeof(std::uint32_t);
  words[1 + '\t'] = '\t' | 0x100 | (1 << 10);
  words[1 + ('\t' ^ 1)] = std::uint32_t{1} << 31;
  return base::encode_base64(std::string(reinterpret_cast<const char*>(words.data()), sizeof words) + ' ' + '\0');
}

}  // namespace

std::vector<std::string> seeds() {
  const std::string bytes =
      R"("model":{"type":"BPE","ignore_merges":true,"vocab":{"a":0,"b":1,"Ġ":2,"ab":3,"Ġab":4,"Ã":5,"1":6,"abab":7},)"
      R"("merges":["#version","a b",["Ġ","ab"],"ab ab"]},"decoder":{"type":"ByteLevel"})";
  const std::string pieces =
      R"("model":{"unk_token":"<unk>","byte_fallback":true,"fuse_unk":true,"vocab":{"a":0,"b":1,"▁":2,"ab":3,"▁ab":4,)"
      R"("<0x0A>":5,"<unk>":6,"b▁":7,"</s>":8},"merges":["a b","▁ ab","b ▁"]},"decoder":{"type":"Sequence","decoders":)"
      R"([{"type":"Replace","pattern":{"String":"▁"},"content":" "},{"type":"Fuse"},{"type":"Strip","start":1}]})";
  const std::string added =
      R"(,"added_tokens":[{"id":9,"content":"<s>","special":true,"rstrip":true},{"id":10,"content":"\n"},)"
      R"({"id":11,"content":"[M]","lstrip":true,"normalized":true},{"id":12,"content":"cat","single_word":true}],)"
      R"("post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"s"}},{"Sequence":{}}],)"
      R"("special_tokens":{"s":{"ids":[9]}}})";
  const auto normalizers = [](const std::string& steps) {
    return R"(,"normalizer":{"type":"Sequence","normalizers":[)" + steps + "]}";
  };
  const auto splitting = [](const std::string& step) {
    return R"(,"pre_tokenizer":{"type":"Sequence","pretokenizers":[)" + step +
           R"(,{"type":"ByteLevel","add_prefix_space":false,"use_regex":false}]})";
  };
  const auto split = [&](const std::string& pattern, const std::string& behavior) {
    return splitting(R"({"type":"Split","invert":false,"pattern":{"Regex":")" + pattern + R"("},"behavior":")" +
                     behavior + "\"}");
  };
  const std::string settings =
      R"({"bos_token":{"content":"<s>"},"eos_token":"</s>","additional_special_tokens":["[M]"],)"
      R"("added_tokens_decoder":{"13":{"content":"<t>","special":true}}})";
  const std::string wordpiece =
      R"("model":{"type":"WordPiece","unk_token":"[UNK]","max_input_chars_per_word":9,"vocab":{"[UNK]":0,"[CLS]":1,)"
      R"("[SEP]":2,"a":3,"##b":4,"ab":5,"##ab":6,"語":7,"##▁a":8}},"pre_tokenizer":{"type":"BertPreTokenizer"},)"
      R"("normalizer":{"type":"BertNormalizer","strip_accents":null},"decoder":{"type":"WordPiece","prefix":"##"},)"
      R"("post_processor":{"type":"BertProcessing","cls":["[CLS]",1],"sep":["[SEP]",2]})";
  const std::string unigram =
      R"("model":{"type":"Unigram","unk_id":0,"byte_fallback":true,"vocab":[["<unk>",0],["</s>",0],["▁",-2.5],)"
      R"(["a",-3],["b",-3],["▁ab",-4.25],["ab",-6],["<0x0A>",0],["語",-9e0]]},"pre_tokenizer":{"type":"Sequence",)"
      R"("pretokenizers":[{"type":"WhitespaceSplit"},{"type":"Metaspace"}]})" +
      normalizers(R"({"type":"Precompiled","precompiled_charsmap":")" + tab_charsmap() + "\"}");
  std::vector<std::string> inputs;
  for (const std::string& parts :
       {bytes + R"(,"pre_tokenizer":{"type":"ByteLevel"})" + added + normalizers(R"({"type":"NFC"})"),
        bytes + split(R"((?i:'s)|[^\\r\\n\\p{L}]?\\p{L}+|\\p{N}{1,3}|\\s+(?!\\S))", "Isolated"),
        bytes + split(R"(\\p{Han}+|[\\u3040-\\u309F[.,]]|\\x{41}\\v)", "MergedWithNext"),
        bytes + split(R"(\\d*|(?<=a)b)", "MergedWithPrevious"), bytes + split(R"(^a|\\s$)", "Removed") + added,
        bytes +
            splitting(R"({"type":"Digits","individual_digits":true},{"type":"Punctuation","behavior":"Contiguous"})"),
        wordpiece, unigram + added,
        unigram + R"(,"post_processor":{"type":"RobertaProcessing","cls":["<s>",0],"sep":["</s>",1]})",
        pieces + added + R"(,"pre_tokenizer":{"type":"Metaspace","prepend_scheme":"first","split":true})",
        pieces + added +
            normalizers(
                R"({"type":"Prepend","prepend":"▁"},{"type":"Replace","pattern":{"String":" "},"content":"▁"})"),
        pieces + added +
            normalizers(R"({"type":"NFKD"},{"type":"Lowercase"},{"type":"Strip","strip_left":true},)"
                        R"({"type":"Replace","pattern":{"Regex":" {2,}"},"content":"_"})")}) {
    const bool has_added = parts.find("added_tokens") != std::string::npos;
    inputs.push_back("{" + parts + "}" + '\0' + (has_added ? settings : "") + '\0' + "b a <s>  한\u0323 ab");
  }
  return inputs;
}

void run(std::string_view input) {
  scratch_file("tokenizer.json", take_part(input));
  const std::string_view settings = take_part(input);
  scratch_file("tokenizer_config.json", settings.empty() ? "{}" : settings);
  const std::string text = base::repair_utf8(input).append(sample);

  const text::Definition definition = text::read_definition(scratch_folder()).value();
  const auto tokenizer = text::make_tokenizer(definition);
  check_encoding(*tokenizer, text, definition.unknown());
  check_wrapping(*tokenizer, text);
  if (only_cuts_text(definition)) check_spelling(*tokenizer, text);
  try {
    formats::GgufWriter writer;
    text::write_tokenizer(scratch_folder(), tokenizer->size() - 1 + text.size() % 3, writer);
  } catch (const Error& error) {
    require(error.kind() == ErrorKind::unsupported, "a tokenizer that was read is damaged when it is written");
  }
}

}  // namespace dunnock::fuzz
