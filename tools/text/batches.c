#include "tools/text/batches.h"

#include "ops/core/tensor.h"

// A GPU needs this many tokens to fill it, and a CPU thread's activations should stay in cache.
#define GPU_TOKENS 16384
#define CPU_TOKENS_PER_THREAD 256
#define MOST_CPU_TOKENS 8192
// On the CPU, one more plan and run cost about as much as this many tokens.
#define CPU_RUN_COST_TOKENS 12

// Lengths are rounded up to a ladder. A GPU's plans are dear and its tokens cheap, so it has 2
// rungs to an octave, which makes 12 up to 512 tokens. On the CPU it is the other way round.
static size_t padded_length(const batch_rules *rules, size_t length) {
  if (rules->fixed_length) return rules->fixed_length;
  length = OP_MAX(length, 1);
  if (!rules->may_pad) return length;
  size_t step = rules->gpu ? 8 : 1, rungs = rules->gpu ? 2 : 16;
  while (length > 2 * rungs * step) step *= 2;
  return OP_MIN(OP_ROUND_UP(length, step), rules->max_length);
}

static size_t full_rows(const batch_rules *rules, size_t length) {
  size_t cpu_tokens = OP_MIN((size_t)rules->threads * CPU_TOKENS_PER_THREAD, MOST_CPU_TOKENS);
  size_t rows = OP_MAX((rules->gpu ? GPU_TOKENS : cpu_tokens) / length, 1);
  if (rules->fixed_rows) rows = rules->fixed_rows;
  return rules->most_texts ? OP_MIN(rows, rules->most_texts) : rows;
}

batch_shape batch_next(const batch_rules *rules, const pipit_tokens *texts, size_t left) {
  batch_shape shape = {.length = padded_length(rules, texts->count)};
  size_t full = full_rows(rules, shape.length);
  // Texts of a lower rung fill the batch up, while that is cheaper than a shape of their own.
  size_t most_waste = !rules->may_pad ? 0 : rules->gpu ? SIZE_MAX : CPU_RUN_COST_TOKENS;
  for (size_t waste = 0; shape.count < OP_MIN(full, left); shape.count++) {
    waste += shape.length - padded_length(rules, texts[shape.count].count);
    if (waste > most_waste) break;
  }
  shape.rows = rules->gpu ? 1 : shape.count;
  while (shape.rows < shape.count) shape.rows = OP_MIN(4 * shape.rows, full);
  if (rules->fixed_rows) shape.rows = rules->fixed_rows;
  return shape;
}
