/* dunnock's C interface, for C99 and for any language that can call C.
 *
 * Errors. A function that can fail returns NULL, or an error that the caller frees. It has then changed nothing, and
 * its outputs are NULL or 0. No exception, abort or print comes out of the library.
 *
 * Ownership. A handle or an array that comes back through a pointer that is not const is the caller's, who frees it
 * with the handle's own function or with `dunnock_free`. Those take NULL. A const one belongs to the handle that gave
 * it. Handles may be freed in any order, since each keeps alive what it needs. The library keeps no other pointer that
 * it is given, apart from that of `dunnock_asset_from_memory`.
 *
 * Threads. Any function may be called from any thread, but no handle may be freed during a call on it. A session or a
 * stream serves one call at a time, and refuses a second with DUNNOCK_ERROR_BUSY. Their `cancel` is never refused.
 * Sessions that run at the same time share batches, which changes no result. The library never calls back.
 * The child of a `fork` must neither use nor free the handles that it inherits.
 *
 * Strings end with a NUL and are UTF-8, also paths on Windows. `options` is a JSON object, or NULL for the defaults.
 * An unknown option is an error. `monitor` may be NULL.
 *
 * `dunnock_model_info`, `dunnock_piece` and `dunnock_result` may gain members at their ends.
 */
#ifndef DUNNOCK_C_H
#define DUNNOCK_C_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */

#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define DUNNOCK_API __attribute__((visibility("default")))
#elif defined(DUNNOCK_C_BUILD)
#define DUNNOCK_API __declspec(dllexport)
#else
#define DUNNOCK_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct dunnock_error dunnock_error;
typedef struct dunnock_monitor dunnock_monitor;
typedef struct dunnock_asset dunnock_asset;
typedef struct dunnock_model dunnock_model;
typedef struct dunnock_media dunnock_media;
typedef struct dunnock_messages dunnock_messages;
typedef struct dunnock_session dunnock_session;
typedef struct dunnock_stream dunnock_stream;

typedef int32_t dunnock_token;

/* Of the library that is loaded, such as "0.1.0". */
DUNNOCK_API const char* dunnock_version(void);

/* Frees a string or an array that the library returned. */
DUNNOCK_API void dunnock_free(void* memory);

/* The options of a generation, as a JSON array of objects with `name`, `group`, `type`, `range` and `help`. */
DUNNOCK_API dunnock_error* dunnock_option_table(char** json);

/* ---- Errors ---- */

typedef enum dunnock_error_kind {
  DUNNOCK_OK = 0,
  DUNNOCK_ERROR_INVALID_ARGUMENT = 1, /* A NULL, a wrong option, or a request that makes no sense. */
  DUNNOCK_ERROR_CONTEXT_OVERFLOW = 2, /* The tokens do not fit the context limit. */
  DUNNOCK_ERROR_NOT_FOUND = 3,        /* No such file, folder or repository. */
  DUNNOCK_ERROR_BAD_FILE = 4,         /* A file is damaged, or is not what it should be. */
  DUNNOCK_ERROR_UNSUPPORTED = 5,      /* The model or this build lacks the feature. */
  DUNNOCK_ERROR_IO = 6,               /* Reading, writing or downloading failed. */
  DUNNOCK_ERROR_OUT_OF_MEMORY = 7,
  DUNNOCK_ERROR_BAD_OUTPUT = 8, /* The model gave something unusable. */
  DUNNOCK_ERROR_CANCELLED = 9,  /* Work that has no partial result was cancelled. */
  DUNNOCK_ERROR_BUSY = 10,      /* The handle is in another call, or the session has an open stream. */
  DUNNOCK_ERROR_INTERNAL = 11   /* Anything else. */
} dunnock_error_kind;

/* For NULL these give DUNNOCK_OK and "". The message is one line that names the cause. */
DUNNOCK_API dunnock_error_kind dunnock_error_code(const dunnock_error* error);
DUNNOCK_API const char* dunnock_error_message(const dunnock_error* error);
DUNNOCK_API void dunnock_error_free(dunnock_error* error);

/* ---- Progress and cancelling ---- */

/* A monitor is passed to a long call, so that another thread can watch it or end it. */
DUNNOCK_API dunnock_error* dunnock_monitor_new(dunnock_monitor** monitor);
DUNNOCK_API void dunnock_monitor_free(dunnock_monitor* monitor);

/* Ends each call and stream that has this monitor within one step, also those that start later. */
DUNNOCK_API void dunnock_monitor_cancel(dunnock_monitor* monitor);

/* The last report: bytes of the file that is being downloaded, or tokens that are read. `total` is 0 while unknown. */
DUNNOCK_API dunnock_error* dunnock_monitor_progress(const dunnock_monitor* monitor, uint64_t* done, uint64_t* total);

/* ---- Models ---- */

/* `source` is a GGUF file, a Hugging Face folder, or `owner/name` on the Hub.
 * Options: threads, context, prefill_chunk, quantize, device, kv_budget, tokenizer, lora, mmproj. */
DUNNOCK_API dunnock_error* dunnock_model_load(const char* source, const char* options, dunnock_monitor* monitor,
                                              dunnock_model** model);

/* An asset is a GGUF that has no path, such as one inside an app's package. `name` is what the model and its errors
 * are called, and may be NULL.
 *
 * This one is `size` bytes of an open file from `offset` on, or with a size of 0 all the rest. On Windows, `fd` is a
 * HANDLE. It is duplicated, so the caller may close it at once. */
DUNNOCK_API dunnock_error* dunnock_asset_from_fd(intptr_t fd, uint64_t offset, uint64_t size, const char* name,
                                                 dunnock_asset** asset);

/* The bytes are not copied. They must stay as they are until the asset, its models, and their sessions and streams are
 * all freed. A session that has had such a model as its draft counts too, and so do its forks. */
DUNNOCK_API dunnock_error* dunnock_asset_from_memory(const void* bytes, size_t size, const char* name,
                                                     dunnock_asset** asset);
DUNNOCK_API void dunnock_asset_free(dunnock_asset* asset);

/* As `dunnock_model_load`. `mmproj` has the towers for pictures and sound, and may be NULL. */
DUNNOCK_API dunnock_error* dunnock_model_load_asset(const dunnock_asset* asset, const dunnock_asset* mmproj,
                                                    const char* options, dunnock_monitor* monitor,
                                                    dunnock_model** model);

/* The same weights with other adapters, or with none. Options: lora. */
DUNNOCK_API dunnock_error* dunnock_model_with_lora(const dunnock_model* model, const char* options,
                                                   dunnock_model** adapted);
DUNNOCK_API void dunnock_model_free(dunnock_model* model);

typedef struct dunnock_model_info {
  const char* name;
  size_t context_limit;
  size_t vocabulary_size;
  size_t embedding_dimensions; /* 0 if it does not embed. */
  /* Each of these is 1 or 0. */
  int generates;
  int has_chat_template;
  int reranks;
  int takes_images;
  int takes_audio;
} dunnock_model_info;

DUNNOCK_API dunnock_error* dunnock_model_describe(const dunnock_model* model, const dunnock_model_info** info);

/* The ids of a text, with nothing added. Options: control_tokens. */
DUNNOCK_API dunnock_error* dunnock_model_tokenize(const dunnock_model* model, const char* text, const char* options,
                                                  dunnock_token** tokens, size_t* count);

/* `size` may be NULL. It tells the length of a text that has a NUL in it. */
DUNNOCK_API dunnock_error* dunnock_model_detokenize(const dunnock_model* model, const dunnock_token* tokens,
                                                    size_t count, char** text, size_t* size);

/* `values` gets `count` rows of `dimensions`.
 * Options: prompt_name, prompt, dimensions, normalize, truncate, control_tokens. */
DUNNOCK_API dunnock_error* dunnock_model_embed(const dunnock_model* model, const char* const* texts, size_t count,
                                               const char* options, dunnock_monitor* monitor, float** values,
                                               size_t* dimensions);

typedef struct dunnock_relevance {
  float logit;
  float score; /* From 0 to 1. */
} dunnock_relevance;

/* One result for each document, in the order given. Options: instruction, truncate. */
DUNNOCK_API dunnock_error* dunnock_model_rerank(const dunnock_model* model, const char* query,
                                                const char* const* documents, size_t count, const char* options,
                                                dunnock_monitor* monitor, dunnock_relevance** results);

/* The probability of each choice as the reply, in the order given. Options: those of chat, and chat_template. */
DUNNOCK_API dunnock_error* dunnock_model_decide(const dunnock_model* model, const dunnock_messages* messages,
                                                const char* const* choices, size_t count, const char* options,
                                                dunnock_monitor* monitor, double** probabilities);

/* ---- Pictures and sound ---- */

/* A file, or its bytes, in any format that dunnock reads. */
DUNNOCK_API dunnock_error* dunnock_media_from_file(const char* path, dunnock_media** media);
DUNNOCK_API dunnock_error* dunnock_media_from_bytes(const void* bytes, size_t size, dunnock_media** media);

/* Rows from the top, with no padding. A pixel is grey (1 channel), RGB (3) or RGBA (4). `size` counts the bytes. */
DUNNOCK_API dunnock_error* dunnock_media_from_pixels(const uint8_t* pixels, size_t size, size_t width, size_t height,
                                                     size_t channels, dunnock_media** media);

/* `count` values from -1 to 1, with the channels interleaved. */
DUNNOCK_API dunnock_error* dunnock_media_from_samples(const float* samples, size_t count, size_t sample_rate,
                                                      size_t channels, dunnock_media** media);
DUNNOCK_API void dunnock_media_free(dunnock_media* media);

/* ---- Messages ---- */

/* The history of a chat. `json` is an array in the shape of OpenAI's chat API, or NULL for an empty history. */
DUNNOCK_API dunnock_error* dunnock_messages_new(const char* json, dunnock_messages** messages);
DUNNOCK_API void dunnock_messages_free(dunnock_messages* messages);

/* `role` is "system", "user" or "assistant". The text is plain, whatever markers it spells. */
DUNNOCK_API dunnock_error* dunnock_messages_add(dunnock_messages* messages, const char* role, const char* text);
DUNNOCK_API dunnock_error* dunnock_messages_add_tool_result(dunnock_messages* messages, const char* call_id,
                                                            const char* text);

/* Adds a candidate of a chat's stream that has ended, with its thinking and calls. A message that the reply went on
 * with is extended, if it is still the last and has not changed. */
DUNNOCK_API dunnock_error* dunnock_messages_add_reply(dunnock_messages* messages, const dunnock_stream* stream,
                                                      size_t candidate);

/* Puts a picture or a sound into the last message, after `offset` bytes of its text. */
DUNNOCK_API dunnock_error* dunnock_messages_attach(dunnock_messages* messages, const dunnock_media* media,
                                                   size_t offset);

DUNNOCK_API dunnock_error* dunnock_messages_count(const dunnock_messages* messages, size_t* count);
DUNNOCK_API dunnock_error* dunnock_messages_erase(dunnock_messages* messages, size_t first, size_t count);

/* What `dunnock_messages_new` reads, with pictures and sounds in it. */
DUNNOCK_API dunnock_error* dunnock_messages_to_json(const dunnock_messages* messages, char** json);

/* ---- Sessions ---- */

/* A session is a sequence of tokens with its KV cache. Options: context. */
DUNNOCK_API dunnock_error* dunnock_session_new(const dunnock_model* model, const char* options,
                                               dunnock_session** session);

/* Reads what `dunnock_session_save` wrote. Options: context. */
DUNNOCK_API dunnock_error* dunnock_session_load(const dunnock_model* model, const char* path, const char* options,
                                                dunnock_session** session);
DUNNOCK_API dunnock_error* dunnock_session_save(dunnock_session* session, const char* path);

/* An independent copy, which shares KV memory until either side writes. */
DUNNOCK_API dunnock_error* dunnock_session_fork(dunnock_session* session, dunnock_session** fork);
DUNNOCK_API void dunnock_session_free(dunnock_session* session);

/* Each appends its input. Options: control_tokens. */
DUNNOCK_API dunnock_error* dunnock_session_prefill(dunnock_session* session, const char* text, const char* options,
                                                   dunnock_monitor* monitor);
DUNNOCK_API dunnock_error* dunnock_session_prefill_tokens(dunnock_session* session, const dunnock_token* tokens,
                                                          size_t count, dunnock_monitor* monitor);
DUNNOCK_API dunnock_error* dunnock_session_prefill_media(dunnock_session* session, const dunnock_media* media,
                                                         dunnock_monitor* monitor);

/* Starts to generate. The session is busy until the stream ends or is freed, and takes the tokens of candidate 0 when
 * it ends. Options: the table's, without those of chat. */
DUNNOCK_API dunnock_error* dunnock_session_decode(dunnock_session* session, const char* options,
                                                  dunnock_monitor* monitor, dunnock_stream** stream);

/* The same for the assistant's reply to `messages`, which take the place of what the session holds. Only what differs
 * from that is computed. Options: the table's, and chat_template. */
DUNNOCK_API dunnock_error* dunnock_session_chat(dunnock_session* session, const dunnock_messages* messages,
                                                const char* options, dunnock_monitor* monitor, dunnock_stream** stream);

typedef struct dunnock_score {
  double logprob; /* The sum of `logprobs`. */
  const dunnock_token* tokens;
  const float* logprobs;
  size_t token_count;
  int greedy; /* 1 if every token was the model's first choice. */
} dunnock_score;

/* One score for each target as a continuation, in the order given. The session stays as it is. One `dunnock_free`
 * frees the scores and their arrays. Options: temperature, control_tokens. */
DUNNOCK_API dunnock_error* dunnock_session_score(dunnock_session* session, const char* const* targets, size_t count,
                                                 const char* options, dunnock_monitor* monitor, dunnock_score** scores);

/* The same for targets of `sizes[i]` ids. */
DUNNOCK_API dunnock_error* dunnock_session_score_tokens(dunnock_session* session, const dunnock_token* const* targets,
                                                        const size_t* sizes, size_t count, const char* options,
                                                        dunnock_monitor* monitor, dunnock_score** scores);

DUNNOCK_API dunnock_error* dunnock_session_position(dunnock_session* session, size_t* position);
DUNNOCK_API dunnock_error* dunnock_session_tokens(dunnock_session* session, dunnock_token** tokens, size_t* count);

/* Keeps the first `position` tokens. */
DUNNOCK_API dunnock_error* dunnock_session_rewind(dunnock_session* session, size_t position);

/* Goes on from another candidate of the last stream. */
DUNNOCK_API dunnock_error* dunnock_session_choose(dunnock_session* session, size_t candidate);

/* A smaller model with the same vocabulary that guesses ahead, or NULL for none. It changes only the speed. The
 * session and its forks may keep a draft that they have used until they are freed. */
DUNNOCK_API dunnock_error* dunnock_session_set_draft(dunnock_session* session, const dunnock_model* draft);

/* Ends the call or stream in progress. Later ones are not affected. */
DUNNOCK_API void dunnock_session_cancel(dunnock_session* session);

/* ---- Streams ---- */

typedef enum dunnock_finish_reason {
  DUNNOCK_FINISH_NONE = 0,    /* The candidate goes on. */
  DUNNOCK_FINISH_STOP = 1,    /* An end token or a stop. */
  DUNNOCK_FINISH_LENGTH = 2,  /* max_tokens. */
  DUNNOCK_FINISH_CONTEXT = 3, /* The context is full. */
  DUNNOCK_FINISH_CANCELLED = 4
} dunnock_finish_reason;

typedef struct dunnock_tool_call {
  const char* id;
  const char* name;
  const char* arguments; /* A JSON object. */
} dunnock_tool_call;

typedef struct dunnock_token_logprob {
  dunnock_token token;
  float logprob;
} dunnock_token_logprob;

/* The likeliest tokens at one place, the best first. */
typedef struct dunnock_alternatives {
  const dunnock_token_logprob* items;
  size_t count;
} dunnock_alternatives;

/* A part of a candidate, or in a result the whole. Its strings are never NULL, and are whole characters. */
typedef struct dunnock_piece {
  size_t candidate;
  const char* text;
  size_t text_size; /* In bytes, since a model may write a NUL. */
  const char* thinking;
  size_t thinking_size;
  const dunnock_tool_call* tool_calls; /* Each comes whole. */
  size_t tool_call_count;
  const dunnock_token* tokens;
  size_t token_count;
  const float* logprobs;                    /* One for each token. NULL if the option is off. */
  const dunnock_alternatives* top_logprobs; /* Likewise. */
  dunnock_finish_reason finish_reason;
} dunnock_piece;

typedef struct dunnock_result {
  const dunnock_piece* const* candidates;
  const double* scores; /* For each candidate, the mean of its logprobs, or -infinity if it has none. */
  size_t candidate_count;
  uint64_t seed;
  size_t prompt_tokens;
  size_t reused_tokens; /* How many of a chat's prompt were in the session already. */
  size_t prefill_tokens;
  size_t decode_tokens;
  double prefill_seconds;
  double decode_seconds;
  double first_token_seconds;
} dunnock_result;

/* Runs the model, on the caller's thread, until there is a piece. That is valid until the stream is next read or is
 * freed, and is NULL at the end. After any error but for a NULL or DUNNOCK_ERROR_BUSY, the session is as it was before
 * the stream, and each later read gives the same error. */
DUNNOCK_API dunnock_error* dunnock_stream_next(dunnock_stream* stream, const dunnock_piece** piece);

/* The same with at most one step of the model, for an event loop. The piece may be NULL before `done` is 1. */
DUNNOCK_API dunnock_error* dunnock_stream_poll(dunnock_stream* stream, const dunnock_piece** piece, int* done);

/* Runs to the end, if that has not come. The result is valid until the stream is freed. */
DUNNOCK_API dunnock_error* dunnock_stream_finish(dunnock_stream* stream, const dunnock_result** result);

/* Ends the stream within one step. Read on or finish to keep what it has. While a prompt is being read, that gives
 * DUNNOCK_ERROR_CANCELLED. */
DUNNOCK_API void dunnock_stream_cancel(dunnock_stream* stream);

/* To keep a stream's tokens in its session, read to the end or finish first. */
DUNNOCK_API void dunnock_stream_free(dunnock_stream* stream);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
