/* Streams an answer, and scores two targets. Usage: stream_and_score [MODEL]
 *   cc stream_and_score.c $(pkg-config --cflags --libs dunnock) */

#include <dunnock/c.h>
#include <stdio.h>
#include <stdlib.h>

static void check(dunnock_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", dunnock_error_message(error));
  dunnock_error_free(error);
  exit(1);
}

static void answer(const dunnock_model* model, const char* question) {
  dunnock_session* session;
  dunnock_messages* messages;
  dunnock_stream* stream;
  check(dunnock_session_new(model, NULL, &session));
  check(dunnock_messages_new(NULL, &messages));
  check(dunnock_messages_add(messages, "user", question));
  check(dunnock_session_chat(session, messages, "{\"max_tokens\": 32, \"temperature\": 0}", NULL, &stream));
  for (;;) {
    const dunnock_piece* piece;
    check(dunnock_stream_next(stream, &piece));
    if (piece == NULL) break;
    fwrite(piece->text, 1, piece->text_size, stdout);
    fflush(stdout);
  }
  putchar('\n');
  dunnock_stream_free(stream);
  dunnock_messages_free(messages);
  dunnock_session_free(session);
}

static void compare(const dunnock_model* model, const char* prompt, const char* const targets[2]) {
  dunnock_session* session;
  dunnock_score* scores;
  check(dunnock_session_new(model, NULL, &session));
  check(dunnock_session_prefill(session, prompt, NULL, NULL));
  check(dunnock_session_score(session, targets, 2, NULL, NULL, &scores));
  for (int i = 0; i < 2; ++i) printf("%.6f%s\n", scores[i].logprob, targets[i]);
  dunnock_free(scores);
  dunnock_session_free(session);
}

int main(int argc, char** argv) {
  const char* const cities[] = {" Paris", " Lyon"};
  dunnock_model* model;
  check(dunnock_model_load(argc > 1 ? argv[1] : "HuggingFaceTB/SmolLM2-135M-Instruct", NULL, NULL, &model));
  answer(model, "What is the capital of France?");
  compare(model, "The capital of France is", cities);
  dunnock_model_free(model);
  return 0;
}
