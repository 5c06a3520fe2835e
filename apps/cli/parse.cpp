#include "parse.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "commands.h"
#include "completion.h"
#include "option_flags.h"
#include "serve.h"
#include "setters.h"
#include "suggestions.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

constexpr std::uint64_t most_sequences = 1024;

Flag model_argument(std::string& source, Arity arity = Arity::required) {
  return {"MODEL", "", text(source), "A .gguf file, a model folder, owner/name, or owner/name:Q4_K_M", arity};
}

Flag json_flag(bool& json) { return {"--json", "", turn_on(json), "Print the result as JSON"}; }

Flag prompt_file_flag(TextFlags& flags) {
  return {"--prompt-file", "FILE", text(flags.file), "Read the text from a file; - is standard input"};
}

Flag no_stdin_flag(TextFlags& flags) {
  return {"--no-stdin", "", turn_on(flags.no_stdin), "Do not read a pipe or file on standard input"};
}

void require(bool condition, const char* complaint) {
  if (!condition) throw UsageError(complaint);
}

// Each command has a `describe`, and a `check` if some of its flags depend on others.

template <class Command>
void check(const Command& /*command*/) {}

Syntax describe(RunCommand& run) {
  const FlagGroup own{
      "Options",
      {
          model_argument(run.model.source),
          {"PROMPT", "", text(run.prompt.text),
           "A message to answer, or text to continue. Without it, a terminal gets a chat"},
          prompt_file_flag(run.prompt),
          no_stdin_flag(run.prompt),
          {"--raw", "", turn_on(run.raw), "Continue the text as it is, with no chat template"},
          option_flag(run.generation.options, "n"),
          json_flag(run.json),
          option_flag(run.generation.options, "top_logprobs"),
          {"--save-session", "FILE", text(run.save_session), "Save the tokens and their cache afterwards"},
          {"--load-session", "FILE", text(run.load_session), "Go on from a saved session. Implies --raw"},
      }};
  return {"run",
          "Stream an answer to a prompt",
          {own, media_flags(run.media), generating_flags(run.generation), sampling_flags(run.generation),
           constraining_flags(run.generation), template_flags(run.generation), loading_flags(run.model.load)},
          {"HuggingFaceTB/SmolLM2-135M-Instruct 'Why is the sky blue?' --quantize q8_0",
           "model.gguf --raw 'Once upon a time' --max-tokens 64 -n 3 --seed 1 --json",
           "model.gguf 'Rate this from 1 to 5.' --regex '[1-5]' < review.txt"}};
}

void check(const RunCommand& run) {
  require(!(run.prompt.text && run.prompt.file), "give PROMPT or --prompt-file, not both");
  require(!((run.raw || run.load_session) && run.generation.needs_template()),
          "--system, --template, --tools and --thinking need a chat template, which --raw and --load-session skip");
  require(run.json || !run.generation.options.has("top_logprobs"), "--top-logprobs needs --json");
  run.generation.options.check();
}

Syntax describe(ChatCommand& chat) {
  const FlagGroup own{
      "Options",
      {
          model_argument(chat.model.source),
          {"--load", "FILE", text(chat.own.load), "Go on with a chat that /save wrote"},
          {"--drop-old-turns", "", turn_on(chat.own.drop_old_turns), "Forget the oldest turns when the context fills"},
      }};
  return {
      "chat",
      "Talk with a model",
      {own, generating_flags(chat.generation), sampling_flags(chat.generation), constraining_flags(chat.generation),
       template_flags(chat.generation), loading_flags(chat.model.load)},
      {"HuggingFaceTB/SmolLM2-135M-Instruct --quantize q8_0", "model.gguf --system 'Answer briefly.' --thinking off"}};
}

void check(const ChatCommand& chat) { chat.generation.options.check(); }

Syntax describe(ServeCommand& serve) {
  server::Options& options = serve.server;
  const FlagGroup own{
      "Options",
      {
          {"MODEL", "", texts(serve.models),
           "A .gguf file, a model folder, owner/name, or owner/name:Q4_K_M. Requests choose among several",
           Arity::one_or_more},
          {"--host", "ADDRESS", text(options.host), "Default: 127.0.0.1, which only this machine can reach"},
          {"--port", "N", count(options.port, 0, 65535), "Default: 8080. 0 is any free port"},
          {"--api-key", "KEY", texts(options.api_keys), "Clients must send one. Repeatable. Default: $DUNNOCK_API_KEY"},
          {"--allow-host", "NAME", texts(options.allowed_hosts), "A name by which clients reach it. Repeatable"},
          {"--allow-origin", "URL", texts(options.allowed_origins), "A site whose pages may call it. Repeatable"},
          {"--name", "NAME", texts(serve.names), "What to call the model. Give one for each"},
          {"--template", "FILE", text(serve.generation.template_file),
           "A Jinja chat template, in place of the model's"},
          {"--draft", "MODEL", text(serve.generation.draft), "Guess ahead with a smaller model"},
          {"--quiet", "", turn_on(serve.quiet), "Log no line for each request"},
      }};
  const FlagGroup limits{
      "Limits",
      {
          {"--parallel", "N", count(options.scheduler.parallel, 1, most_sequences), "Prompts in a step. Default: 16"},
          {"--queue", "N", count(options.queue), "Requests beyond those. Default: 64"},
          {"--kv-memory", "MB", count(serve.kv_megabytes, 1),
           "For requests and cache. Default: up to a quarter of memory"},
          {"--model-memory", "MB", count(serve.model_megabytes, 1),
           "For the weights of loaded models. Default: half of memory"},
          {"--cache-entries", "N", count(options.scheduler.cache_entries), "Prefixes to keep. Default: 256"},
          {"--connections", "N", count(options.http.connections, 1), "Default: 256"},
          {"--max-body", "BYTES", count(serve.body_bytes, 1), "Default: 8000000, or 32000000 for pictures and sound"},
          {"--timeout", "SECONDS", count(options.http.timeout_seconds, 1), "For slow and idle clients. Default: 30"},
          {"--drain", "SECONDS", count(options.http.drain_seconds), "To finish requests after SIGTERM. Default: 30"},
      }};
  return {"serve",
          "Serve OpenAI's, Anthropic's and Ollama's APIs, and a page to chat in",
          {own, limits, sampling_flags(serve.generation), loading_flags(serve.load)},
          {"HuggingFaceTB/SmolLM2-135M-Instruct --quantize q8_0", "model.gguf --host 0.0.0.0 --api-key secret",
           "model.gguf sentence-transformers/all-MiniLM-L6-v2 --temperature 0.2"}};
}

void check(const ServeCommand& serve) {
  require(serve.models.size() == 1 || serve.load.lora.empty(), "--lora needs a single MODEL");
  require(serve.names.empty() || serve.names.size() == serve.models.size() ||
              serve.names.size() == serve.models.size() + serve.load.lora.size(),
          "give one --name for each MODEL, or none. Any others are one for each --lora");
  require(serve.models.size() == 1 || !(serve.generation.template_file || serve.generation.draft),
          "--template and --draft need a single MODEL");
  require(serve.models.size() == 1 || serve.load.mmproj.empty(), "--mmproj needs a single MODEL");
  for (const std::string& key : serve.server.api_keys)
    require(!key.empty(), "--api-key expects text that is not empty");
}

Syntax describe(ScoreCommand& score) {
  const FlagGroup own{
      "Options",
      {
          model_argument(score.model.source),
          {"TARGET", "", texts(score.targets), "A continuation, with its leading space", Arity::one_or_more},
          {"--prompt", "TEXT", text(score.prompt.text), "The text before the targets. Default: what is piped in"},
          prompt_file_flag(score.prompt),
          no_stdin_flag(score.prompt),
          {"--messages", "FILE", text(score.messages), "A chat in OpenAI's shape, whose reply the targets start"},
          {"--temperature", "X", positive_number(score.temperature), "Divides the logits. Default: 1"},
          json_flag(score.json),
      }};
  return {"score",
          "Rank continuations of a prompt by their probability",
          {own, media_flags(score.media), template_flags(score.chat), loading_flags(score.model.load)},
          {"openai-community/gpt2 --prompt 'The capital of France is' ' Paris' ' Lyon'"}};
}

void check(const ScoreCommand& score) {
  require(!(score.prompt.text && score.prompt.file), "give --prompt or --prompt-file, not both");
  require(!(score.messages && score.prompt.given()), "give a prompt or --messages, not both");
  require(score.messages || !score.chat.needs_template(), "the flags of the chat template need --messages");
  score.chat.options.check();
}

Syntax describe(DecideCommand& decide) {
  const FlagGroup own{
      "Options",
      {
          model_argument(decide.model.source),
          {"QUESTION", "", text(decide.question.text), "A message to answer. Piped text goes before it"},
          {"--choice", "TEXT", texts(decide.choices), "A whole reply. Give two or more"},
          prompt_file_flag(decide.question),
          no_stdin_flag(decide.question),
          {"--messages", "FILE", text(decide.messages), "A chat in OpenAI's shape, before the question or for it"},
          json_flag(decide.json),
      }};
  return {"decide",
          "Tell how probable each choice is as the reply",
          {own, media_flags(decide.media), template_flags(decide.chat), loading_flags(decide.model.load)},
          {"HuggingFaceTB/SmolLM2-135M-Instruct 'What is the capital of France?' --choice Lyon --choice Paris",
           "model.gguf 'Is this review good or bad?' --choice good --choice bad --json < review.txt"}};
}

void check(const DecideCommand& decide) {
  require(!(decide.question.text && decide.question.file), "give QUESTION or --prompt-file, not both");
  require(decide.choices.size() >= 2, "give --choice two or more times");
  decide.chat.options.check();
}

FlagGroup embedding_flags(EmbedOptions& options) {
  return {"Embedding",
          {
              {"--dimensions", "N", count(options.dimensions, 1), "Keep the first N values of each embedding"},
              {"--prompt-name", "NAME", text(options.prompt_name), "The model's prompt to use: query, document, ..."},
              one_of("--normalize", options.normalize, {{"on", true}, {"off", false}},
                     "Scale to length 1. Default: the model's way"),
              {"--truncate", "", turn_on(options.truncate), "Cut a text that is too long, and do not refuse it"},
          }};
}

Syntax describe(EmbedCommand& embed) {
  const FlagGroup own{
      "Options",
      {
          model_argument(embed.model.source),
          {"TEXT", "", texts(embed.texts), "A text to embed. Default: what is piped in", Arity::any},
          {"--input", "FILE", text(embed.input), "Read a text from each line; - is standard input"},
          {"--prompt", "TEXT", text(embed.options.prompt), "Your own prompt, which goes before each text"},
          json_flag(embed.json),
      }};
  return {"embed",
          "Turn texts into vectors",
          {own, embedding_flags(embed.options), loading_flags(embed.model.load)},
          {"sentence-transformers/all-MiniLM-L6-v2 'A small brown bird' 'A freight train' --json"}};
}

void check(const EmbedCommand& embed) {
  require(embed.texts.empty() || !embed.input, "give TEXT or --input, not both");
  require(!embed.options.prompt || embed.options.prompt_name.empty(), "give --prompt or --prompt-name, not both");
}

Syntax describe(RerankCommand& rerank) {
  const FlagGroup own{
      "Options",
      {
          model_argument(rerank.model.source),
          {"DOCUMENT", "", texts(rerank.documents), "A text that may answer the query", Arity::any},
          {"--query", "TEXT", text(rerank.query), "What is searched for"},
          {"--input", "FILE", text(rerank.input), "Read a document from each line; - is standard input"},
          {"--instruction", "TEXT", text(rerank.options.instruction), "What is relevant, for a model that takes one"},
          {"--truncate", "", turn_on(rerank.options.truncate), "Cut a text that is too long, and do not refuse it"},
          json_flag(rerank.json),
      }};
  return {"rerank",
          "Rank documents by how well they answer a query",
          {own, loading_flags(rerank.model.load)},
          {"cross-encoder/ms-marco-MiniLM-L6-v2 --query 'Where do dunnocks nest?' 'Trains are late.' 'In hedges.'"}};
}

void check(const RerankCommand& rerank) {
  require(!rerank.query.empty(), "--query is required");
  require(rerank.documents.empty() == rerank.input.has_value(), "give either DOCUMENT or --input");
}

Syntax describe(BatchCommand& batch) {
  const FlagGroup own{
      "Options",
      {
          model_argument(batch.model.source),
          {"--input", "FILE", text(batch.input), "JSON Lines, CSV or OpenAI's batch lines; - is standard input"},
          {"--output", "FILE", text(batch.output), "JSON Lines, or CSV by its name. An unfinished one is resumed"},
          {"--prompt", "TEXT", text(batch.prompt.text), "{name} is a row's field. Default: messages, prompt or text"},
          prompt_file_flag(batch.prompt),
          {"--raw", "", turn_on(batch.raw), "Continue each text as it is, with no chat template"},
          option_flag(batch.generation.options, "n"),
          {"--parallel", "N", count(batch.parallel, 1, most_sequences), "Rows at once. Default: 32"},
          json_flag(batch.json),
      }};
  FlagGroup constraining = constraining_flags(batch.generation);
  std::ranges::find(constraining.flags, "--choice", &Flag::names)->help = "Decide between these. Repeatable";
  return {
      "batch",
      "Answer, decide or embed each row of a file",
      {own, generating_flags(batch.generation), sampling_flags(batch.generation), constraining,
       template_flags(batch.generation), embedding_flags(batch.embedding), loading_flags(batch.model.load)},
      {"model.gguf --input reviews.csv --output moods.csv --prompt 'Good or bad? {text}' --choice good --choice bad",
       "model.gguf --input reviews.csv --output short.jsonl --prompt 'Shorten this: {text}' --max-tokens 40"}};
}

void check(const BatchCommand& batch) {
  require(!batch.input.empty() && !batch.output.empty(), "--input and --output are required");
  require(!(batch.prompt.text && batch.prompt.file), "give --prompt or --prompt-file, not both");
  require(!(batch.json && batch.output == "-"), "--json prints a summary, so the output cannot be -");
  require(!(batch.raw && batch.generation.needs_template()),
          "the flags of the chat template cannot go with --raw, which skips it");
  batch.generation.options.check();
}

Syntax describe(PerplexityCommand& perplexity) {
  const FlagGroup own{
      "Options",
      {
          model_argument(perplexity.model.source),
          {"FILE", "", text(perplexity.file), "The text; - is standard input", Arity::required},
          {"--max-tokens", "N", count(perplexity.max_tokens, 2), "Use only the first N tokens"},
          {"--against", "MODEL", text(perplexity.against), "Also measure how far it is from this model, as stored"},
          json_flag(perplexity.json),
      }};
  return {"perplexity",
          "Measure perplexity on a text, in windows of --context tokens",
          {own, loading_flags(perplexity.model.load)},
          {"model.gguf wiki.test.raw --context 512 --max-tokens 20000",
           "model.gguf wiki.test.raw --quantize q4_k_m --against model.gguf --context 512"}};
}

Syntax describe(TokenizeCommand& tokenize) {
  const FlagGroup own{"Options",
                      {
                          model_argument(tokenize.model),
                          {"TEXT", "", text(tokenize.text.text), "No token is added to it"},
                          prompt_file_flag(tokenize.text),
                          {"--plain", "", turn_on(tokenize.plain), "Take a control token's spelling as text"},
                          json_flag(tokenize.json),
                      }};
  return {"tokenize", "Print the token ids and pieces of a text", {own}, {"openai-community/gpt2 'Hello, world'"}};
}

void check(const TokenizeCommand& tokenize) {
  require(!(tokenize.text.text && tokenize.text.file), "give TEXT or --prompt-file, not both");
}

Syntax describe(BenchCommand& bench) {
  BenchmarkOptions& options = bench.options;
  const BenchmarkOptions usual;
  const FlagGroup own{
      "Options",
      {
          model_argument(bench.model.source, Arity::optional),
          {"--prefill", "N", count(options.prefill),
           fmt::format("Tokens to prefill, or 0. Default: {}", usual.prefill)},
          {"--decode", "N", count(options.decode), fmt::format("Tokens to decode, or 0. Default: {}", usual.decode)},
          {"--depth", "N", count(options.depth), "Tokens that are in the context beforehand"},
          {"--batch", "N", count(options.batch, 1, most_sequences), "Sequences that decode together"},
          {"--repeat", "N", count(options.repeat, 1), fmt::format("Take the median of N. Default: {}", usual.repeat)},
          {"--limits", "", turn_on(bench.limits), "Measure this machine's memory and integer speed instead"},
          json_flag(bench.json),
      }};
  return {"bench",
          "Measure the speed of prefill and decode",
          {own, loading_flags(bench.model.load)},
          {"model.gguf --threads 4", "model.gguf --prefill 0 --depth 4096", "--limits"}};
}

void check(const BenchCommand& bench) {
  require(bench.limits == bench.model.source.empty(), "give either MODEL or --limits");
}

Syntax describe(QuantizeCommand& quantize) {
  const FlagGroup own{"Options",
                      {
                          model_argument(quantize.model),
                          {"OUT", "", text(quantize.output), "The .gguf file to write", Arity::required},
                          one_of("--type", quantize.options.type, weight_type_words, "Default: q8_0"),
                          importance_flag(quantize.options.importance),
                          threads_flag(quantize.options.threads),
                          json_flag(quantize.json),
                      }};
  return {"quantize",
          "Write a model as one GGUF file",
          {own},
          {"HuggingFaceTB/SmolLM2-135M-Instruct smol.gguf --type q4_k_m",
           "model.gguf small.gguf --type iq4_xs --importance manual.txt"}};
}

Syntax describe(PullCommand& pull) {
  return {"pull",
          "Download or update a model, and print its path",
          {{"Options", {model_argument(pull.model), json_flag(pull.json)}}},
          {"HuggingFaceTB/SmolLM2-135M-Instruct"}};
}

Syntax describe(ListCommand& list) {
  return {"list", "List the models that are downloaded", {{"Options", {json_flag(list.json)}}}, {"--json"}};
}

Syntax describe(RemoveCommand& remove) {
  Flag model = model_argument(remove.model);
  model.help = "A name that 'dunnock list' shows. Without :TYPE or @REVISION, all of them go";
  model.takes_path = false;
  return {"rm",
          "Remove a downloaded model",
          {{"Options", {model, json_flag(remove.json)}}},
          {"SmolLM2-135M-Instruct", "unsloth/Qwen3-4B-GGUF:Q8_0"}};
}

Syntax describe(InfoCommand& info) {
  return {
      "info", "Describe a model", {{"Options", {model_argument(info.model), json_flag(info.json)}}}, {"model.gguf"}};
}

Syntax describe(CompletionCommand& completion) {
  Flag shell = one_of("SHELL", completion.shell, {{"bash", Shell::bash}, {"zsh", Shell::zsh}, {"fish", Shell::fish}},
                      "The shell that will source the script");
  shell.arity = Arity::required;
  return {"completion",
          "Print a script that completes commands, flags and models",
          {{"Options", {shell}}},
          {"bash > dunnock.bash && source dunnock.bash"}};
}

struct Entry {
  Syntax syntax;
  std::function<void()> check;
  std::function<void()> execute;
};

template <class Command>
Entry entry() {
  const auto command = std::make_shared<Command>();
  return {describe(*command), [command] { check(*command); }, [command] { execute(*command); }};
}

std::vector<Entry> all_commands() {
  return {entry<RunCommand>(),        entry<ChatCommand>(),     entry<ServeCommand>(),  entry<ScoreCommand>(),
          entry<DecideCommand>(),     entry<EmbedCommand>(),    entry<RerankCommand>(), entry<BatchCommand>(),
          entry<PerplexityCommand>(), entry<TokenizeCommand>(), entry<BenchCommand>(),  entry<QuantizeCommand>(),
          entry<PullCommand>(),       entry<ListCommand>(),     entry<RemoveCommand>(), entry<InfoCommand>(),
          entry<CompletionCommand>()};
}

std::string overview(const std::vector<Entry>& commands) {
  std::string help = "Run language models on your own machine.\n\nUsage: dunnock COMMAND [ARGUMENTS]\n\nCommands:\n";
  for (const Entry& command : commands) {
    help += fmt::format("  {:<12}{}\n", command.syntax.command, command.syntax.summary);
  }
  return help +
         "\nExample:\n  dunnock run HuggingFaceTB/SmolLM2-135M-Instruct 'Why is the sky blue?' --quantize q8_0\n"
         "\n'dunnock COMMAND --help' lists a command's flags, and 'dunnock --version' prints the version.\n";
}

void run_command(const Entry& command, std::vector<std::string> arguments) {
  const auto with_hint = [&](const std::exception& error) {
    return UsageError(fmt::format("{} (see 'dunnock {} --help')", error.what(), command.syntax.command));
  };
  try {
    const std::string help = read_flags(command.syntax, std::move(arguments));
    if (!help.empty()) return print(help);
    command.check();
  } catch (const UsageError& error) {
    throw with_hint(error);
  } catch (const OptionError& error) {
    throw with_hint(error);
  }
  command.execute();
}

}  // namespace

void parse_and_execute(std::vector<std::string> arguments) {
  const std::vector<Entry> commands = all_commands();
  if (arguments.empty()) return print(overview(commands));
  if (arguments[0] == "--version") return print("dunnock " DUNNOCK_VERSION "\n");
  if (arguments[0] == "__complete") {
    std::vector<Syntax> syntaxes(commands.size());
    std::ranges::transform(commands, syntaxes.begin(), &Entry::syntax);
    return print(complete(syntaxes, {arguments.begin() + 1, arguments.end()}));
  }
  if (arguments[0] == "--help" || arguments[0] == "-h" || arguments[0] == "help") {
    if (arguments.size() == 1) return print(overview(commands));
    arguments = {arguments[1], "--help"};
  }
  std::vector<std::string> names = {"--help", "--version"};
  for (const Entry& command : commands) {
    if (command.syntax.command == arguments[0]) return run_command(command, {arguments.begin() + 1, arguments.end()});
    names.push_back(command.syntax.command);
  }
  throw UsageError(
      fmt::format("unknown command '{}'{} (see 'dunnock --help')", arguments[0], did_you_mean(arguments[0], names)));
}

}  // namespace dunnock::cli
