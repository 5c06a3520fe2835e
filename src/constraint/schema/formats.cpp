#include "constraint/schema/formats.h"

#include <fmt/core.h>

#include <cstdint>
#include <map>
#include <string>

#include "constraint/regex/pattern.h"
#include "constraint/schema/keyword_table.h"

namespace dunnock::constraint {
namespace {

struct Format {
  std::string surely = {};
  std::string maybe = {};  ///< Empty if the first pattern is the whole format.
  std::uint32_t max_length = unbounded;
};

std::string date() {
  constexpr std::string_view year = R"((?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  constexpr std::string_view day = R"((?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30))"
                                   R"(|(?:0[13578]|1[02])-31))";
  constexpr std::string_view fourth = "(?:0[48]|[2468][048]|[13579][26])";
  return fmt::format(R"((?:{0}-{1}|(?:\d\d{2}|{2}00)-02-29))", year, day, fourth);
}

std::string duration() {
  constexpr std::string_view time = R"(T(?:\d+H(?:\d+M(?:\d+S)?)?|\d+M(?:\d+S)?|\d+S))";
  return fmt::format(R"(P(?:(?:\d+Y(?:\d+M(?:\d+D)?)?|\d+M(?:\d+D)?|\d+D)(?:{0})?|{0}|\d+W))", time);
}

std::string ipv4() { return fmt::format(R"({0}(?:\.{0}){{3}})", R"((?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"); }

std::string ipv6() {
  constexpr std::string_view group = R"([\da-fA-F]{1,4})";
  const std::string last_two = fmt::format("(?:{0}:{0}|{1})", group, ipv4());
  std::string pattern = fmt::format("(?:(?:{}:){{6}}{}", group, last_two);
  // The :: stands for at least one of the eight groups.
  for (int after = 0; after <= 7; ++after) {
    pattern += after < 7 ? fmt::format("|(?:(?:{0}:){{0,{1}}}{0})?::", group, 6 - after) : "|::";
    if (after == 1) pattern += group;
    if (after > 1) pattern += fmt::format("(?:{}:){{{}}}{}", group, after - 2, last_two);
  }
  return pattern + ")";
}

/// After RFC 3986. `extra` holds the further characters of an IRI.
std::string uri(std::string_view extra, bool may_be_relative) {
  const auto run = [&](std::string_view more) {
    return fmt::format(R"((?:[\w.~!$&'()*+,;=\-{}{}]|%[\da-fA-F]{{2}}))", extra, more);
  };
  const std::string segments = fmt::format("(?:/{}*)?", run(":@/"));
  const std::string authority = fmt::format(R"(//(?:{}*@)?(?:\[{}\]|{}*)(?::\d*)?)", run(":"), ipv6(), run(""));
  const std::string path = fmt::format("{}+{}", run(":@"), segments);
  const std::string scheme = R"([a-zA-Z][a-zA-Z\d+.\-]*:)";
  const std::string relative = may_be_relative ? fmt::format("|{}+{}", run("@"), segments) : "";
  return fmt::format(R"((?:(?:{0}){1}(?:{2}{3}|/(?:{4})?|)|{0}{4}{5})(?:\?{6}*)?(?:#{6}*)?)", scheme,
                     may_be_relative ? "?" : "", authority, segments, path, relative, run(":@/?"));
}

using Formats = std::map<std::string_view, Format>;

Formats make_formats() {
  const std::string time = R"((?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:[Zz]|[+-](?:[01]\d|2[0-3]):[0-5]\d))";
  const std::string any_time = R"(\d\d:\d\d:\d\d[^]*)";
  const std::string label = R"([a-zA-Z\d](?:[a-zA-Z\d-]{0,61}[a-zA-Z\d])?)";
  const std::string hostname = fmt::format(R"({0}(?:\.{0})*)", label);
  const std::string email = fmt::format(R"({0}(?:\.{0})*@{1})", R"([\w!#$%&'*+/=?^`{|}~-]+)", hostname);
  const std::string pointer = "(?:/(?:[^~]|~[01])*)?";
  const std::string_view wide = R"(\xA0-\uD7FF\uF900-\uFDCF\uFDF0-\uFFEF)";
  const std::string variable = R"(\w+(?:\.\w+)*(?::[1-9]\d{0,3}|\*)?)";
  const std::string term =
      R"((?:[^\\^$*+?()\[\]{}|]|\\[dDwWsS\\^$.*+?()\[\]{}|/]|\[\^?(?:a-z|A-Z|0-9|[\w.,:@ ]|\\[dws.-])+-?\]))";
  const std::string count = R"((?:[*+?]|\{\d{1,3},?\}|\{\d,[1-9]\d\})?)";
  const std::string anything = "[^]*";
  return {
      {"date", {date(), R"(\d{4}-\d\d-\d\d)"}},
      {"time", {time, any_time}},
      {"date-time", {date() + "[Tt]" + time, R"(\d{4}-\d\d-\d\d[Tt ])" + any_time}},
      {"duration", {duration(), "-?P[^]+"}},
      {"email", {email, "[^]*@[^]*"}},
      {"idn-email", {email, "[^]*@[^]*"}},
      {"hostname", {hostname, hostname + R"(\.?)", 253}},
      {"idn-hostname", {hostname, anything, 253}},
      {"ipv4", {ipv4()}},
      {"ipv6", {ipv6()}},
      {"uuid", {R"([\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12})"}},
      {"uri", {uri("", false)}},
      {"uri-reference", {uri("", true)}},
      {"iri", {uri(wide, false), "[^]+:[^]*"}},
      {"iri-reference", {uri(wide, true), anything}},
      {"uri-template",
       {fmt::format(R"((?:[!#$&(-;=?-\[\]_a-z~]|%[\da-fA-F]{{2}}|\{{[+#./;?&]?{0}(?:,{0})*\}})*)", variable),
        anything}},
      {"json-pointer", {pointer}},
      {"relative-json-pointer", {fmt::format(R"((?:0|[1-9]\d*)(?:#|{}))", pointer)}},
      {"regex", {fmt::format(R"((?:[$^|]|(?:{0}|\((?:{0}{1}|\|)*\)){1})*)", term, count), anything}},
  };
}

const Formats& standard_formats() {
  static const Formats formats = make_formats();
  return formats;
}

/// Patterns by folded name.
std::map<std::string, std::string> make_customary_formats() {
  std::map<std::string, std::string> patterns = {
      {"byte", R"((?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/]{2}==|[A-Za-z\d+/]{3}=)?)"},
      {"base64url", R"((?:[\w-]{4})*(?:[\w-]{2}==|[\w-]{3}=)?)"},
      {"color", R"(#[\da-fA-F]{6})"},
      {"decimal", R"(-?(?:0|[1-9]\d{0,19})(?:\.\d{1,20})?)"},
      {"int32", R"(0|-?[1-9]\d{0,8})"},
      {"int64", R"(0|-?[1-9]\d{0,17})"},
      {"uint32", R"(0|[1-9]\d{0,8})"},
      {"uint64", R"(0|[1-9]\d{0,18})"},
      {"ip", ipv4() + "|" + ipv6()},
      {"year", R"(\d{4})"},
      {"yearmonth", R"(\d{4}-(?:0[1-9]|1[0-2]))"}};
  for (const auto& [name, format] : standard_formats()) patterns[folded(name)] = format.surely;
  for (const char version : std::string_view("1345678")) {
    patterns[fmt::format("uuid{}", version)] =
        fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-[89abAB]{0}{{3}}-{0}{{12}}", R"([\da-fA-F])", version);
  }
  constexpr const char* synonyms[][2] = {
      {"base64", "byte"},     {"double", "decimal"},   {"float", "decimal"},       {"guid", "uuid"},
      {"ipaddress", "ipv4"},  {"ipvanyaddress", "ip"}, {"iso8601", "datetime"},    {"multihosturi", "uri"},
      {"nameemail", "email"}, {"url", "uri"},          {"uriref", "urireference"}, {"timedelta", "duration"}};
  for (const auto& [name, same] : synonyms) patterns[name] = patterns.at(same);
  // These tell how to show or use a string, and any string will do.
  for (const char* name : {"", "string", "text", "textarea", "multiline", "markdown", "html", "password", "binary",
                           "path", "filepath", "directorypath", "7bit", "8bit", "utf8"}) {
    patterns[name] = "[^]*";
  }
  return patterns;
}

}  // namespace

std::optional<StringShape> customary_format_shape(RegexPool& pool, std::string_view name) {
  static const auto patterns = make_customary_formats();
  const auto entry = patterns.find(folded(name));
  if (entry == patterns.end()) return {};
  return StringShape{{whole_match(pool, entry->second), any_text}};
}

NumberShape::Storage storage_of(std::string_view format) {
  const bool is_signed = !format.starts_with('u');
  for (const int bits : {8, 16, 32, 64}) {
    if (format.substr(is_signed ? 0 : 1) != fmt::format("int{}", bits)) continue;
    return {static_cast<std::uint8_t>(is_signed ? bits - 1 : bits), is_signed};
  }
  return {};
}

std::optional<StringShape> format_shape(RegexPool& pool, std::string_view name) {
  const Formats& formats = standard_formats();
  const auto entry = formats.find(name);
  if (entry == formats.end()) return {};
  const Format& format = entry->second;
  const Regex surely = whole_match(pool, format.surely);
  return StringShape{{surely, format.maybe.empty() ? surely : whole_match(pool, format.maybe)}, 0, format.max_length};
}

}  // namespace dunnock::constraint
