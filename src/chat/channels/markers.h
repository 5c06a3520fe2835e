#pragma once

#include <array>
#include <string_view>

// In gpt-oss's Harmony format a reply is several messages, each with a header that names its channel:
//
//     <|channel|>analysis<|message|>THINKING<|end|><|start|>assistant<|channel|>final<|message|>ANSWER<|return|>
//     <|channel|>commentary to=functions.NAME <|constrain|>json<|message|>ARGUMENTS<|call|>
//
// A recipient may also stand before the channel. Commentary with none is text for the user, ahead of a call.
namespace dunnock::chat::channels {

inline constexpr std::string_view start = "<|start|>";
inline constexpr std::string_view channel = "<|channel|>";
inline constexpr std::string_view constrain = "<|constrain|>";
inline constexpr std::string_view message = "<|message|>";
inline constexpr std::string_view end = "<|end|>";
inline constexpr std::string_view end_of_answer = "<|return|>";
inline constexpr std::string_view end_of_call = "<|call|>";

inline constexpr std::array markers = {start, channel, constrain, message, end, end_of_answer, end_of_call};

inline constexpr std::string_view thinking_header = "<|channel|>analysis<|message|>";
inline constexpr std::string_view preamble_header = "<|channel|>commentary<|message|>";
inline constexpr std::string_view answer_header = "<|channel|>final<|message|>";

}  // namespace dunnock::chat::channels
