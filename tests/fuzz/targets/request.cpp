// An input that starts with a slash is a path and, after a line break, a body. Any other is all that a client sends.
// Every row of the table of routes needs a seed. $ID stands for the random part of the id of a stored response.

#include <algorithm>
#include <charconv>
#include <utility>

#include "backends/cpu/cpu.h"
#include "base/json.h"
#include "dunnock/testing.h"
#include "fuzz/fuzz.h"
#include "routes.h"
#include "server/loopback.h"
#include "support/random_model.h"

namespace dunnock::fuzz {
namespace {

using base::Json;

constexpr const char* chat_template = R"(
{%- if tools %}{{ tools | tojson }} Write <tool_call>{"name": "NAME", "arguments": {}}</tool_call>{% endif %}
{%- for m in messages %}{{ m.role }}:{{ m.content }}
{%- for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}</s>{% endfor %}
{%- if enable_thinking is false %}<think></think>{% endif %}{{ opening }})";

/// It mostly thinks, calls a tool and ends, and now and then says any token.
ModelParts scripted_parts() {
  const std::vector<std::string> reply = {
      "<think>", "é語", "</think>", "<tool_call>", R"({"name": "f", )", R"("arguments": {"a": 1}})", "</tool_call>"};
  std::vector<std::string> pieces = reply;
  pieces.insert(pieces.end(), {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>"});
  ModelParts parts = testing::scripted_parts(pieces, {.add_begin = true});
  const auto size = static_cast<Token>(parts.tokenizer->size() - pieces.size() + reply.size());
  const auto script = [size](std::span<const Token> history, std::span<float> logits) {
    constexpr Token end = testing::PieceTokenizer::end_token;
    const Token next = std::max(history.back(), end) + 1;
    logits[next < size ? next : end] = 8;
  };
  const testing::ScriptedExecutor::Options shape = {.vocabulary_size = parts.tokenizer->size() + 2,
                                                    .trained_context = 400};
  parts.executor = std::make_shared<testing::ScriptedExecutor>(script, shape);
  return parts;
}

Model tiny_embedder() {
  const models::Description description = test::random_encoder({.width = 32, .hidden = 32, .heads = 2, .kv_heads = 1});
  return Model({.executor = cpu::make_executor(description, {.threads = 1}),
                .tokenizer = scripted_parts().tokenizer,
                .embedding = EmbeddingSettings{.max_tokens = 24}});
}

Model scripted_reranker() {
  ModelParts parts = scripted_parts();
  parts.reranking =
      RerankSettings{.prompt = "{instruction}: {query} / {document}", .answers = {'y', 'n'}, .max_tokens = 40};
  return Model(parts);
}

/// Takes the text up to `end` off the front, and `end` too.
std::string_view take_until(std::string_view& text, std::string_view end) {
  const std::size_t size = text.find(end);
  require(size != std::string_view::npos, "a part of an answer has no end");
  const std::string_view part = text.substr(0, size);
  text.remove_prefix(size + end.size());
  return part;
}

std::string_view take_counted(std::string_view& text, std::string_view digits, int base) {
  std::size_t size = 0;
  const bool is_number = std::from_chars(digits.data(), digits.data() + digits.size(), size, base).ec == std::errc();
  require(is_number && size <= text.size(), "a length is wrong");
  const std::string_view part = text.substr(0, size);
  text.remove_prefix(size);
  return part;
}

/// An error is a string at Ollama, and an object with a message in the other protocols.
void check_json(std::string_view text, bool must_be_error) {
  const Json answer = Json::parse(text);
  if (!must_be_error && (answer.is_array() || !answer.get("error"))) return;
  const Json error = answer.at("error");
  const std::string_view message = (error.is_string() ? error : error.at("message")).as_string();
  require(!message.empty() && message.find('\n') == std::string_view::npos, "an error is not one line of text");
  if (error.is_string()) return;
  require(error.at("type").as_string() != "server_error" && error.at("type").as_string() != "api_error", message);
  require(!error.contains("param") || error.contains("code"), "an error lacks a field");
}

std::string take_chunks(std::string_view& output) {
  for (std::string body;;) {
    const std::string_view chunk = take_counted(output, take_until(output, "\r\n"), 16);
    require(take_until(output, "\r\n").empty(), "a chunk is longer than it says");
    if (chunk.empty()) return body;
    body += chunk;
  }
}

void check_events(std::string_view events) {
  const bool must_end_in_done = events.starts_with(R"(data: {"id":)");
  while (!events.empty() || must_end_in_done) {
    std::string_view event = take_until(events, "\n\n");
    if (event.starts_with("event: ")) take_until(event, "\n");
    require(event.starts_with("data: ") && event.find('\n') == std::string_view::npos, "an event is not one line");
    if (event == "data: [DONE]") break;
    check_json(event.substr(6), false);
  }
  require(events.empty(), "events go on after the last");
}

void check_lines(std::string_view lines) {
  while (!lines.empty()) check_json(take_until(lines, "\n"), false);
}

/// Takes one answer off the front, and returns whether it was a success.
bool check_answer(std::string_view& output, bool may_lack_body) {
  const std::string_view head = take_until(output, "\r\n\r\n");
  const auto has = [&](std::string_view text) { return head.find(text) != std::string_view::npos; };
  const bool success = head.starts_with("HTTP/1.1 200 ");
  if (head == "HTTP/1.1 100 Continue") return true;
  const bool has_events = has("\nContent-Type: text/event-stream");
  if (has_events || has("\nContent-Type: application/x-ndjson")) {
    const bool chunked = has("\nTransfer-Encoding: chunked");
    const std::string body = chunked ? take_chunks(output) : std::string(std::exchange(output, {}));
    has_events ? check_events(body) : check_lines(body);
  } else if (!may_lack_body || !(output.empty() || output.starts_with("HTTP/1.1 "))) {
    std::string_view length = head;
    take_until(length, "\nContent-Length: ");
    const std::string_view body = take_counted(output, length, 10);
    if (!success || has("\nContent-Type: application/json")) check_json(body, !success);
  }
  require(!head.starts_with("HTTP/1.1 429"), "an earlier request still holds its place");
  require(success || head.starts_with("HTTP/1.1 4"), head);
  return success;
}

void check_log_line(const std::string& line) {
  require(std::ranges::none_of(line, [](unsigned char byte) { return byte < 0x20; }),
          "the log has a control character");
}

/// The server of a model that embeds or reranks, if the path needs one.
const test::LoopbackServer* specialist_for(std::string_view path) {
  const server::Options options = {.http = {.body_bytes = 4000, .timeout_seconds = 3600}, .log = check_log_line};
  static const test::LoopbackServer embedder(tiny_embedder(), options);
  static const test::LoopbackServer reranker(scripted_reranker(), options);
  if (path.find("/embed") != std::string_view::npos) return &embedder;
  return path.ends_with("/rerank") ? &reranker : nullptr;
}

/// Sends the input to the real server, and returns all that comes back. The client leaves if the work goes on for long.
std::string talk_to_server(std::string_view input) {
  static const ModelParts parts = scripted_parts();
  static const test::LoopbackServer server(Model(parts), {.allowed_origins = {"https://app.test"},
                                                          .template_source = chat_template,
                                                          .scheduler = {.parallel = 2, .cache_entries = 4},
                                                          .queue = 0,
                                                          .http = {.body_bytes = 4000, .timeout_seconds = 3600},
                                                          .log = check_log_line});
  if (!input.starts_with('/')) {
    const test::Client client(server, input);
    client.stop_sending();
    return client.read_all();
  }
  const std::string path(input.substr(0, input.find('\n')));
  const std::string body(input.substr(std::min(path.size() + 1, input.size())));
  const auto& executor = dynamic_cast<const testing::ScriptedExecutor&>(*parts.executor);
  const std::size_t last_step = executor.forward_calls() + 250;
  const test::LoopbackServer* specialist = specialist_for(path);
  const test::Client client(specialist != nullptr ? *specialist : server, test::http_request(path, body, "1.1"));
  return client.read_all([&] {
    if (executor.forward_calls() > last_step) client.stop_sending();
  });
}

/// Whether the seed has a request for that row.
bool reaches(std::string_view seed, const server::Route& route) {
  if (!seed.starts_with('/'))
    return seed.find(std::string(route.method) + ' ' + std::string(route.path)) != std::string_view::npos;
  const std::size_t line_end = seed.find('\n');
  const server::HttpRequest request = {.method = line_end == std::string_view::npos ? "GET" : "POST",
                                       .path = std::string(seed.substr(0, seed.find_first_of("?\n")))};
  return request.method == route.method && server::find_route(request) == &route;
}

/// Stores a response for each input that names one, since its id cannot be guessed.
std::string with_stored_id(std::string_view input) {
  std::string text(input);
  if (text.find("$ID") == std::string::npos) return text;
  const std::string received =
      talk_to_server("/v1/responses\n" + std::string(R"({"input":"Hi","seed":1,"max_output_tokens":3})"));
  std::string_view answer = received;
  take_until(answer, R"("id":"resp_)");
  const std::string_view id = take_until(answer, "\"");
  for (std::size_t place = text.find("$ID"); place != std::string::npos; place = text.find("$ID", place)) {
    text.replace(place, 3, id);
  }
  return text;
}

std::vector<std::string> responses_seeds() {
  const std::string start = "/v1/responses\n" + std::string(R"({"seed":1,"max_output_tokens":20,)");
  const std::string function = R"({"type":"function","name":"f","parameters":{"type":"object"},"strict":true})";
  return {
      start + R"("input":"Hi","instructions":"a","stream":true,"tools":[)" + function + R"(],"top_logprobs":1})",
      start + R"("input":"Hi","tools":[{"type":"custom","name":"f","format":{"type":"grammar","syntax":"regex",)"
              R"("definition":"a+"}}],"tool_choice":{"type":"custom","name":"f"},"store":false,"stream":true})",
      start + R"("input":"Hi","tools":[{"type":"namespace","name":"n","description":"d","tools":[)" + function +
          R"(]},{"type":"web_search","external_web_access":false}],"tool_choice":{"type":"allowed_tools","mode":"auto",)"
          R"("tools":[{"type":"function","namespace":"n","name":"f"}]},"parallel_tool_calls":false})",
      start + R"("input":[{"type":"reasoning","summary":[{"type":"summary_text","text":"a"}]},)"
              R"({"type":"function_call","call_id":"1","name":"f","arguments":"{}"},)"
              R"({"type":"custom_tool_call","call_id":"2","name":"g","input":"a"},)"
              R"({"type":"function_call_output","call_id":"1","output":[{"type":"input_text","text":"b"}]}],)"
              R"("reasoning":{"effort":"low","context":"current_turn"},"truncation":"auto","metadata":{"a":"b"}})",
      start + R"("previous_response_id":"resp_$ID","input":[{"id":"rs_$ID_0"},{"role":"user","content":"a"}],)"
              R"("text":{"format":{"type":"json_schema","name":"s","schema":{"enum":[1]}},"verbosity":"low"},)"
              R"("include":["message.output_text.logprobs"]})",
      "/v1/responses/input_tokens\n" + std::string(R"({"input":"Hi","user":"u"})"),
      "/v1/responses/resp_$ID",
      "DELETE /v1/responses/resp_$ID HTTP/1.1\r\nHost: localhost\r\n\r\n",
  };
}

std::vector<std::string> anthropic_seeds() {
  const std::string start = "/v1/messages\n" + std::string(R"({"seed":1,"max_tokens":20,)");
  const std::string hello = R"("messages":[{"role":"user","content":"Hi"}],)";
  const std::string tools = R"("tools":[{"name":"f","input_schema":{"type":"object"},"input_examples":[{"a":1}]}],)";
  return {
      start + hello + tools + R"("stream":true,"thinking":{"type":"enabled","budget_tokens":9,"display":"omitted"}})",
      start + hello + tools + R"("tool_choice":{"type":"tool","name":"f","disable_parallel_tool_use":true}})",
      start + hello + R"("system":[{"type":"text","text":"a"}],"stop_sequences":["語"],"metadata":{"user_id":"u"}})",
      start + hello + R"("output_config":{"effort":"low","format":{"type":"json_schema","schema":{"enum":[1]}}},)" +
          R"("thread":{"type":"create"}})",
      "/v1/messages/count_tokens\n{" + tools +
          R"("messages":[{"role":"assistant","content":[{"type":"thinking","thinking":"","signature":"dunnock:a"},)"
          R"({"type":"tool_use","id":"1","name":"f","input":{}}]},{"role":"user","content":[{"type":"tool_result",)"
          R"("tool_use_id":"1","content":"a","is_error":true},{"type":"text","text":"b"}]}],"context_management":)"
          R"({"edits":[{"type":"clear_thinking_20251015","keep":{"type":"thinking_turns","value":1}}]}})",
  };
}

std::vector<std::string> ollama_seeds() {
  const std::string options = R"({"options":{"seed":1,"num_predict":20,"repeat_last_n":0,"stop":["x"],"mirostat":0},)";
  const std::string chat = "/api/chat\n" + options;
  const std::string generate = "/api/generate\n" + options;
  return {
      chat + R"("messages":[{"role":"user","content":"Hi"}],"tools":[{"function":{"name":"f"}}],"think":"low"})",
      chat + R"("messages":[],"keep_alive":0})",
      generate + R"("prompt":"a","system":"b","context":[91,93],"format":"json","stream":false,"images":[]})",
      generate + R"("prompt":"a","raw":true,"template":"{{ .Prompt }}","logprobs":true,"top_logprobs":1})",
      generate + R"("prompt":"a","suffix":"b"})",
      "/api/show\n" + std::string(R"({"name":"a","verbose":true})"),
      "/api/tags",
      "/api/ps",
      "/api/version",
      "/api/pull\n{}",
      "/api/push\n{}",
      "/api/create\n{}",
      "/api/copy\n{}",
      "DELETE /api/delete HTTP/1.1\r\nHost: localhost\r\n\r\n",
  };
}

std::vector<std::string> own_and_openai_seeds() {
  const std::string completion = "/v1/completions\n";
  const std::string chat = "/v1/chat/completions\n";
  const std::string hello = R"({"seed":1,"max_tokens":40,"messages":[{"role":"user","content":"Hi"}],)";
  const std::string schema =
      R"({"type":"object","properties":{"a":{"enum":[1,"b"]}},"required":["a"],"additionalProperties":false})";
  const std::string tools = R"("tools":[{"type":"function","function":{"name":"f","parameters":)" + schema + "}}],";
  const std::string post = "POST /tokenize HTTP/1.1\r\nHost: localhost:80\r\n";
  return {
      completion + R"({"prompt":"Once","seed":1,"n":2,"best_of":2,"stop":["語","</s>"],"stop_token_ids":[7]})",
      completion + R"({"prompt":[[1,2,3],[4]],"seed":1,"echo":true,"logprobs":2,"max_tokens":1,"temperature":0})",
      completion + R"({"prompt":["a","é"],"seed":-1,"stream":true,"stream_options":{"include_usage":true}})",
      completion + R"({"prompt":null,"seed":1,"top_k":5,"top_p":0.5,"min_p":0.1,"ignore_eos":true,"suffix":""})",
      completion + R"({"prompt":[9],"seed":1,"logit_bias":{"65":9},"repetition_penalty":1.5,"presence_penalty":1,)"
                   R"("frequency_penalty":-2})",
      completion + R"({"prompt":"a","seed":1,"regex":"[a-c]{2}語"})",
      completion + R"({"prompt":"a","seed":1,"grammar":"root ::= \"a\" [0-9]"})",
      completion + R"({"prompt":"a","seed":1,"choices":["yes","no"]})",
      chat + hello + R"("logprobs":true,"top_logprobs":2,"max_completion_tokens":9,"thinking_budget":1})",
      chat + hello + tools + R"("stream":true,"parallel_tool_calls":false,"n":2})",
      chat + hello + tools + R"("tool_choice":{"type":"function","function":{"name":"f"}},"reasoning_effort":"none"})",
      chat + hello + tools +
          R"("tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"auto","tools":[)"
          R"({"type":"function","function":{"name":"f"}}]}}})",
      chat + hello + R"("response_format":{"type":"json_schema","json_schema":{"name":"s","schema":)" + schema + "}}}",
      chat + hello + R"("chat_template_kwargs":{"enable_thinking":true,"opening":"<think>"},"modalities":["text"]})",
      chat + "{" + tools +
          R"("seed":1,"max_tokens":9,"tool_choice":"none","messages":[{"role":"developer","content":[{"type":"text","text":"a"}]},)"
          R"({"role":"assistant","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{}"}}]},)"
          R"({"role":"tool","tool_call_id":"1","content":"</s>"}]})",
      chat + hello +
          R"("reasoning_effort":"low","verbosity":"low","keep_alive":"1m30s","cache_prompt":false,"stop":""})",
      completion +
          R"({"prompt":"<thi","seed":1,"token_healing":true,"echo":true,"logprobs":1,"n_predict":3,"top_k":-1})",
      completion + R"({"prompt":"a","seed":1,"structured_outputs":{"choice":["b"]},"repeat_penalty":1.1})",
      "/infill\n" +
          std::string(R"({"input_prefix":"a\n<thi","input_suffix":"b","seed":1,"n_predict":9,"stream":true})"),
      "/infill\n" +
          std::string(R"({"input_prefix":"","input_suffix":"","prompt":"a","seed":1,"n_predict":9,"n_indent":2,)"
                      R"("input_extra":[{"filename":"f","text":"t"}],"samplers":["top_k"],"stop":["語"],)"
                      R"("t_max_predict_ms":500,"response_fields":["content","timings/prompt_n"]})"),
      chat + R"({"seed":1,"max_tokens":40,"stream":true,"functions":[{"name":"f"}],"function_call":{"name":"f"},)"
             R"("messages":[{"role":"assistant","function_call":{"name":"f","arguments":"{"}},)"
             R"({"role":"function","name":"f","content":"\ud83d"}]})",
      chat + R"({"seed":1,"max_tokens":9,"continue_final_message":true,"add_generation_prompt":false,)"
             R"("messages":[{"role":"user","content":"Hi"},{"role":"assistant","content":"A <thi"}]})",
      "/v1/score\n" + std::string(R"({"prompt":"ab","targets":["cd","",[1,2,3]],"temperature":0.5,"cache_salt":"s"})"),
      "/tokenize\n" + std::string(R"({"content":"é<s>","add_special_tokens":true})"),
      "/detokenize\n" + std::string(R"({"tokens":[97,200,257]})"),
      "/tokenizer_info?model=a+%62",
      "/v1/models",
      "/v1/models/%73cripted",
      "/metrics",
      "/health",
      "/",
      "/page/main.js",
      "/page/page.css?x",
      "/page/markdown\n" +
          std::string(R"({"text":"# a\n3. *b* **c** ~~d~~ `e` &amp; [f](g) ![h][i] http://j.k\n- [x] l\n\n)"
                      R"(> m\n\n```n\no\n```\n|p|q|\n|-:|-|\n|r|\n\n[i]: s\n---\n<t>\u0000"})"),
      chat + R"({"seed":1,"max_tokens":9,"logprobs":true,"top_logprobs":2,"reply_start":[97,232,170],)"
             R"("tools":[{"name":"f"}],"messages":[{"role":"user","content":"Hi"}]})",
      "/v1/completions\n" +
          std::string(R"({"prompt":"a","seed":1,"logprobs":1,"chat_logprobs":true,"reply_start":[98]})"),
      post + "Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\nf\r\n{\"prompt\":\"ab\"}\r\n0\r\n\r\n" +
          "HEAD /health HTTP/1.1\r\nHost: [::1]\r\nConnection: close\r\n\r\n",
      "OPTIONS /v1/score HTTP/1.0\r\nHost: 127.0.0.1\r\nOrigin: https://app.test\r\n"
      "Access-Control-Request-Headers: authorization\r\n\r\n",
  };
}

std::vector<std::string> search_and_decision_seeds() {
  const auto post = [](const char* path, const char* body) { return std::string(path) + "\n" + body; };
  return {
      post("/v1/decide", R"({"question":"a","messages":[{"role":"system","content":"b"}],"choices":["c","de"]})"),
      post("/v1/embeddings", R"({"input":["a","é"],"dimensions":8,"encoding_format":"base64","prompt_name":"query"})"),
      post("/api/embed", R"({"input":"a text that is longer than the model takes","truncate":true,"keep_alive":"1m"})"),
      post("/api/embeddings", R"({"prompt":"a"})"),
      post("/v1/rerank", R"({"query":"a","documents":["b",{"text":"c"}],"top_n":1,"return_documents":true})"),
      post("/v2/rerank", R"({"query":"a","documents":["b"],"instruction":"c","truncate":true})"),
  };
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> all;
  for (const auto& some :
       {own_and_openai_seeds(), responses_seeds(), anthropic_seeds(), ollama_seeds(), search_and_decision_seeds()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  for (const server::Route& route : server::all_routes()) {
    require(std::ranges::any_of(all, [&](const std::string& seed) { return reaches(seed, route); }),
            "no seed asks for " + std::string(route.path));
  }
  return all;
}

void run(std::string_view input) {
  const std::string received = talk_to_server(with_stored_id(input));
  std::string_view output = received;
  require(input.empty() || !output.empty(), "there is no answer");
  bool all_succeeded = true;
  try {
    while (!output.empty()) all_succeeded &= check_answer(output, input.find("HEAD") != std::string::npos);
  } catch (const Error& error) {
    require(false, error.what());
  }
  // Such a route refuses whatever it is sent.
  if (received.find("is not supported: the models are those") != std::string::npos) return;
  if (!all_succeeded) throw Error(ErrorKind::invalid_argument, "a request was refused");
}

}  // namespace dunnock::fuzz
