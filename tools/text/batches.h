// Cuts texts that are sorted by length into batches of a few shapes.
#ifndef TOOLS_TEXT_BATCHES_H
#define TOOLS_TEXT_BATCHES_H

#include <pipit_tasks.h>
#include <stdbool.h>

typedef struct batch_rules {
  bool gpu;
  int threads;
  bool may_pad;  // false where padding would change a text's result
  size_t max_length;
  size_t most_texts;                // 0 sets no limit
  size_t fixed_rows, fixed_length;  // of the model's inputs; 0 where they are dynamic
} batch_rules;

typedef struct batch_shape {
  size_t count;         // of texts
  size_t rows, length;  // with the padding
} batch_shape;

// The batch that starts at `texts`, of which `left` remain. The longest comes first.
batch_shape batch_next(const batch_rules *rules, const pipit_tokens *texts, size_t left);

#endif  // TOOLS_TEXT_BATCHES_H
