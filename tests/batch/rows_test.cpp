#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "batch/csv.h"
#include "batch/prompt_pattern.h"
#include "batch/row_reader.h"
#include "support/errors.h"

namespace dunnock::batch {
namespace {

using Texts = std::vector<std::string>;
using namespace std::string_literals;

/// The field "text" of each row, or its line and problem. The bytes come one at a time.
Texts texts_of(std::string_view bytes, std::size_t max_bytes = 100) {
  const auto source = [&](std::span<char> buffer) {
    const std::size_t count = bytes.copy(buffer.data(), 1);
    bytes.remove_prefix(count);
    return count;
  };
  RowReader rows(LineReader(source, "rows", max_bytes), std::nullopt, {"text"});
  Texts texts;
  while (const std::optional<Row> row = rows.next()) {
    texts.push_back(row->problem.empty() ? find_field(row->fields, "text").value_or(base::Json()).dump()
                                         : std::to_string(row->line) + ": " + row->problem.substr(0, 16));
  }
  return texts;
}

TEST(Rows, ReadsCsvAsSpreadsheetsSaveIt) {
  const Texts expected = {R"("a, \"b\"\né")", R"("c;d")"};
  for (const char* file : {
           "id,text\n1,\"a, \"\"b\"\"\né\"\n2,c;d",
           "\xEF\xBB\xBFid,text\r\n1,\"a, \"\"b\"\"\r\né\"\r\n,\r\n\r\n2,c;d,,\r\n",
           "id,text\r1,\"a, \"\"b\"\"\ré\"\r2,c;d\r",
           "sep=;\nid;Text\n1;\"a, \"\"b\"\"\né\"\n2;\"c;d\"\n",
           "Tickets of May\t\n\n\"the\nid\"\t text \n1\t\"a, \"\"b\"\"\né\"\n2\tc;d\n",
           "\"id\", \"text\"\n1, \"a, \"\"b\"\"\né\"\n2, c;d\n",
           "text\n\"a, \"\"b\"\"\né\"\nc;d\n",
       }) {
    EXPECT_EQ(texts_of(file), expected) << file;
  }
  EXPECT_EQ(texts_of("text\n a, 5\" disk \n"), Texts{R"(" a, 5\" disk ")"});
}

TEST(Rows, SkipsWhatPeopleWriteAroundRows) {
  for (const char* file : {"```json\n{\"text\": \"a\"}\n# A note\n// Another\n{\"text\": \"b\"}\n```\n",
                           "[\n  {\"text\": \"a\"},\n  {\"text\": \"b\"}\n]", "```csv\nid,text\n1,a\n2,b\n```\n"}) {
    EXPECT_EQ(texts_of(file), (Texts{"\"a\"", "\"b\""})) << file;
  }
}

TEST(Rows, HalfAnEmojiIsAReplacementCharacter) {
  EXPECT_EQ(texts_of(R"({"text": "cut \ud83d"})"), Texts{"\"cut \uFFFD\""});
}

TEST(Rows, ReadsUtf16) {
  EXPECT_EQ(texts_of("\xFF\xFEt\0e\0x\0t\0\r\0\n\0\x3D\xD8\x26\xDC\n\0\x3D\xD8\n\0\xE9\0"s),
            (Texts{"\"🐦\"", "3: it is not UTF-8 ", "\"é\""}));
  EXPECT_EQ(texts_of("\xFE\xFF\0t\0e\0x\0t\0\n\0\xE9"s), Texts{"\"é\""});
}

TEST(Rows, ABadRowSpoilsOnlyItself) {
  EXPECT_EQ(texts_of("id,text\n1,\"open\n2,b\n3,\"c\"\n4,d,e\n5,caf\xE9\n6,\"open\n7,g"),
            (Texts{"2: a cell starts wi", "\"b\"", "\"c\"", "5: the row has 3 ce", "6: it is not UTF-8 ",
                   "7: a cell starts wi", "\"g\""}));
  EXPECT_EQ(texts_of("{\"text\": \"a\"}\n\n[1]\n{\"text\": NaN}\n{\"text\": \"\xE9\"}\n{\"text\": \"b\"}"),
            (Texts{"\"a\"", "3: expected a whole", "null", "5: it is not UTF-8 ", "\"b\""}));
}

TEST(Rows, ARowPastTheLimitIsSkippedWhole) {
  const std::string line(60, 'x');
  EXPECT_EQ(texts_of("id,text\n1," + line + line + "\n2,\"" + line + "\n" + line + "\n3,no row\"\n4,d"),
            (Texts{"2: the row is longe", "3: the row, which e", "\"d\""}));
  EXPECT_EQ(texts_of("{\"text\": \"a\"}\n{\"text\": \"" + line + line + "\"}\n{\"text\": \"b\"}"),
            (Texts{"\"a\"", "2: the row is longe", "\"b\""}));
}

TEST(Rows, RefusesAFileWithoutTheColumn) {
  EXPECT_ERROR(texts_of("id,kind\n1,text\n"), bad_file, "no column 'text': its header has 'id', 'kind'");
  EXPECT_ERROR(texts_of("text,text\n1,2\n"), bad_file, "more than one column 'text'");
  EXPECT_ERROR(texts_of("PK\x03\x04"), bad_file, "save it as CSV");
  EXPECT_ERROR(texts_of("\n \n"), bad_file, "is empty");
}

TEST(Rows, NoCellBecomesAFormula) {
  for (const std::string text : {"=1+1", "+A1", "-1+1", "@SUM(A1)", "＝1"}) EXPECT_EQ(csv_cell(text), "'" + text);
  for (const std::string text : {" =1", "\t1", "\n=1"}) EXPECT_EQ(csv_cell(text), "\"'" + text + "\"");
  for (const std::string text : {"-1.5", "+44", "a=b", ""}) EXPECT_EQ(csv_cell(text), text);
  EXPECT_EQ(csv_cell("a\",=1"), "\"a\"\",=1\"");
}

TEST(Rows, FillsFieldsInOnceAndAsText) {
  const base::Json row = base::Json::parse(R"({"a": "{b}", "b": 2, "c": " "})");
  const ChatPrompt prompt = PromptPattern(R"({a} {{a}} {"x": {"y": {b}}})").fill(row);
  EXPECT_EQ(prompt.text, R"({b} {a} {"x": {"y": 2}})");
  EXPECT_EQ(prompt.plain, (std::vector<TextRange>{{0, 3}, {20, 21}}));
  EXPECT_ERROR(PromptPattern("{d}").fill(row), bad_file, "no field 'd': it has 'a', 'b', 'c'");
  EXPECT_ERROR(PromptPattern("{c}").fill(row), bad_file, "'c' is empty");
  EXPECT_ERROR(PromptPattern("Sort {{a}}"), invalid_argument, "single braces");
}

}  // namespace
}  // namespace dunnock::batch
