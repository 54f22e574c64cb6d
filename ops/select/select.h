// Operators whose result's size depends on the data. NonZero and NonMaxSuppression give flat
// indices, in an output with room for the most that there can be, and how many they wrote. Once the
// host knows that number, pipit.Unravel turns the indices into the coordinates that ONNX wants.
#ifndef OPS_SELECT_SELECT_H
#define OPS_SELECT_SELECT_H

#include "ops/core/lines.h"
#include "ops/core/op.h"

OP_BEGIN_C

enum { SELECT_INDICES, SELECT_COUNT };  // outputs: int32, and one int64
enum { NMS_BOXES, NMS_SCORES, NMS_LIMIT, NMS_IOU_THRESHOLD, NMS_SCORE_THRESHOLD, NMS_INPUTS };

typedef struct nms_params {
  int limit;  // on the boxes of one image and class
  int centre_boxes;
  float iou_threshold;
} nms_params;

// A line is the scores of one image and class.
typedef struct nms_job {
  nms_params params;
  pipit_tensor boxes, scores;
  op_elements score_threshold;  // without data if there is none
  int lines, length;
} nms_job;

typedef struct __attribute__((aligned(16))) nms_box {
  float low[2], high[2];
} nms_box;

typedef struct unravel_params {
  int rank, as_rows;  // each index gives a row of the result, and not a column
  int sizes[PIPIT_MAX_RANK];
} unravel_params;

typedef struct unravel_job {
  unravel_params params;
  const int32_t *indices;
  int64_t *coordinates;
  int64_t count;
} unravel_job;

nms_job nms_job_make(const op_call *call);
unravel_job unravel_job_make(const op_call *call);

extern const op_kernel nonzero_cuda, nms_cuda, unravel_cuda;

OP_END_C

// It is never fused with a sum, so that both devices choose the same boxes.
OP_INLINE float nms_multiply(float a, float b) {
#ifdef __CUDA_ARCH__
  return __fmul_rn(a, b);
#else
  return a * b;
#endif
}

// No score up to this is a candidate. With no threshold it is NaN.
OP_INLINE float nms_score_threshold(const nms_job *job) {
  return job->score_threshold.data ? (float)op_elements_get(job->score_threshold, 0) : NAN;
}

OP_INLINE bool nms_is_candidate(float score, float threshold) {
  return !isnan(score) && !(score <= threshold);
}

OP_INLINE int64_t nms_line_start(const nms_job *job, int line) {
  int classes = (int)job->scores.shape[1];
  return line / classes * job->scores.strides[0] + line % classes * job->scores.strides[1];
}

OP_INLINE nms_box nms_box_at(const nms_job *job, int line, int index) {
  const pipit_tensor *boxes = &job->boxes;
  int64_t at = line / (int)job->scores.shape[1] * boxes->strides[0] + index * boxes->strides[1];
  nms_box box;
  for (int axis = 0; axis < 2; axis++) {
    float a = op_load_float(boxes->data, boxes->type, at + axis * boxes->strides[2]);
    float b = op_load_float(boxes->data, boxes->type, at + (axis + 2) * boxes->strides[2]);
    box.low[axis] = job->params.centre_boxes ? a - nms_multiply(b, 0.5f) : OP_MIN(a, b);
    box.high[axis] = job->params.centre_boxes ? a + nms_multiply(b, 0.5f) : OP_MAX(a, b);
  }
  return box;
}

OP_INLINE float nms_area(nms_box box) {
  return nms_multiply(box.high[0] - box.low[0], box.high[1] - box.low[1]);
}

// A quick test with no branch. Only a box that touches another can suppress it.
OP_INLINE bool nms_touches(nms_box a, nms_box b) {
  return (a.high[0] > b.low[0]) & (b.high[0] > a.low[0]) & (a.high[1] > b.low[1]) &
         (b.high[1] > a.low[1]);
}

OP_INLINE bool nms_suppresses(nms_box kept, nms_box box, float iou_threshold) {
  float height = OP_MIN(kept.high[0], box.high[0]) - OP_MAX(kept.low[0], box.low[0]);
  float width = OP_MIN(kept.high[1], box.high[1]) - OP_MAX(kept.low[1], box.low[1]);
  if (height <= 0 || width <= 0) return false;
  float shared = nms_multiply(height, width);
  return shared / (nms_area(kept) + nms_area(box) - shared) > iou_threshold;
}

OP_INLINE void unravel_index(const unravel_job *job, int64_t i) {
  const unravel_params *params = &job->params;
  for (int axis = params->rank - 1, rest = job->indices[i]; axis >= 0; axis--) {
    int64_t at = params->as_rows ? i * params->rank + axis : axis * job->count + i;
    job->coordinates[at] = rest % params->sizes[axis];
    rest /= params->sizes[axis];
  }
}

#endif  // OPS_SELECT_SELECT_H
