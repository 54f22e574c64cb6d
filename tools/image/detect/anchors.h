// The output of a YOLO detector: a box and class scores for each of thousands of anchors. Few of
// them score well, so a GPU decodes them where they lie, and sends the host only those few.
#ifndef TOOLS_IMAGE_DETECT_ANCHORS_H
#define TOOLS_IMAGE_DETECT_ANCHORS_H

#include "ops/core/element.h"

OP_BEGIN_C

// A box before suppression, in the pixels of the model's input.
typedef struct candidate {
  float left, top, right, bottom, score;
  int index;  // of the class
  int row;    // of the output, which orders equal scores
} candidate;

enum { FINEST_STRIDE = 8 };

// An anchor's features are a centre, a size, perhaps an objectness, and a score for each class.
typedef struct anchor_table {
  const void *data;
  pipit_type type;  // float32 or float16
  int count, classes;
  int64_t anchor_stride, feature_stride;
  bool has_objectness;
  // YOLOX's boxes count from a cell of a grid, and in that grid's stride. Each grid has cells twice
  // as large as the one before.
  bool on_grids;
  int width, height;  // of the input
  float min_score;
} anchor_table;

OP_INLINE candidate candidate_around(float x, float y, float width, float height) {
  candidate box = {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  return box;
}

OP_INLINE float anchor_feature(const anchor_table *table, int anchor, int feature) {
  return op_load_float(table->data, table->type,
                       anchor * table->anchor_stride + feature * table->feature_stride);
}

// YOLOX can also be exported to give pixels. The last anchor, at the bottom right, shows which.
OP_INLINE bool anchors_are_on_grids(const anchor_table *table) {
  return table->on_grids && !(2 * anchor_feature(table, table->count - 1, 0) > table->width &&
                              2 * anchor_feature(table, table->count - 1, 1) > table->height);
}

OP_INLINE candidate anchor_box(const anchor_table *table, int anchor) {
  float x = anchor_feature(table, anchor, 0), y = anchor_feature(table, anchor, 1);
  float width = anchor_feature(table, anchor, 2), height = anchor_feature(table, anchor, 3);
  if (!anchors_are_on_grids(table)) return candidate_around(x, y, width, height);
  int stride = FINEST_STRIDE, cell = anchor;
  for (int cells; cell >= (cells = (table->width / stride) * (table->height / stride));) {
    cell -= cells;
    stride *= 2;
  }
  int column = cell % (table->width / stride), row = cell / (table->width / stride);
  return candidate_around((x + column) * stride, (y + row) * stride, expf(width) * stride,
                          expf(height) * stride);
}

// Whether the anchor's best class scores enough. A NaN never does.
OP_INLINE bool anchor_decode(const anchor_table *table, int anchor, candidate *found) {
  float objectness = table->has_objectness ? anchor_feature(table, anchor, 4) : 1, best = 0;
  if (!(objectness > table->min_score)) return false;
  int first = 4 + table->has_objectness, index = 0;
  for (int i = 0; i < table->classes; i++) {
    float score = anchor_feature(table, anchor, first + i);
    index = score > best ? i : index;
    best = score > best ? score : best;
  }
  if (!(best * objectness > table->min_score)) return false;
  *found = anchor_box(table, anchor);
  found->score = best * objectness;
  found->index = index;
  found->row = anchor;
  return true;
}

// Queues a kernel on the current card. It sets a bit in `passed` for each anchor that scores
// enough, and writes that anchor's own place in `found`. Both are in pinned memory.
PIPIT_MUST_USE pipit_status anchors_decode_on_gpu(const anchor_table *table, uint32_t *passed,
                                                  candidate *found, void *stream);

OP_END_C

#endif  // TOOLS_IMAGE_DETECT_ANCHORS_H
