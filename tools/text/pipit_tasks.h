// libpipit_tasks: from a model's name to tokens, vectors, classes or a recording's text.
//
// It follows pipit.h's rules, and pipit_last_error() explains a failure. A `name` is an ONNX file,
// a Hugging Face folder, or a name such as "sentence-transformers/all-MiniLM-L6-v2" that is in the
// Hugging Face cache. A path that exists wins. The library never downloads.
//
// Each handle serves one thread at a time. A tensor that a call gives is dense, in host memory,
// and the caller's to free with pipit_tensor_destroy().
#ifndef PIPIT_TASKS_H
#define PIPIT_TASKS_H

#include <pipit.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

// As pipit_model_load(), for any `name`. A folder may hold ONNX or safetensors.
PIPIT_CALL pipit_model_load_pretrained(const char *name, pipit_model **model);

// UTF-8, in which NUL is a character like any other.
typedef struct pipit_text {
  const char *data;
  size_t length;  // in bytes
} pipit_text;

static inline pipit_text pipit_text_of(const char *string) {
  pipit_text text = {string, string ? strlen(string) : 0};
  return text;
}

// ---- Tokenizers

typedef struct pipit_tokenizer pipit_tokenizer;

// Start from {sizeof(pipit_tokenizer_options)}: zero is the default of every other field.
typedef struct pipit_tokenizer_options {
  size_t size;
  size_t max_length;            // cuts to this many ids, special tokens included; 0 never cuts
  int64_t omit_special_tokens;  // if nonzero, encoding adds none, and decoding leaves them out
} pipit_tokenizer_options;

typedef struct pipit_tokens {
  const int32_t *ids;
  const int32_t *type_ids;  // tell the texts of a pair apart
  size_t count;
  int truncated;  // nonzero if max_length cut something off
} pipit_tokens;

// Reads no weights. For an ONNX file, it takes the tokenizer of the file's folder.
PIPIT_CALL pipit_tokenizer_load(const char *name, pipit_tokenizer **tokenizer);
// NULL is ignored.
PIPIT_API void pipit_tokenizer_destroy(pipit_tokenizer *tokenizer);
// The most ids that the model takes; 0 if its folder does not say.
PIPIT_API size_t pipit_tokenizer_max_length(const pipit_tokenizer *tokenizer);
// A token as the vocabulary spells it, such as "##ing". It is valid as long as the tokenizer, and
// a NUL follows it. `data` is NULL if no token has the id.
PIPIT_API pipit_text pipit_tokenizer_token(const pipit_tokenizer *tokenizer, int32_t id);

// Never pads. `pair` and `options` may be NULL. The result is valid until the next encoding.
PIPIT_CALL pipit_tokenizer_encode(pipit_tokenizer *tokenizer, pipit_text text,
                                  const pipit_text *pair, const pipit_tokenizer_options *options,
                                  const pipit_tokens **tokens);
// `options` may be NULL. The result is valid until the next decoding, and a NUL follows it.
PIPIT_CALL pipit_tokenizer_decode(pipit_tokenizer *tokenizer, const int32_t *ids, size_t count,
                                  const pipit_tokenizer_options *options, pipit_text *text);
// Makes a batch of one for a model's input_ids, attention_mask, token_type_ids or position_ids.
// Where the input's length is fixed, it pads.
PIPIT_CALL pipit_tokenizer_prepare(const pipit_tokenizer *tokenizer, const pipit_tokens *tokens,
                                   const pipit_port *input, pipit_tensor *tensor);

// ---- Tasks: a model on a device, with all that turns its inputs and outputs into an answer.
// They cut texts to the model's length, batch them by length, and give results in the texts' order.

// Start from {sizeof(pipit_task_options)}: zero is the default of every other field.
typedef struct pipit_task_options {
  size_t size;
  // The device, the precision and the threads. Its `log` also gets the task's own notices.
  const pipit_runner_options *runner;
  // Runs in place of the name's own model, so that several tasks can share one copy of the weights.
  const pipit_model *model;
  size_t batch;  // the most texts in one run; with 1, none is padded
  // Is told how many of a call's texts are done, on the calling thread. A failure ends the call.
  pipit_status (*progress)(void *progress_context, size_t done);
  void *progress_context;  // kept
} pipit_task_options;

// Valid, and kept up to date, as long as its task.
typedef struct pipit_task_info {
  const char *device_name;  // as pipit_runner_device_name() gives it
  size_t max_length;        // the most tokens of a text that the model reads
  size_t truncated;         // how many texts have been cut to that length so far
} pipit_task_info;

// ---- Embeddings: pooled, normalised and cut as the folder's sentence-transformers files say.

typedef struct pipit_embedder pipit_embedder;

// Chooses among the folder's prompts, which some models want before each text.
typedef enum pipit_text_role {
  PIPIT_TEXT_PLAIN = 0,  // the default prompt
  PIPIT_TEXT_QUERY = 1,
  PIPIT_TEXT_DOCUMENT = 2,  // what a query is compared with
} pipit_text_role;

// Start from {sizeof(pipit_embed_options)}: zero is the default of every other field.
typedef struct pipit_embed_options {
  size_t size;
  int64_t role;        // a pipit_text_role
  const char *prompt;  // goes before each text, in place of the folder's prompt
} pipit_embed_options;

// `options` may be NULL.
PIPIT_CALL pipit_embedder_create(const char *name, const pipit_task_options *options,
                                 pipit_embedder **embedder);
// NULL is ignored.
PIPIT_API void pipit_embedder_destroy(pipit_embedder *embedder);
PIPIT_API const pipit_task_info *pipit_embedder_info(const pipit_embedder *embedder);
// Gives float32 `vectors`, with a row for each text. `options` may be NULL.
PIPIT_CALL pipit_embedder_run(pipit_embedder *embedder, const pipit_text *texts, size_t count,
                              const pipit_embed_options *options, pipit_tensor *vectors);
// How alike two vectors are, by the folder's measure, or else by their cosine. More is nearer.
PIPIT_API float pipit_embedder_similarity(const pipit_embedder *embedder, const float *a,
                                          const float *b, size_t dimension);

// ---- Classes of a text, or of a pair such as a question and a passage

typedef struct pipit_classifier pipit_classifier;

// `options` may be NULL.
PIPIT_CALL pipit_classifier_create(const char *name, const pipit_task_options *options,
                                   pipit_classifier **classifier);
// NULL is ignored.
PIPIT_API void pipit_classifier_destroy(pipit_classifier *classifier);
PIPIT_API const pipit_task_info *pipit_classifier_info(const pipit_classifier *classifier);
// A class's name in config.json, or NULL if it has none. Valid as long as the classifier.
PIPIT_API const char *pipit_classifier_label(const pipit_classifier *classifier, int index);
// Gives float32 `logits`, with a row for each text and a column for each class. `pairs` is NULL,
// or holds the second text of each pair.
PIPIT_CALL pipit_classifier_run(pipit_classifier *classifier, const pipit_text *texts,
                                const pipit_text *pairs, size_t count, pipit_tensor *logits);

// ---- Generation: a language model continues a text, or answers in a chat.

typedef struct pipit_generator pipit_generator;

typedef enum pipit_weights {
  PIPIT_WEIGHTS_AS_STORED = 0,
  PIPIT_WEIGHTS_INT8 = 1,  // these two quantise while loading
  PIPIT_WEIGHTS_INT4 = 2,
} pipit_weights;

// Start from {sizeof(pipit_generator_options)}: zero is the default of every other field.
typedef struct pipit_generator_options {
  size_t size;
  // The device, the precision and the threads. Its `log` also gets the generator's own notices.
  const pipit_runner_options *runner;
  size_t context;   // the most tokens of a prompt and its reply; by default at most 8192
  int64_t weights;  // a pipit_weights
} pipit_generator_options;

// How each token is chosen. Zero turns a field off.
typedef struct pipit_sampling {
  size_t size;
  double temperature;  // at 0 the likeliest token wins
  size_t top_k;
  double top_p;
  double repetition_penalty;
} pipit_sampling;

// Valid as long as its generator.
typedef struct pipit_generator_facts {
  const char *device_name;  // as pipit_runner_device_name() gives it
  size_t context, vocabulary;
  const pipit_sampling *sampling;  // that of generation_config.json
  int has_chat_template;
} pipit_generator_facts;

typedef struct pipit_message {
  const char *role;    // "system", "user" or "assistant"
  pipit_text content;  // special tokens in it stay text
} pipit_message;

// Start from {sizeof(pipit_request)}, and give one prompt: `messages`, `text` or `ids`.
typedef struct pipit_request {
  size_t size;
  const pipit_message *messages;  // the whole chat so far, for the model's chat template
  size_t message_count;
  pipit_text text;     // is continued as it is
  const int32_t *ids;  // likewise; for these the folder needs no tokenizer
  size_t id_count;

  const pipit_sampling *sampling;  // NULL takes the folder's
  uint64_t seed;                   // 0 takes the runner's, and failing that a new one
  size_t max_tokens;               // 0 takes the folder's limit, if it has one
  const pipit_text *stops;         // the reply ends before the first of these
  size_t stop_count;
  int64_t ignore_stop_tokens;  // if nonzero, the model cannot end the reply
  // Gets each piece of the reply, which is whole characters with a NUL after them, on the calling
  // thread. A failure cancels the reply, and is returned.
  pipit_status (*on_text)(void *on_text_context, pipit_text piece);
  void *on_text_context;  // kept until the reply ends
  // On the CPU, it is told how many of a long prompt's tokens are done. A failure ends the call.
  pipit_status (*progress)(void *progress_context, size_t done, size_t total);
  void *progress_context;
} pipit_request;

typedef enum pipit_stop_reason {
  PIPIT_NOT_STOPPED = 0,
  PIPIT_STOP_TOKEN = 1,  // the model ended its reply
  PIPIT_STOP_STRING = 2,
  PIPIT_STOP_MAX_TOKENS = 3,
  PIPIT_STOP_CONTEXT = 4,    // the context is full
  PIPIT_STOP_CANCELLED = 5,  // also after a failure
} pipit_stop_reason;

// The generator keeps it up to date, and its next request replaces it.
typedef struct pipit_reply {
  pipit_text text;     // without special tokens; a NUL follows it
  const int32_t *ids;  // with those that stopped it
  size_t id_count;
  const int32_t *prompt_ids;
  size_t prompt_count;
  size_t cached_count;  // of the prompt's tokens, those that an earlier turn had computed
  int64_t stop_reason;  // a pipit_stop_reason
  double prompt_ms;     // until the first token
  double token_ms;      // the mean for each later one
} pipit_reply;

// `options` may be NULL.
PIPIT_CALL pipit_generator_create(const char *name, const pipit_generator_options *options,
                                  pipit_generator **generator);
// Makes another generator, with the options and the weights of `original` but a cache of its own.
// Any thread may call it, even while `original` is at work. Either may be destroyed first.
PIPIT_CALL pipit_generator_clone(const pipit_generator *original, pipit_generator **generator);
// NULL is ignored.
PIPIT_API void pipit_generator_destroy(pipit_generator *generator);
PIPIT_API const pipit_generator_facts *pipit_generator_info(const pipit_generator *generator);

// Generates a whole reply. `*reply` is set also after a failure, and has what came before that.
// A prompt that continues the last one reuses the cache.
PIPIT_CALL pipit_generator_run(pipit_generator *generator, const pipit_request *request,
                               const pipit_reply **reply);
// The same in steps: after starting, call pipit_generator_next() until the reply has a stop_reason.
// A new request may start at any time.
PIPIT_CALL pipit_generator_start(pipit_generator *generator, const pipit_request *request,
                                 const pipit_reply **reply);
// Waits for one token. `*piece` is what it adds to the reply's text, which may be nothing.
PIPIT_CALL pipit_generator_next(pipit_generator *generator, pipit_text *piece);
// Makes the reply that is under way end with PIPIT_CANCELLED. It does nothing between replies. Any
// thread, or a signal handler, may call it. NULL is ignored.
PIPIT_API void pipit_generator_cancel(pipit_generator *generator);

// ---- Recordings, read a piece at a time. Files need libsndfile, and a change of rate needs
// libsoxr. Each is opened when it is first needed.

typedef struct pipit_audio pipit_audio;

// The recording as it is stored. Valid, and kept up to date, as long as the recording.
typedef struct pipit_audio_facts {
  int sample_rate, channels;
  double seconds;      // 0 where that is not known until all has been read, as in a pipe
  const char *damage;  // why the samples ended before the file did, or NULL
} pipit_audio_facts;

// A WAV, FLAC, Ogg, Opus or MP3 file, or another that libsndfile reads. "-" is standard input.
PIPIT_CALL pipit_audio_open(const char *path, pipit_audio **audio);
// The same from a file's bytes, which must stay unchanged until the recording is closed.
PIPIT_CALL pipit_audio_open_memory(const void *data, size_t size, pipit_audio **audio);
// Likewise from samples between -1 and 1. A frame is one sample of each channel.
PIPIT_CALL pipit_audio_open_samples(const float *samples, size_t frames, int sample_rate,
                                    int channels, pipit_audio **audio);
// NULL is ignored.
PIPIT_API void pipit_audio_close(pipit_audio *audio);
PIPIT_API const pipit_audio_facts *pipit_audio_info(const pipit_audio *audio);
// Sets the form in which the recording is read, before any of it is. If the number of channels
// changes, each is the mean of the stored ones.
PIPIT_CALL pipit_audio_convert(pipit_audio *audio, int sample_rate, int channels);
// Reads the next frames. `*got` is less than `frames` only at the end.
PIPIT_CALL pipit_audio_read(pipit_audio *audio, float *samples, size_t frames, size_t *got);

// ---- Transcription, with Whisper

typedef struct pipit_transcriber pipit_transcriber;

// Start from {sizeof(pipit_transcriber_options)}: zero is the default of every other field.
typedef struct pipit_transcriber_options {
  size_t size;
  // The device, the precision and the threads. Its `log` also gets the transcriber's own notices.
  const pipit_runner_options *runner;
  int64_t weights;  // a pipit_weights
  // Is told how much of a recording has been heard, on the calling thread. A failure ends it.
  pipit_status (*progress)(void *progress_context, double seconds);
  void *progress_context;  // kept
} pipit_transcriber_options;

// Start from {sizeof(pipit_transcribe_options)}: zero is the default of every other field.
typedef struct pipit_transcribe_options {
  size_t size;
  const char *language;  // such as "de" or "German"; NULL detects it
  int64_t translate;     // if nonzero, the text is in English
} pipit_transcribe_options;

// Valid, and kept up to date, as long as the transcriber.
typedef struct pipit_transcriber_facts {
  const char *device_name;
  // Of the current recording:
  const char *language;  // such as "de"; NULL until it is known
  double seconds;        // how much of it has been heard
  size_t tokens;         // how many the decoder has chosen
} pipit_transcriber_facts;

typedef struct pipit_segment {
  double start, end;  // in seconds
  // Never blank. It starts with a space where the language has one, so that segments can be joined.
  // A NUL follows it.
  pipit_text text;
} pipit_segment;

// `options` may be NULL.
PIPIT_CALL pipit_transcriber_create(const char *name, const pipit_transcriber_options *options,
                                    pipit_transcriber **transcriber);
// NULL is ignored.
PIPIT_API void pipit_transcriber_destroy(pipit_transcriber *transcriber);
PIPIT_API const pipit_transcriber_facts *pipit_transcriber_info(
    const pipit_transcriber *transcriber);
// Begins a recording that has not been read, and drops the rest of the last. It must stay open
// while its segments are asked for. `options` may be NULL.
PIPIT_CALL pipit_transcriber_start(pipit_transcriber *transcriber, pipit_audio *audio,
                                   const pipit_transcribe_options *options);
// Works until the next segment is ready. It is valid until the next call, and NULL at the end.
// A failure ends the recording.
PIPIT_CALL pipit_transcriber_next(pipit_transcriber *transcriber, const pipit_segment **segment);

#ifdef __cplusplus
}
#endif

#endif  // PIPIT_TASKS_H
