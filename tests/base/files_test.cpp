#include "support/files.h"

#include "base/any_file.h"
#include "base/checksum.h"
#include "base/os/atomic_file.h"
#include "base/os/input_file.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "support/errors.h"

namespace dunnock::base {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

TEST(Utf8, EveryCharacterReadsBack) {
  EXPECT_EQ(encode_utf8(U'a') + encode_utf8(U'é') + encode_utf8(U'語') + encode_utf8(U'😀'), "aé語😀");
  for (char32_t code = 0; code <= 0x110000; ++code) {
    const bool exists = code < 0xD800 || (code > 0xDFFF && code < 0x110000);
    const std::string text = encode_utf8(code);
    const Utf8Char read = decode_utf8(text);
    if (read.code != (exists ? code : replacement_character) || read.length != text.size()) FAIL() << unsigned{code};
  }
}

TEST(Utf8, BadBytesAreReplacedAsPythonReplacesThem) {
  EXPECT_EQ(repair_utf8("\xC0\xAF"), "��");
  EXPECT_EQ(repair_utf8("\xE0\x80\x80"), "���");
  EXPECT_EQ(repair_utf8("\xED\xA0\x80"), "���");
  EXPECT_EQ(repair_utf8("\xF4\x90\x80\x80"), "����");
  EXPECT_EQ(repair_utf8("x\xF0\x9F\x98y\xF0\x9F"), "x�y�");
  EXPECT_EQ(decode_utf8("\xF0\x9F").status, Utf8Status::unfinished);
  EXPECT_EQ(decode_utf8("\xF0\x8F").status, Utf8Status::invalid);
  EXPECT_EQ(valid_utf8_prefix("é\xE8\xAA"), 2U);
}

TEST(Utf8, PrintableTextIsOneShortLine) {
  EXPECT_EQ(printable("a\n\x1B[0m\xFF"), "a\\n\\x1b[0m�");
  EXPECT_EQ(printable("ééé", 3), "éé...");
}

TEST(TextFile, ReadsTextAsPeopleSaveIt) {
  const test::TempDir folder;
  for (const std::string& saved :
       {"é\n😀\r"s, "é\r\n😀\r"s, "\xEF\xBB\xBFé\r\n😀\r"s, "\xFF\xFE\xE9\0\r\0\n\0\x3D\xD8\0\xDE\r\0"s,
        "\xFE\xFF\0\xE9\0\n\xD8\x3D\xDE\0\0\r"s}) {
    EXPECT_EQ(read_text_file(folder.write("a prompt.txt", saved)), "é\n😀\r");
  }
  EXPECT_EQ(read_text_file(folder.write("empty", "")), "");
}

TEST(TextFile, NamesWhatIsWrong) {
  const test::TempDir folder;
  EXPECT_ERROR(read_text_file(folder / "absent.txt"), not_found, "absent.txt: no such file");
  EXPECT_ERROR(read_text_file(folder.path()), io, "directory");
  EXPECT_ERROR(read_text_file(folder.write("long", "12345"), 4), bad_file, "limit of 4 bytes");
  EXPECT_ERROR(decode_text("one\ncaf\xE9", "menu"), bad_file, "menu is not UTF-8 text (line 2 has the byte 0xE9)");
  EXPECT_ERROR(decode_text("a\0b\0"s, "wide"), bad_file, "0x00");
  EXPECT_ERROR(decode_text("\xFF\xFEx", "odd"), bad_file, "middle of a UTF-16 character");
  EXPECT_ERROR(decode_text("\xFF\xFE\n\0\x3D\xD8x\0"s, "half"), bad_file, "line 2 has half a character");
  EXPECT_ERROR(decode_text("\xFE\xFF\0a\xD8\x3D"s, "cut"), bad_file, "line 1 has half a character");
  EXPECT_ERROR(decode_text("\xFE\xFF\xDE\0\0a"s, "second half"), bad_file, "line 1 has half a character");
}

TEST(TextFile, NamesWhatADownloadLeftInPlaceOfAModel) {
  EXPECT_ERROR(reject_placeholder("\xEF\xBB\xBF\r\n<!DOCTYPE HTML>", "m"), bad_file, "m is an HTML page");
  EXPECT_ERROR(reject_placeholder("<!-- proxy -->\n<html>", "m"), bad_file, "m is an HTML page");
  EXPECT_ERROR(reject_placeholder("Found. Redirecting to https://", "m"), bad_file, "curl -L");
  EXPECT_ERROR(reject_placeholder(R"({"error":"Repository not found"})", "m"), bad_file, "a server's error");
  EXPECT_NO_THROW(reject_placeholder(R"({"errors": "replace"})", "m"));
}

TEST(InputFile, ReadsPartsOfARegularFile) {
  const test::TempDir folder;
  const InputFile file(folder.write("data", "abcdef"));
  EXPECT_EQ(file.text(1, 3), "bcd");
  EXPECT_EQ(file.text(4, 100), "ef");
  EXPECT_EQ(InputFile(folder.write("empty", "")).size(), 0U);
  EXPECT_ERROR(InputFile(folder.path()), bad_file, "not a regular file");
}

TEST(AtomicFile, ReplacesAFileOnlyOnCommit) {
  const test::TempDir folder;
  const fs::path path = folder.write("saved", "old");
  const std::string large(100'000, 'x');
  AtomicFile(path, any_file).write(large);
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(entries(folder), 1);

  AtomicFile file(path, any_file);
  file.write("a");
  file.write(large);
  file.write("z");
  EXPECT_EQ(read_file(path), "old");
  file.commit();
  EXPECT_EQ(read_file(path), 'a' + large + 'z');
  EXPECT_EQ(entries(folder), 1);
  EXPECT_ERROR(AtomicFile(folder / "absent/saved", any_file), not_found, "absent/saved");
  EXPECT_ERROR(AtomicFile(folder.path(), any_file), io, "not a regular file");
}

TEST(AtomicFile, ReplacesOnlyAnEmptyFileOrOneOfItsKind) {
  const test::TempDir folder;
  const std::string session = "DUNNOCKS\1\0\0\0\0\0\0\0"s;
  const std::string gguf = "GGUF\3\0\0\0"s;
  for (const auto& [kind, own] : {std::pair{session_file, session}, {gguf_file, gguf}}) {
    for (const std::string& old : {""s, session, gguf, "\n"s, "GGUF"s, "GGUF is a format"s, "DUNNOCKS ARE BIRDS"s}) {
      const fs::path path = folder.write("old", old);
      if (old.empty() || old == own) {
        write_file_atomically(path, kind, "new");
        EXPECT_EQ(read_file(path), "new");
      } else {
        EXPECT_ERROR(check_writable(path, kind), io, "old exists and is not " + std::string(kind.name));
        EXPECT_EQ(read_file(path), old);
      }
    }
  }
  check_writable(folder / "new", gguf_file);
  EXPECT_EQ(entries(folder), 1);
}

TEST(AtomicFile, KeepsAFileOfAnotherKindThatCameDuringTheWork) {
  const test::TempDir folder;
  AtomicFile file(folder / "saved", session_file);
  folder.write("saved", "notes");
  EXPECT_ERROR(file.commit(), io, "left as it is");
  EXPECT_EQ(read_file(folder / "saved"), "notes");
}

TEST(AtomicFile, RefusesAnUnusableNameAtOnce) {
  const test::TempDir folder;
  EXPECT_ERROR(AtomicFile("", any_file), invalid_argument, "empty");
  EXPECT_ERROR(AtomicFile(folder / std::string(300, 'x'), any_file), io, "too long");
}

TEST(Checksum, IsXxh64InAnyPieces) {
  struct Case {
    std::size_t size;
    std::uint64_t plain;
    std::uint64_t seeded;
  };
  const Case cases[] = {
      {0, 0xEF46DB3751D8E999, 0x4BD2F5DA96D170FA},    {15, 0x514C6F58D37CE6F1, 0x0F65B059351BC504},
      {32, 0x5A0756FBE9ECD3D1, 0x3F507F6A64B32F03},   {55, 0x14D336135EF6949D, 0xFD2D80DECF28109F},
      {56, 0xF82C99F5332BA97D, 0x6D9922404906BCAA},   {64, 0x90083DA9CDB9D795, 0x947AD370AE088A5F},
      {1000, 0x6BE03ACBF959C413, 0x60FB4437D26120A9},
  };
  for (const Case& each : cases) {
    std::string bytes;
    for (std::size_t i = 0; i < each.size; ++i) bytes += static_cast<char>(i * 7 + 1);
    EXPECT_EQ(hash64(bytes, 99), each.seeded);
    for (const std::size_t piece : {1, 7, 100, 1000}) {
      Hash64 hash;
      for (std::size_t at = 0; at < bytes.size(); at += piece) {
        hash.update(bytes.substr(at, piece));
      }
      EXPECT_EQ(hash.digest(), each.plain);
    }
  }
}

}  // namespace
}  // namespace dunnock::base
