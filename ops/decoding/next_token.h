// pipit.NextToken: chooses a sequence's next token from its logits, and moves the cursor on to it.
//
// The sequence so far is the first `position + count` tokens of the history. As in transformers:
// 1. Each of those tokens has its logit penalised, once. A NaN counts as minus infinity.
// 2. At a temperature of 0, the first of the highest scores wins. Otherwise:
// 3. Top-k keeps the scores that fewer than k others exceed.
// 4. Top-p keeps those of the rest whose betters have less than p of the rest's probability.
// 5. The first of the highest next_token_noisy() among those wins, which is a draw from them.
#ifndef OPS_DECODING_NEXT_TOKEN_H
#define OPS_DECODING_NEXT_TOKEN_H

#include "ops/decoding/decoding.h"
#include "ops/random/random.h"

OP_BEGIN_C

// The result is one int32. The cursor and the history are state.
enum {
  NEXT_LOGITS,    // one row, of any rank
  NEXT_CURSOR,    // int32: a next_cursor
  NEXT_HISTORY,   // int32 [capacity]
  NEXT_SAMPLING,  // float64: a next_sampling
  NEXT_SEED,      // one uint64
  NEXT_INPUTS
};

typedef struct next_cursor {
  int32_t position, count;  // of the tokens that this run has read
  int32_t token;            // the latest that was chosen
} next_cursor;

// Zero turns each of them off, and so does a top_p of 1 or more.
typedef struct next_sampling {
  double temperature, top_k, top_p, penalty;
} next_sampling;

typedef struct next_job {
  const void *logits;
  pipit_type type;
  int vocabulary, capacity;
  next_cursor *cursor;
  int32_t *history, *token;
  const next_sampling *sampling;
  const uint64_t *seed;
} next_job;

pipit_status next_token_infer(op_attrs attrs, op_call *call);
next_job next_job_make(const op_call *call);

extern const op_kernel next_token_cuda, next_token_radix, next_token_reference;

OP_END_C

// The place of the token that is being chosen. The history before it may hold any numbers.
OP_INLINE int next_token_place(const next_job *job) {
  int64_t place = (int64_t)job->cursor->position + job->cursor->count;
  return (int)OP_MIN(OP_MAX(place, 0), job->capacity);
}

OP_INLINE float next_token_score(const next_job *job, int token, bool repeated) {
  float logit = op_load_float(job->logits, job->type, token);
  float penalty = (float)job->sampling->penalty;
  if (repeated && penalty > 0) logit = logit < 0 ? logit * penalty : logit / penalty;
  return isnan(logit) ? -INFINITY : logit;
}

// The logarithm of a token's probability, relative to the best one's.
OP_INLINE float next_token_tempered(const next_job *job, float score, float highest) {
  return score == highest ? 0 : (score - highest) / (float)job->sampling->temperature;
}

// The noise is above -3, and below this.
#define NEXT_MOST_NOISE 17

// Adds Gumbel noise, which depends on nothing but the seed, the place and the token.
OP_INLINE float next_token_noisy(float tempered, uint64_t seed, int place, int token) {
  uint32_t words[] = {(uint32_t)token, (uint32_t)place, 0, 0};
  random_philox(words, seed);
  return tempered - logf(-logf(((float)(words[0] >> 9) + 0.5f) * 0x1p-23f));
}

// One thread calls this, once all have read the cursor and the history.
OP_INLINE void next_token_finish(const next_job *job, int token) {
  int place = next_token_place(job);
  if (place < job->capacity) job->history[place] = token;
  job->cursor->position = place;
  job->cursor->count = job->cursor->count != 0;
  job->cursor->token = *job->token = token;
}

#endif  // OPS_DECODING_NEXT_TOKEN_H
