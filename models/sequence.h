// A sequence of tokens on a decoder: a runner, and the cache that it owns. Sequences of one decoder
// share its weights, and each keeps the model alive.
//
// Feeding and stepping each queue the choice of one token, which sequence_take() waits for. A step
// needs nothing from the host, so it can be queued before the token that it reads has been taken.
#ifndef MODELS_SEQUENCE_H
#define MODELS_SEQUENCE_H

#include "models/decoder.h"

#define SEQUENCE_MOST_QUEUED 2  // choices that have not been taken
#define SEQUENCE_CHUNK 512      // the most tokens in one run

typedef struct sequence sequence;

// Zero turns each of them off. At a temperature of 0 the choice is greedy.
typedef struct sequence_sampling {
  double temperature, top_k, top_p, repetition_penalty;
  uint64_t seed;  // with a token's place, it decides the draw
} sequence_sampling;

// `options` may be NULL.
PIPIT_MUST_USE pipit_status sequence_create(const decoder *model,
                                            const pipit_runner_options *options, sequence **made);
void sequence_destroy(sequence *s);  // NULL is ignored
// For its device's name, and for cancelling. After any failure, feed again.
pipit_runner *sequence_runner(const sequence *s);

// It holds for the choices that are queued from now on.
PIPIT_MUST_USE pipit_status sequence_set_sampling(sequence *s, const sequence_sampling *sampling);
// Makes `ids` the whole sequence, and queues the choice of the token after them. Only the tokens
// after those that the cache already holds are computed, and always the last. Choices that were not
// taken are dropped. `count` is from 1 to the context.
PIPIT_MUST_USE pipit_status sequence_feed(sequence *s, const int32_t *ids, int64_t count);
// Whether the context has room for the latest choice, which a step needs.
bool sequence_can_step(const sequence *s);
// Appends the latest choice, and queues the next.
PIPIT_MUST_USE pipit_status sequence_step(sequence *s);
// Waits for the oldest choice that has not been taken.
PIPIT_MUST_USE pipit_status sequence_take(sequence *s, int32_t *token);
// Forgets what the cache holds, so that the next feed computes all of its tokens.
void sequence_clear(sequence *s);

// Waits, and copies the logits of the last `rows` tokens of the latest run. More than one row takes
// `all_logits`.
PIPIT_MUST_USE pipit_status sequence_logits(sequence *s, int64_t rows, float *logits);

#endif  // MODELS_SEQUENCE_H
