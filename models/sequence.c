#include "models/sequence.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "models/decoding.h"

struct sequence {
  pipit_runner *runner;
  int64_t vocabulary, context;
  int32_t *ids;    // the tokens that were fed, and then the choices that were taken
  int64_t known;   // how many of those there are
  int64_t cached;  // the tokens that the runs so far have read, which is the latest choice's place
  int queued;
  pipit_tensor choices;  // a slot for each that may be queued, by its place
  int64_t last_count;    // of the latest run's tokens, without padding
  int32_t chunk[SEQUENCE_CHUNK];
};

static pipit_status open_sequence(sequence *s, const decoder *model,
                                  const pipit_runner_options *given) {
  pipit_runner_options options = given ? *given : (pipit_runner_options){sizeof options};
  options.output_memory = PIPIT_DEVICE;  // so that the logits stay where they are
  s->vocabulary = model->vocabulary;
  s->context = model->context;
  s->ids = calloc((size_t)s->context + 1, sizeof *s->ids);
  if (!s->ids) return MODELS_NO_MEMORY();
  MODELS_TRY(pipit_runner_create(model->model, &options, &s->runner));
  int device = pipit_runner_device_index(s->runner);
  return pipit_tensor_create(PIPIT_INT32, NET_LIST(SEQUENCE_MOST_QUEUED),
                             device < 0 ? PIPIT_HOST : PIPIT_PINNED, device < 0 ? 0 : device,
                             &s->choices);
}

pipit_status sequence_create(const decoder *model, const pipit_runner_options *options,
                             sequence **made) {
  *made = calloc(1, sizeof **made);
  if (!*made) return MODELS_NO_MEMORY();
  pipit_status status = open_sequence(*made, model, options);
  if (status == PIPIT_OK) return PIPIT_OK;
  sequence_destroy(*made);
  *made = NULL;
  return status;
}

void sequence_destroy(sequence *s) {
  if (!s) return;
  pipit_runner_destroy(s->runner);
  pipit_tensor_destroy(&s->choices);
  free(s->ids);
  free(s);
}

pipit_runner *sequence_runner(const sequence *s) { return s->runner; }

static pipit_status set_list(sequence *s, const char *name, pipit_type type, int64_t count,
                             const void *values) {
  return pipit_runner_set_state(s->runner, name,
                                &(pipit_tensor){(void *)values, type, .rank = 1, .shape = {count}});
}

pipit_status sequence_set_sampling(sequence *s, const sequence_sampling *sampling) {
  const double numbers[] = {sampling->temperature, sampling->top_k, sampling->top_p,
                            sampling->repetition_penalty};
  for (int i = 0; i < MODELS_COUNT(numbers); i++) {
    MODELS_REQUIRE(numbers[i] >= 0 && isfinite(numbers[i]),
                   "the temperature, top-k, top-p and repetition penalty must be finite, and not "
                   "negative");
  }
  MODELS_TRY(set_list(s, DECODING_SAMPLING, PIPIT_FLOAT64, MODELS_COUNT(numbers), numbers));
  return set_list(s, DECODING_SEED, PIPIT_UINT64, 1, &sampling->seed);
}

static int32_t *slot_of(const sequence *s, int64_t place) {
  return (int32_t *)s->choices.data + place % SEQUENCE_MOST_QUEUED;
}

// Reads `count` more tokens. Its input is the first `length` of the chunk.
static pipit_status run(sequence *s, int64_t count, int64_t length) {
  pipit_tensor input = {s->chunk, PIPIT_INT32, .rank = 2, .shape = {1, length}};
  pipit_tensor slot = s->choices;
  slot.data = slot_of(s, s->cached + count);
  slot.shape[0] = 1;
  MODELS_TRY(pipit_runner_set_input(s->runner, DECODING_INPUT, &input));
  MODELS_TRY(pipit_runner_set_output(s->runner, DECODING_TOKEN, &slot));
  MODELS_TRY(pipit_runner_run(s->runner));
  s->cached += count;
  s->last_count = count;
  return PIPIT_OK;
}

// Each length has a plan, and a runner keeps 32. Padding costs a GPU next to nothing, and the CPU
// as much as any token.
static int64_t padded_length(const sequence *s, int64_t count) {
  int64_t multiple = count <= 16 ? 4 : count <= 64 ? 8 : count <= 256 ? 16 : 32;
  if (pipit_runner_device_index(s->runner) >= 0) multiple = count <= 32 ? 16 : 64;
  return (count + multiple - 1) / multiple * multiple;
}

static pipit_status feed_chunk(sequence *s) {
  int64_t left = s->known - s->cached, count = left < SEQUENCE_CHUNK ? left : SEQUENCE_CHUNK;
  int64_t length = count == 1 ? 0 : padded_length(s, count);
  const int32_t *ids = s->ids + s->cached, cursor[] = {(int32_t)s->cached, (int32_t)count, *ids};
  for (int64_t i = 0; i < length; i++) s->chunk[i] = ids[i < count ? i : count - 1];
  MODELS_TRY(set_list(s, DECODING_CURSOR, PIPIT_INT32, MODELS_COUNT(cursor), cursor));
  // Each run writes its choice into the history, so the earlier chunks have spoilt it.
  if (count == left) MODELS_TRY(set_list(s, DECODING_HISTORY, PIPIT_INT32, s->context, s->ids));
  return run(s, count, length);
}

pipit_status sequence_feed(sequence *s, const int32_t *ids, int64_t count) {
  MODELS_REQUIRE(count > 0, "the prompt has no tokens");
  MODELS_REQUIRE(count <= s->context,
                 "the prompt has %" PRId64 " tokens, and the context holds %" PRId64, count,
                 s->context);
  for (int64_t i = 0; i < count; i++) {
    MODELS_REQUIRE(ids[i] >= 0 && ids[i] < s->vocabulary,
                   "the token %" PRId32 " is outside the model's vocabulary of %" PRId64, ids[i],
                   s->vocabulary);
  }
  int64_t kept = 0;
  while (kept < count - 1 && kept < s->cached && kept < s->known && ids[kept] == s->ids[kept])
    kept++;
  memmove(s->ids, ids, (size_t)count * sizeof *ids);
  s->known = count;
  s->cached = kept;
  s->queued = 0;
  pipit_status status = PIPIT_OK;
  while (status == PIPIT_OK && s->cached < count) status = feed_chunk(s);
  s->known = s->cached;
  s->queued = status == PIPIT_OK;
  return status;
}

bool sequence_can_step(const sequence *s) {
  bool has_choice = s->cached > 0 && s->known + s->queued == s->cached + 1;
  return has_choice && s->cached < s->context;
}

pipit_status sequence_step(sequence *s) {
  MODELS_REQUIRE(sequence_can_step(s), "the sequence has no choice to append, or no room for it");
  MODELS_REQUIRE(s->queued < SEQUENCE_MOST_QUEUED, "too many choices have not been taken");
  MODELS_TRY(run(s, 1, 0));
  s->queued++;
  return PIPIT_OK;
}

pipit_status sequence_take(sequence *s, int32_t *token) {
  MODELS_REQUIRE(s->queued > 0, "no choice is queued");
  pipit_status status = (s->queued > 1 ? pipit_runner_wait_previous : pipit_runner_wait)(s->runner);
  if (status != PIPIT_OK) {
    sequence_clear(s);
    return status;
  }
  *token = s->ids[s->known] = *slot_of(s, s->known);
  s->known++;
  s->queued--;
  return PIPIT_OK;
}

void sequence_clear(sequence *s) { s->known = s->cached = s->queued = 0; }

pipit_status sequence_logits(sequence *s, int64_t rows, float *logits) {
  pipit_tensor all;
  MODELS_TRY(pipit_runner_get_output(s->runner, DECODING_LOGITS, &all));
  int64_t real = all.shape[1] == 1 ? 1 : s->last_count;
  MODELS_REQUIRE(rows > 0 && rows <= real, "the latest run gave logits for %" PRId64 " tokens",
                 real);
  pipit_tensor to = {logits, PIPIT_FLOAT32, .rank = 1, .shape = {rows * s->vocabulary}}, from = to;
  from.data = (float *)all.data + (real - rows) * s->vocabulary;
  from.memory = all.memory;
  from.device = all.device;
  return pipit_tensor_copy(&to, &from);
}
