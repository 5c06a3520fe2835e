// /page/markdown: GitHub's Markdown as a tree in JSON, from which the page builds its elements. A node is a string of
// text, or `[KIND, {DETAILS}, CHILDREN...]`. HTML in the text stays text.

#include <fmt/core.h>
#include <md4c.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <exception>
#include <functional>
#include <new>
#include <numeric>
#include <utility>
#include <vector>

#include "base/json_writer.h"
#include "fields.h"
#include "routes.h"

namespace dunnock::server {
namespace {

constexpr std::size_t most_markdown_bytes = 256 << 10;
constexpr std::size_t most_markdown_depth = 48;
// Tables are padded and links may refer to one long address, so a tree can grow with the square of its text.
constexpr std::size_t most_tree_bytes = 4 << 20;

std::string_view attribute_text(const MD_ATTRIBUTE& attribute) { return {attribute.text, attribute.size}; }

std::string_view kind_of(MD_BLOCKTYPE type) {
  constexpr std::array kinds = {"doc",  "blockquote", "ul",    "ol",    "li",    "hr", "h",  "pre",
                                "html", "p",          "table", "thead", "tbody", "tr", "th", "td"};
  return kinds.at(type);
}

/// The later types need flags that are not set.
std::string_view kind_of(MD_SPANTYPE type) {
  constexpr std::array kinds = {"em", "strong", "a", "img", "code", "del"};
  return kinds.at(type);
}

/// The last `columns` of the indentation at the end of `before`, as they were written. A tab that is cut gives spaces.
std::string indentation(std::string_view before, std::size_t columns) {
  const std::string_view line = before.substr(before.find_last_of("\r\n") + 1);
  const auto after = [](std::size_t column, char byte) { return byte == '\t' ? column / 4 * 4 + 4 : column + 1; };
  const std::size_t width = std::accumulate(line.begin(), line.end(), std::size_t{0}, after);
  std::size_t column = 0;
  std::size_t skipped = 0;
  while (column + columns < width) column = after(column, line[skipped++]);
  return std::string(column + columns - width, ' ').append(line.substr(skipped));
}

class TreeWriter {
 public:
  explicit TreeWriter(std::string_view source) : source_(source) {}

  void open(MD_BLOCKTYPE type, const void* detail) {
    begin(kind_of(type));
    if (type == MD_BLOCK_OL) out_.field("start", static_cast<const MD_BLOCK_OL_DETAIL*>(detail)->start);
    if (type == MD_BLOCK_H) out_.field("level", static_cast<const MD_BLOCK_H_DETAIL*>(detail)->level);
    if (type == MD_BLOCK_LI) write_task(*static_cast<const MD_BLOCK_LI_DETAIL*>(detail));
    if (type == MD_BLOCK_CODE) {
      out_.field("language", attribute_text(static_cast<const MD_BLOCK_CODE_DETAIL*>(detail)->lang));
    }
    if (type == MD_BLOCK_TH || type == MD_BLOCK_TD) {
      constexpr std::array sides = {"", "left", "center", "right"};
      out_.field("align", sides.at(static_cast<const MD_BLOCK_TD_DETAIL*>(detail)->align));
    }
    out_.end_object();
  }

  void open(MD_SPANTYPE type, const void* detail) {
    begin(kind_of(type));
    if (type == MD_SPAN_A) out_.field("url", attribute_text(static_cast<const MD_SPAN_A_DETAIL*>(detail)->href));
    if (type == MD_SPAN_IMG) out_.field("url", attribute_text(static_cast<const MD_SPAN_IMG_DETAIL*>(detail)->src));
    out_.end_object();
  }

  /// Where spans overlap, md4c may end one that it never began, or leave one open.
  void close(std::string_view kind) {
    if (std::ranges::count(open_, kind) == 0) return;
    for (bool found = false; !found; open_.pop_back()) {
      found = open_.back() == kind;
      out_.end_array();
    }
  }

  void write(MD_TEXTTYPE type, std::string_view text) {
    // md4c indents a line of code with spaces of its own, but a Makefile needs its tabs.
    const bool is_quoted =
        std::less_equal()(source_.data(), text.data()) && std::less()(text.data(), source_.data() + source_.size());
    if (!is_quoted && text.starts_with(' ') && open_.back() == "pre") {
      indent_ += text.size();
      return;
    }
    if (const std::size_t columns = std::exchange(indent_, 0); columns > 0) {
      const std::size_t offset = is_quoted ? static_cast<std::size_t>(text.data() - source_.data()) : 0;
      out_.value(indentation(source_.substr(0, offset), columns));
    }

    if (type == MD_TEXT_BR || type == MD_TEXT_SOFTBR) {
      out_.raw(R"(["br",{}])");
    } else if (type == MD_TEXT_ENTITY) {
      out_.begin_array().value("entity").raw("{}").value(text).end_array();
    } else {
      out_.value(type == MD_TEXT_NULLCHAR ? "\xEF\xBF\xBD" : text);
    }
  }

  /// Runs one of md4c's callbacks. An exception must not pass through C, so it waits for `finish`.
  template <class Step>
  static int guarded(void* self, const Step& step) noexcept {
    TreeWriter& writer = *static_cast<TreeWriter*>(self);
    try {
      step(writer);
      if (writer.out_.text().size() > most_tree_bytes) {
        refuse("text", fmt::format("makes a tree of more than {} bytes", most_tree_bytes));
      }
    } catch (...) {
      writer.error_ = std::current_exception();
    }
    return writer.error_ ? -1 : 0;
  }

  const std::string& finish(int status) const {
    if (error_) std::rethrow_exception(error_);
    if (status != 0) throw std::bad_alloc();
    return out_.text();
  }

 private:
  void begin(std::string_view kind) {
    open_.push_back(kind);
    if (open_.size() > most_markdown_depth) refuse("text", fmt::format("has more than {} levels", most_markdown_depth));
    out_.begin_array().value(kind).begin_object();
  }

  void write_task(const MD_BLOCK_LI_DETAIL& item) {
    if (item.is_task != 0) out_.field("done", item.task_mark != ' ');
  }

  std::string_view source_;
  std::size_t indent_ = 0;  ///< Columns before the next text of a block of code.
  base::JsonWriter out_;
  std::vector<std::string_view> open_;
  std::exception_ptr error_;
};

template <class Type>
int enter_node(Type type, void* detail, void* self) {
  return TreeWriter::guarded(self, [&](TreeWriter& writer) { writer.open(type, detail); });
}

template <class Type>
int leave_node(Type type, void* /*detail*/, void* self) {
  return TreeWriter::guarded(self, [&](TreeWriter& writer) { writer.close(kind_of(type)); });
}

int add_node_text(MD_TEXTTYPE type, const MD_CHAR* text, MD_SIZE size, void* self) {
  return TreeWriter::guarded(self, [&](TreeWriter& writer) { writer.write(type, {text, size}); });
}

std::string markdown_tree(std::string_view text) {
  if (text.size() > most_markdown_bytes) refuse("text", fmt::format("has more than {} bytes", most_markdown_bytes));
  MD_PARSER parser = {};
  parser.flags =
      MD_FLAG_NOHTML | MD_FLAG_TABLES | MD_FLAG_STRIKETHROUGH | MD_FLAG_TASKLISTS | MD_FLAG_PERMISSIVEURLAUTOLINKS;
  parser.enter_block = enter_node<MD_BLOCKTYPE>;
  parser.leave_block = leave_node<MD_BLOCKTYPE>;
  parser.enter_span = enter_node<MD_SPANTYPE>;
  parser.leave_span = leave_node<MD_SPANTYPE>;
  parser.text = add_node_text;
  TreeWriter writer(text);
  return writer.finish(md_parse(text.data(), static_cast<MD_SIZE>(text.size()), &parser, &writer));
}

}  // namespace

void answer_markdown(Service& /*service*/, Exchange& exchange) {
  Fields fields(exchange.request);
  const base::Json text = fields.require("text");
  fields.finish();
  exchange.send_json(reading("text", [&] { return markdown_tree(text.as_string()); }));
}

}  // namespace dunnock::server
