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

// ---- Recordings, read a piece at a time. Files need libsndfile, and a change of rate needs
// libsoxr. Each is opened when it is first needed.

typedef struct pipit_audio pipit_audio;

// The recording as it is stored. Valid, and kept up to date, as long as the recording.
typedef struct pipit_audio_info {
  int sample_rate, channels;
  double seconds;      // 0 where that is not known until all has been read, as in a pipe
  const char *damage;  // why the samples ended before the file did, or NULL
} pipit_audio_info;

// A WAV, FLAC, Ogg, Opus or MP3 file, or another that libsndfile reads. "-" is standard input.
PIPIT_CALL pipit_audio_open(const char *path, pipit_audio **audio);
// The same from a file's bytes, which must stay unchanged until the recording is closed.
PIPIT_CALL pipit_audio_open_memory(const void *data, size_t size, pipit_audio **audio);
// Likewise from samples between -1 and 1. A frame is one sample of each channel.
PIPIT_CALL pipit_audio_open_samples(const float *samples, size_t frames, int sample_rate,
                                    int channels, pipit_audio **audio);
// NULL is ignored.
PIPIT_API void pipit_audio_close(pipit_audio *audio);
PIPIT_API const pipit_audio_info *pipit_audio_get_info(const pipit_audio *audio);
// Sets the form in which the recording is read, before any of it is. If the number of channels
// changes, each is the mean of the stored ones.
PIPIT_CALL pipit_audio_convert(pipit_audio *audio, int sample_rate, int channels);
// Reads the next frames. `*got` is less than `frames` only at the end.
PIPIT_CALL pipit_audio_read(pipit_audio *audio, float *samples, size_t frames, size_t *got);

// ---- Transcription, with Whisper

typedef struct pipit_transcriber pipit_transcriber;

// Start from {sizeof(pipit_transcribe_options)}: zero is the default of every other field.
typedef struct pipit_transcribe_options {
  size_t size;
  const char *language;  // such as "de" or "German"; NULL detects it
  int64_t translate;     // if nonzero, the text is in English
} pipit_transcribe_options;

// Valid, and kept up to date, as long as the transcriber.
typedef struct pipit_transcriber_info {
  const char *device_name;
  // Of the current recording:
  const char *language;  // such as "de"; NULL until it is known
  double seconds;        // how much of it has been heard
  size_t tokens;         // how many the decoder has chosen
} pipit_transcriber_info;

typedef struct pipit_segment {
  double start, end;  // in seconds
  // Never blank. It starts with a space where the language has one, so that segments can be joined.
  // A NUL follows it.
  pipit_text text;
} pipit_segment;

// `options` may be NULL. Its `progress` is told the whole seconds that have been heard. Its `model`
// and `batch` must be zero.
PIPIT_CALL pipit_transcriber_create(const char *name, const pipit_task_options *options,
                                    pipit_transcriber **transcriber);
// NULL is ignored.
PIPIT_API void pipit_transcriber_destroy(pipit_transcriber *transcriber);
PIPIT_API const pipit_transcriber_info *pipit_transcriber_get_info(const pipit_transcriber *task);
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
