/* Ridge's C API, for C99 and C++. docs/c-api.md is its manual.
 *
 * Errors. A function that can fail returns NULL if it succeeded, and otherwise an error for ridge_error_free(). It then
 * leaves each pointer that it was to give as NULL. No C++ exception leaves the library, and it never prints, exits or
 * installs a signal handler.
 *
 * Threads. Any number of threads may use one model at once, and the engine batches their work. Only one thread at a
 * time may read a stream, but any may cancel it. An object may be freed only once no other call is using it. A callback
 * runs on the thread of the call that it was given to. A process made by fork() may not touch its parent's objects.
 *
 * Growth. Within one SONAME, functions, enumerators and the last fields of structs are only ever added. A struct that
 * the caller allocates begins with its size, so that programs and libraries of different ages work together.
 *
 * Texts are UTF-8. The library keeps no pointer to an argument after a call has returned. */
#ifndef RIDGE_RIDGE_H_
#define RIDGE_RIDGE_H_

#include <stddef.h>
#include <stdint.h>

/* Rises with each addition to this header. */
#define RIDGE_API_VERSION 1

#if defined(__GNUC__)
#define RIDGE_API __attribute__((visibility("default")))
#else
#define RIDGE_API
#endif

#ifdef __cplusplus
#define RIDGE_NOEXCEPT noexcept
extern "C" {
#else
#define RIDGE_NOEXCEPT
#endif

/* NOLINTBEGIN(modernize-use-using) */

/* The release, such as "0.1.0", and the RIDGE_API_VERSION of the library that is running. */
RIDGE_API const char* ridge_version(void) RIDGE_NOEXCEPT;
RIDGE_API int32_t ridge_api_version(void) RIDGE_NOEXCEPT;

/* Frees the tokens of ridge_tokenize() or the text of ridge_detokenize(). Every function that frees takes NULL too. */
RIDGE_API void ridge_free(void* memory) RIDGE_NOEXCEPT;

/* ---- Errors ---- */

enum {
  RIDGE_ERROR_OTHER = 1,
  RIDGE_ERROR_USAGE = 2,    /* an argument or an option is wrong */
  RIDGE_ERROR_INPUT = 3,    /* a file, a text or a request is malformed, unsupported or past a limit */
  RIDGE_ERROR_CONTEXT = 4,  /* the input does not fit the context */
  RIDGE_ERROR_IO = 5,       /* the file system or the network failed */
  RIDGE_ERROR_DEVICE = 6,   /* a device is missing, too small, or failed */
  RIDGE_ERROR_MEMORY = 7,   /* the host is out of memory */
  RIDGE_ERROR_CANCELLED = 8 /* a progress callback asked to stop */
};

typedef struct ridge_error {
  int32_t code;        /* RIDGE_ERROR_* */
  const char* message; /* names the cause */
} ridge_error;

RIDGE_API void ridge_error_free(ridge_error* error) RIDGE_NOEXCEPT;

/* Long calls report what they are doing, and how much is done of a total that is 0 if unknown. Returning anything but 0
 * ends the call with RIDGE_ERROR_CANCELLED. Wherever one is taken, it may be NULL. */
typedef int (*ridge_progress)(const char* task, uint64_t done, uint64_t total, void* user);

/* ---- Models ---- */

typedef struct ridge_model ridge_model;

enum { RIDGE_CACHE_F16 = 0, RIDGE_CACHE_Q8_0 = 1 };
enum { RIDGE_POOLING_OWN = 0, RIDGE_POOLING_MEAN = 1, RIDGE_POOLING_CLS = 2, RIDGE_POOLING_LAST = 3 };
enum { RIDGE_DRAFT_NGRAM = 0, RIDGE_DRAFT_NONE = 1, RIDGE_DRAFT_MTP = 2, RIDGE_DRAFT_MODEL = 3 };

/* It lies in arrays, so it never grows. */
typedef struct ridge_adapter {
  const char* name; /* a LoRA adapter: a GGUF, a PEFT folder or hf:OWNER/REPO */
  float scale;      /* 1 applies it as it was trained */
} ridge_adapter;

/* Each field means what the flag of `ridge serve` beside it does. ridge_load_options_init() sets the same defaults. */
typedef struct ridge_load_options {
  size_t size;
  const char* device;            /* --device; NULL is "auto" */
  const char* quant;             /* --quant, or NULL */
  const char* chat_template;     /* Jinja source to use instead of the model's own, or NULL */
  const char* draft_model;       /* with RIDGE_DRAFT_MODEL */
  const ridge_adapter* adapters; /* --lora */
  size_t adapter_count;
  ridge_progress progress; /* of downloading, quantizing and loading */
  void* user;              /* for `progress` */
  uint64_t gpu_memory;     /* --gpu-memory, in bytes; 0 is what is free */
  int32_t context;         /* --ctx; 0 is the largest that fits */
  int32_t parallel;        /* --parallel; 0 is what suits the device */
  int32_t cache_tokens;    /* --cache-tokens; 0 is what fits */
  int32_t threads;         /* --threads; 0 is the cores that the process may use */
  int32_t gpu_layers;      /* --gpu-layers; negative is all */
  int32_t cpu_moe_layers;  /* --n-cpu-moe; negative is as few as fit */
  int32_t cache_type;      /* RIDGE_CACHE_* */
  int32_t pooling;         /* RIDGE_POOLING_*; any but the model's own makes a text model embed instead */
  int32_t draft;           /* RIDGE_DRAFT_* */
  int32_t deterministic;   /* --deterministic, if not 0 */
} ridge_load_options;

/* `size` is sizeof(ridge_load_options). */
RIDGE_API void ridge_load_options_init(ridge_load_options* options, size_t size) RIDGE_NOEXCEPT;

/* `name` is a GGUF file, a Hugging Face folder, hf:OWNER/REPO[:QUANT], ollama:NAME[:TAG] or a name that `ridge list`
 * shows. What is not on this machine is downloaded. `options` may be NULL. */
RIDGE_API ridge_error* ridge_model_load(const char* name, const ridge_load_options* options,
                                        ridge_model** model) RIDGE_NOEXCEPT;
/* Streams that are still open go on, and the last of them to be freed unloads the model. */
RIDGE_API void ridge_model_free(ridge_model* model) RIDGE_NOEXCEPT;

enum { RIDGE_MODEL_GENERATES = 0, RIDGE_MODEL_EMBEDS = 1, RIDGE_MODEL_RANKS = 2 };

typedef struct ridge_info {
  const char* architecture;
  const char* quantization; /* such as Q4_K_M or BF16 */
  const char* device;       /* where it runs, for people */
  const char* notes;        /* what the user should know about the choices made, a line each; may be empty */
  int64_t parameters;
  int32_t kind;            /* RIDGE_MODEL_* */
  int32_t context;         /* the most tokens of a prompt and its reply */
  int32_t vocabulary;      /* the length of a row of logits */
  int32_t embedding_width; /* 0 unless it embeds */
} ridge_info;

/* It lasts as long as the model. NULL for NULL. */
RIDGE_API const ridge_info* ridge_model_info(const ridge_model* model) RIDGE_NOEXCEPT;

/* Of generation and logits. */
typedef struct ridge_stats {
  size_t size; /* set it to sizeof(ridge_stats) */
  int64_t running;
  int64_t queued;
  /* Totals since the load. */
  int64_t prompt_tokens;
  int64_t cached_tokens; /* those of the prompts that came from the prefix cache */
  int64_t generated_tokens;
  int64_t steps;
  double busy_seconds;
  double limit_seconds; /* the least that the hardware could take for the same steps; 0 if unknown */
} ridge_stats;

RIDGE_API ridge_error* ridge_model_stats(const ridge_model* model, ridge_stats* stats) RIDGE_NOEXCEPT;

/* ---- Tokens ---- */

enum {
  RIDGE_ADD_SPECIAL = 1,  /* add the BOS and EOS that the model asks for */
  RIDGE_PARSE_SPECIAL = 2 /* a text such as "<|im_end|>" and that control token stand for each other */
};

/* Takes any bytes. Gives `*count` tokens, for ridge_free(). */
RIDGE_API ridge_error* ridge_tokenize(const ridge_model* model, const char* text, size_t length, uint32_t flags,
                                      int32_t** tokens, size_t* count) RIDGE_NOEXCEPT;
/* Gives `*length` bytes and a zero after them, for ridge_free(). Without RIDGE_PARSE_SPECIAL, control tokens are left
 * out. */
RIDGE_API ridge_error* ridge_detokenize(const ridge_model* model, const int32_t* tokens, size_t count, uint32_t flags,
                                        char** text, size_t* length) RIDGE_NOEXCEPT;

/* ---- Generation ---- */

/* It lies in arrays, so it never grows. Messages with tool calls go in ridge_request.json. */
typedef struct ridge_message {
  const char* role; /* "system", "user" or "assistant" */
  const char* content;
} ridge_message;

/* ridge_request_init() leaves every field unset: pointers NULL, counts 0 and numbers -1. */
typedef struct ridge_request {
  size_t size;
  const ridge_message* messages; /* for ridge_chat() */
  size_t message_count;
  const char* prompt; /* for ridge_complete(); for ridge_chat(), one more message of the user's */
  const char* schema; /* a JSON Schema that the answer has to fit */
  /* A JSON object with any other fields of the server's /v1/chat/completions or /v1/completions, such as tools, stop,
   * grammar, logprobs and penalties. A field that is set here in the struct replaces the one there. */
  const char* json;
  int64_t seed;       /* unset, it is random */
  int64_t max_tokens; /* unset, the reply may fill the context */
  /* Unset, these are the model's own. */
  float temperature;
  float top_p;
  float min_p;
  int32_t top_k;
} ridge_request;

/* `size` is sizeof(ridge_request). */
RIDGE_API void ridge_request_init(ridge_request* request, size_t size) RIDGE_NOEXCEPT;

/* One reply in the making. */
typedef struct ridge_stream ridge_stream;

/* These check the request, queue it and return. The engine then writes the reply whether or not it is being read, in
 * one batch with those of the model's other streams. ridge_chat() applies the chat template; ridge_complete() continues
 * the prompt as it is. */
RIDGE_API ridge_error* ridge_chat(const ridge_model* model, const ridge_request* request,
                                  ridge_stream** stream) RIDGE_NOEXCEPT;
RIDGE_API ridge_error* ridge_complete(const ridge_model* model, const ridge_request* request,
                                      ridge_stream** stream) RIDGE_NOEXCEPT;

enum {
  RIDGE_EVENT_TEXT = 0,      /* more of the answer */
  RIDGE_EVENT_REASONING = 1, /* more of the model's thinking */
  RIDGE_EVENT_CALL = 2,      /* a tool call begins; the text is the tool's name */
  RIDGE_EVENT_ARGUMENTS = 3, /* more of the last call's arguments, which are JSON */
  RIDGE_EVENT_END = 4        /* it has no text, and every later read gives it again */
};

typedef struct ridge_event {
  int32_t kind;     /* RIDGE_EVENT_* */
  const char* text; /* whole characters, and a zero after them */
  size_t length;
} ridge_event;

/* As a timeout. */
#define RIDGE_FOREVER (-1)

/* Waits for the next event, which lasts until the next call. It gives NULL, and no error, if the time runs out. */
RIDGE_API ridge_error* ridge_stream_next(ridge_stream* stream, int32_t timeout_ms,
                                         const ridge_event** event) RIDGE_NOEXCEPT;

enum {
  RIDGE_FINISH_STOP = 0,   /* an end token or a stop string */
  RIDGE_FINISH_LENGTH = 1, /* max_tokens, or the end of the context */
  RIDGE_FINISH_TOOL_CALLS = 2,
  RIDGE_FINISH_CANCELLED = 3
};

typedef struct ridge_reply {
  const char* text; /* the answer */
  size_t text_length;
  /* The assistant's message as /v1/chat/completions gives it, with the reasoning and the tool calls. */
  const char* message_json;
  /* That route's logprobs.content, with each token's id. The list is empty unless the request asked for it. */
  const char* logprobs_json;
  const char* unenforced; /* the keywords of tools that are not strict which the reply may break; may be empty */
  const int32_t* tokens;  /* with the end token */
  size_t token_count;
  int64_t prompt_tokens;
  int64_t cached_tokens;  /* those of the prompt that came from the prefix cache */
  double prefill_seconds; /* until the first token, with the wait in the queue */
  double decode_seconds;  /* from the first token to the last */
  int32_t finish;         /* RIDGE_FINISH_* */
} ridge_reply;

/* Waits for the whole reply, which lasts as long as the stream, and takes no event. It gives NULL, and no error, if the
 * time runs out. */
RIDGE_API ridge_error* ridge_stream_wait(ridge_stream* stream, int32_t timeout_ms,
                                         const ridge_reply** reply) RIDGE_NOEXCEPT;

/* Ends the reply where it is, with RIDGE_FINISH_CANCELLED, unless it has ended. It does not wait. Any thread may call
 * it, but no signal handler. */
RIDGE_API void ridge_stream_cancel(ridge_stream* stream) RIDGE_NOEXCEPT;
/* Cancels what is left. */
RIDGE_API void ridge_stream_free(ridge_stream* stream) RIDGE_NOEXCEPT;

/* ---- Logits and embeddings ---- */

/* Writes the logits after each of the last `rows` of the tokens, which are `rows` * vocabulary floats. `capacity` is
 * the number of floats that `logits` has room for. */
RIDGE_API ridge_error* ridge_logits(const ridge_model* model, const int32_t* tokens, size_t count, size_t rows,
                                    float* logits, size_t capacity, ridge_progress progress, void* user) RIDGE_NOEXCEPT;

typedef struct ridge_embed_options {
  size_t size;           /* set it to sizeof(ridge_embed_options); 0 is the default of every other field */
  const size_t* lengths; /* of the texts in bytes; without it, each ends at its first zero */
  ridge_progress progress;
  void* user;
  int32_t dimensions; /* keep only this many of each embedding's values */
  int32_t truncate;   /* if not 0, cut a text that is longer than the context instead of refusing it */
} ridge_embed_options;

/* Writes an embedding of unit length for each text, which are `count` * embedding_width (or dimensions) floats.
 * `options` may be NULL. */
RIDGE_API ridge_error* ridge_embed(const ridge_model* model, const char* const* texts, size_t count,
                                   const ridge_embed_options* options, float* embeddings,
                                   size_t capacity) RIDGE_NOEXCEPT;
/* Writes `count` scores: a reranker's for the query and each text. */
RIDGE_API ridge_error* ridge_rank(const ridge_model* model, const char* query, const char* const* texts, size_t count,
                                  const ridge_embed_options* options, float* scores) RIDGE_NOEXCEPT;

/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif

#endif /* RIDGE_RIDGE_H_ */
