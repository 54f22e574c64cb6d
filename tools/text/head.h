// A head is a second, small model, which turns a model's output into one float32 row for each text.
// It runs on the model's device, so that only those rows come back from a GPU.
#ifndef TOOLS_TEXT_HEAD_H
#define TOOLS_TEXT_HEAD_H

#include "engine/pipit.h"
#include "ops/core/tensor.h"

#define HEAD_INPUT "x"
#define HEAD_OUTPUT "rows"

// In the order in which sentence-transformers joins the modes of its older configs.
typedef enum pooling {
  POOLING_CLS,
  POOLING_MAX,
  POOLING_MEAN,
  POOLING_MEAN_SQRT_LEN,
  POOLING_WEIGHTED_MEAN,
  POOLING_LAST_TOKEN,
  POOLING_COUNT,
} pooling;

// As sentence-transformers spells them; NULL ends the list. A head's input for a mode has its name.
extern const char *const pooling_names[];

// Fills one row of a mode's input, which is float32 of rows x length x 1. Of the `length` tokens,
// those in [first, end) are pooled.
void pooling_fill(pooling mode, size_t first, size_t end, size_t length, float *row);

// Each step reads the result of the one before it. The first failure is kept for head_finish().
typedef struct head {
  pipit_builder *builder;
  pipit_status status;
  op_text last;  // the name of the last step's result
  int name_count;
} head;

head head_start(void);
// From rows x length x width, joins one vector for each of the different modes.
void head_pool(head *h, const pooling *modes, int count);
// `bias` may be NULL. `activation` is an ONNX operator.
void head_dense(head *h, const pipit_tensor *weight, const pipit_tensor *bias,
                const char *activation);
void head_normalize(head *h);
void head_keep_first(head *h, size_t columns);
// Frees the head in any case.
PIPIT_MUST_USE pipit_status head_finish(head *h, pipit_model **model);

#endif  // TOOLS_TEXT_HEAD_H
