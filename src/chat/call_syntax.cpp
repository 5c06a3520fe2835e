#include "chat/call_syntax.h"

namespace dunnock::chat {

CallSyntax syntax_of(ToolFormat format) {
  switch (format) {
    case ToolFormat::hermes:
      return {.open = "<tool_call>", .close = "</tool_call>", .padding = "\n"};
    case ToolFormat::llama3:
      return {.arguments_key = "parameters"};
    case ToolFormat::mistral:
      return {.open = "[TOOL_CALLS]", .list = true};
    case ToolFormat::granite:
      return {.open = "<|tool_call|>", .list = true};
    case ToolFormat::qwen_xml:
      return {.open = "<tool_call>", .close = "</tool_call>", .notation = Notation::xml};
    case ToolFormat::lfm2:
      return {.open = "<|tool_call_start|>", .close = "<|tool_call_end|>", .list = true, .notation = Notation::python};
    case ToolFormat::gemma4:
      return {.open = "<|tool_call>", .close = "<tool_call|>", .notation = Notation::gemma, .inner = {gemma_quote}};
    case ToolFormat::mistral_args:
      return {.open = "[TOOL_CALLS]", .notation = Notation::named_json, .inner = {call_id_marker, arguments_marker}};
    default:
      return {};
  }
}

ToolFormat find_tool_format(std::string_view source) {
  const auto has = [&](std::string_view text) { return source.find(text) != std::string_view::npos; };
  if (has("<tool_call>") && has("<function=") && has("<parameter=")) return ToolFormat::qwen_xml;
  if (has("[TOOL_CALLS]") && has(arguments_marker)) return ToolFormat::mistral_args;
  // Most of LFM2's templates only declare the tools.
  if (has("List of tools: ") && has("<|im_start|>")) return ToolFormat::lfm2;
  // These have a known marker, but something else after it.
  if (has("<function=") || has("<arg_key>")) return ToolFormat::none;
  for (const ToolFormat format :
       {ToolFormat::hermes, ToolFormat::mistral, ToolFormat::granite, ToolFormat::lfm2, ToolFormat::gemma4}) {
    if (has(syntax_of(format).open)) return format;
  }
  return has("<|start_header_id|>") && has("ipython") ? ToolFormat::llama3 : ToolFormat::none;
}

}  // namespace dunnock::chat
