// Random numbers from Philox4x32-10, a function of a key and a counter.
//
// A plan has one pipit.RandomState step, which copies the runner's op_random into the arena and
// advances it. Each pipit.Random step reads that copy as an ordinary input. So parallel branches
// never touch the runner's counter, and each replay of a CUDA graph draws anew.
#ifndef OPS_RANDOM_RANDOM_H
#define OPS_RANDOM_RANDOM_H

#include "ops/core/each.h"

OP_BEGIN_C

typedef enum random_distribution {
  RANDOM_UNIFORM,
  RANDOM_NORMAL,
  RANDOM_GUMBEL,
} random_distribution;

typedef struct random_params {
  random_distribution distribution;
  float low, high, mean, scale;
  uint32_t stream;  // tells apart the nodes of one plan; below 2^24
  uint32_t own_seed;
  bool has_own_seed;
} random_params;

typedef struct random_job {
  random_params params;
  const op_random *state;
  void *y;
  pipit_type type;
  int64_t count;
} random_job;

typedef struct random_state_job {
  op_random *runner, *copy;
} random_state_job;

random_job random_job_make(const op_call *call);
extern const op_kernel random_cuda_kernel, random_state_cuda_kernel;

OP_END_C

OP_INLINE void random_philox(uint32_t words[4], uint64_t seed) {
  uint32_t key[] = {(uint32_t)seed, (uint32_t)(seed >> 32)};
  for (int round = 0; round < 10; round++, key[0] += 0x9e3779b9, key[1] += 0xbb67ae85) {
    uint64_t first = words[0] * (uint64_t)0xd2511f53, second = words[2] * (uint64_t)0xcd9e8d57;
    words[0] = (uint32_t)(second >> 32) ^ words[1] ^ key[0];
    words[1] = (uint32_t)second;
    words[2] = (uint32_t)(first >> 32) ^ words[3] ^ key[1];
    words[3] = (uint32_t)first;
  }
}

// Strictly between 0 and 1, so that logarithms are finite.
OP_INLINE double random_unit(const uint32_t words[2]) {
  return ((double)((uint64_t)words[0] << 20 | words[1] >> 12) + 0.5) * 0x1p-52;
}

// Makes elements 2 * pair and 2 * pair + 1.
OP_INLINE void random_pair(const random_job *job, int64_t pair) {
  const random_params *p = &job->params;
  uint64_t draws = job->state->draws;
  uint32_t words[] = {(uint32_t)pair, (uint32_t)(pair >> 32) | p->stream << 8, (uint32_t)draws,
                      (uint32_t)(draws >> 32)};
  random_philox(words, p->has_own_seed ? p->own_seed : job->state->seed);
  double values[] = {random_unit(words), random_unit(words + 2)};
  if (p->distribution == RANDOM_NORMAL) {  // Box and Muller's transform
    double radius = p->scale * sqrt(-2 * log(values[0])), angle = 2 * M_PI * values[1];
    values[0] = p->mean + radius * cos(angle);
    values[1] = p->mean + radius * sin(angle);
  }
  for (int64_t i = 2 * pair; i < OP_MIN(2 * pair + 2, job->count); i++) {
    double value = i & 1 ? values[1] : values[0];
    if (p->distribution == RANDOM_GUMBEL) value = -log(-log(value));
    if (p->distribution == RANDOM_UNIFORM) value = p->low + value * ((double)p->high - p->low);
    op_store_double(job->y, job->type, i, value);
    // The range leaves out its upper end, which rounding may reach.
    if (p->distribution == RANDOM_UNIFORM && op_load_double(job->y, job->type, i) == p->high) {
      op_store_double(job->y, job->type, i, p->low);
    }
  }
}

OP_INLINE void random_advance(const random_state_job *job, int64_t index) {
  job->copy->seed = job->runner ? job->runner->seed : 0;
  job->copy->draws = job->runner ? job->runner->draws++ : 0;
}

#endif  // OPS_RANDOM_RANDOM_H
