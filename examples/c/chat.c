/* Streams a model's answer to one prompt.
 *
 *   cc chat.c $(pkg-config --cflags --libs ridge) -o chat
 *   ./chat hf:HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
 */
#include <ridge/ridge.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ridge_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "chat: %s\n", error->message);
  ridge_error_free(error);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: chat MODEL PROMPT\n");
    return 2;
  }
  ridge_model* model;
  check(ridge_model_load(argv[1], NULL, &model));

  ridge_request request;
  ridge_request_init(&request, sizeof request);
  request.prompt = argv[2];
  request.temperature = 0;
  request.max_tokens = 64;
  ridge_stream* stream;
  check(ridge_chat(model, &request, &stream));

  const ridge_event* event;
  do {
    check(ridge_stream_next(stream, RIDGE_FOREVER, &event));
    if (event->kind == RIDGE_EVENT_TEXT) fwrite(event->text, 1, event->length, stdout);
    fflush(stdout);
  } while (event->kind != RIDGE_EVENT_END);
  putchar('\n');

  const ridge_reply* reply;
  check(ridge_stream_wait(stream, RIDGE_FOREVER, &reply));
  fprintf(stderr, "%zu tokens on %s\n", reply->token_count, ridge_model_info(model)->device);

  ridge_stream_free(stream);
  ridge_model_free(model);
  return 0;
}
