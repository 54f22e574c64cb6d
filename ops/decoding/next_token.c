// pipit.NextToken on the CPU. Top-k and top-p both find the lowest score that is kept: the
// reference by sorting, and the quick kernel a few bits at a time.
#include "ops/decoding/next_token.h"

#include <stdlib.h>

static pipit_status check_input(const op_call *call, int index, const char *name, pipit_type type,
                                size_t bytes) {
  const pipit_tensor *input = &call->inputs[index];
  OP_REQUIRE(input->type == type && op_tensor_bytes(input) == bytes,
             "the %s must be %zu of the type %s", name, bytes / pipit_type_size(type),
             pipit_type_name(type));
  return PIPIT_OK;
}

pipit_status next_token_infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *logits = &call->inputs[NEXT_LOGITS], *history = &call->inputs[NEXT_HISTORY];
  int64_t vocabulary = pipit_tensor_count(logits);
  OP_REQUIRE(logits->rank > 0 && logits->shape[logits->rank - 1] == vocabulary && vocabulary > 0 &&
                 vocabulary <= 1 << 24,
             "the logits must be one row of 1 to 2^24, not %s", op_shape_text(logits).text);
  OP_REQUIRE(history->type == PIPIT_INT32 && history->rank == 1 && history->shape[0] <= 1 << 29,
             "the history must be a list of at most 2^29 of the type int32");
  OP_TRY(check_input(call, NEXT_CURSOR, "cursor", PIPIT_INT32, sizeof(next_cursor)));
  OP_TRY(check_input(call, NEXT_SAMPLING, "sampling", PIPIT_FLOAT64, sizeof(next_sampling)));
  OP_TRY(check_input(call, NEXT_SEED, "seed", PIPIT_UINT64, sizeof(uint64_t)));
  call->outputs[0] = op_tensor(PIPIT_INT32, 1, &(int64_t){1});
  return PIPIT_OK;
}

next_job next_job_make(const op_call *call) {
  const pipit_tensor *in = call->inputs;
  return (next_job){in[NEXT_LOGITS].data,
                    in[NEXT_LOGITS].type,
                    (int)pipit_tensor_count(&in[NEXT_LOGITS]),
                    (int)in[NEXT_HISTORY].shape[0],
                    in[NEXT_CURSOR].data,
                    in[NEXT_HISTORY].data,
                    call->outputs[0].data,
                    in[NEXT_SAMPLING].data,
                    in[NEXT_SEED].data};
}

typedef struct candidate {
  float score, weight;
} candidate;

// Gives the lowest score whose betters weigh less than `limit`. It may rearrange the candidates.
typedef float find_lowest(candidate *candidates, int count, double limit);

static int better_first(const void *a, const void *b) {
  float x = ((const candidate *)a)->score, y = ((const candidate *)b)->score;
  return (x < y) - (x > y);
}

static float lowest_by_sorting(candidate *candidates, int count, double limit) {
  qsort(candidates, (size_t)count, sizeof *candidates, better_first);
  int last = 0;
  for (double sum = candidates[0].weight; last + 1 < count && sum < limit;) {
    sum += candidates[++last].weight;
  }
  return candidates[last].score;
}

// Better scores have lower ranks.
static uint32_t rank_of(float score) {
  uint32_t bits;
  memcpy(&bits, &score, sizeof bits);
  return bits >> 31 ? bits : INT32_MAX - bits;
}

static float lowest_by_radix(candidate *candidates, int count, double limit) {
  enum { BITS = 8, BINS = 1 << BITS };
  double betters = 0;
  for (int shift = 32 - BITS; shift >= 0; shift -= BITS) {
    double weights[BINS] = {0};
    uint32_t bin = BINS, last = 0;
    for (int i = 0; i < count; i++) {
      uint32_t own = rank_of(candidates[i].score) >> shift & (BINS - 1);
      weights[own] += candidates[i].weight;
      bin = OP_MIN(bin, own);
      last = OP_MAX(last, own);
    }
    while (bin < last && betters + weights[bin] < limit) betters += weights[bin++];
    int kept = 0;
    for (int i = 0; i < count; i++) {
      if ((rank_of(candidates[i].score) >> shift & (BINS - 1)) == bin)
        candidates[kept++] = candidates[i];
    }
    count = kept;
  }
  return candidates[0].score;
}

static float lowest_kept(const next_job *job, const float *scores, float highest,
                         candidate *candidates, find_lowest *find) {
  const next_sampling *sampling = job->sampling;
  float lowest = -INFINITY;
  if (sampling->top_k >= 1 && sampling->top_k < job->vocabulary) {
    for (int i = 0; i < job->vocabulary; i++) candidates[i] = (candidate){scores[i], 1};
    lowest = find(candidates, job->vocabulary, floor(sampling->top_k));
  }
  if (!(sampling->top_p > 0 && sampling->top_p < 1)) return lowest;
  int count = 0;
  double total = 0;
  for (int i = 0; i < job->vocabulary; i++) {
    if (scores[i] < lowest) continue;
    candidates[count] = (candidate){scores[i], expf(next_token_tempered(job, scores[i], highest))};
    total += candidates[count++].weight;
  }
  return find(candidates, count, sampling->top_p * total);
}

static pipit_status choose(const op_call *call, find_lowest *find) {
  next_job job = next_job_make(call);
  int place = next_token_place(&job), best = 0;
  float *scores = call->workspace, highest = -INFINITY;
  for (int i = 0; i < job.vocabulary; i++) scores[i] = next_token_score(&job, i, false);
  for (int i = 0; i < place; i++) {
    int token = job.history[i];
    if (token >= 0 && token < job.vocabulary) scores[token] = next_token_score(&job, token, true);
  }
  for (int i = 0; i < job.vocabulary; i++) {
    if (scores[i] > highest) highest = scores[best = i];
  }
  if (job.sampling->temperature > 0) {
    float lowest = lowest_kept(&job, scores, highest, (candidate *)(scores + job.vocabulary), find);
    float leading = next_token_noisy(0, *job.seed, place, best);
    for (int i = 0; i < job.vocabulary; i++) {
      float tempered = next_token_tempered(&job, scores[i], highest);
      if (scores[i] < lowest || tempered + NEXT_MOST_NOISE < leading) continue;
      float noisy = next_token_noisy(tempered, *job.seed, place, i);
      if (noisy < leading || (noisy == leading && i > best) || isnan(noisy)) continue;
      leading = noisy;
      best = i;
    }
  }
  next_token_finish(&job, best);
  return PIPIT_OK;
}

static void arrange(op_call *call, const op_target *target) {
  for (int i = 0; i < call->input_count; i++) op_layout_dense(&call->inputs[i]);
  call->workspace_size =
      (size_t)pipit_tensor_count(&call->inputs[NEXT_LOGITS]) * (sizeof(float) + sizeof(candidate));
}

static pipit_status run_radix(const op_call *call, const op_context *context) {
  return choose(call, lowest_by_radix);
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  return choose(call, lowest_by_sorting);
}

const op_kernel next_token_radix = {"next_token_radix", OP_CPU, NULL, arrange, run_radix};
const op_kernel next_token_reference = {"next_token_reference", OP_REFERENCE, NULL, arrange,
                                        run_reference};
