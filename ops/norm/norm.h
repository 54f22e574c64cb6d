// Normalising each row by its own statistics. A row is a run of neighbouring axes.
//
// "Softmax" and "LogSoftmax" are ONNX's. "pipit.RowNorm" has the attributes `kind` (a norm_kind),
// `axis` (the row's first, default -1), `axis_count` (default: all that follow) and `epsilon`:
//   sum = x + residual;  y = normalised(sum) * scale + bias
// Scale and bias have one element for each of the row's. The residual broadcasts to x, along all of
// the row's axes or none.
#ifndef OPS_NORM_NORM_H
#define OPS_NORM_NORM_H

#include "ops/core/lines.h"
#include "ops/core/op.h"

OP_BEGIN_C

enum { NORM_X, NORM_SCALE, NORM_BIAS, NORM_RESIDUAL, NORM_INPUTS };
enum { NORM_Y, NORM_SUM, NORM_MEAN, NORM_INVERSE_DEVIATION, NORM_OUTPUTS };

typedef enum norm_kind {
  NORM_LAYER,
  NORM_RMS,
  NORM_L1,
  NORM_L2,
  NORM_SOFTMAX,
  NORM_LOG_SOFTMAX,
} norm_kind;

typedef struct norm_params {
  norm_kind kind;
  int first_axis, end_axis;
  float epsilon;
} norm_params;

// The operands of norm_job.rows. The sum lies as y does, and both statistics lie alike.
enum { NORM_AT_X, NORM_AT_Y, NORM_AT_RESIDUAL, NORM_AT_STATISTICS };

typedef struct norm_job {
  norm_kind kind;
  float epsilon;
  op_elements x, scale, bias, residual, y, sum, mean, inverse_deviation;
  op_lines rows;
} norm_job;

// Makes each row evenly strided, and lays the outputs out as x is.
void norm_arrange(op_call *call, const op_target *target);
norm_job norm_job_make(const op_call *call);

extern const op_kernel norm_cuda_teams, norm_cuda_each, norm_cudnn_softmax;

OP_END_C

OP_INLINE double norm_input(const norm_job *job, const int64_t *start, int64_t i) {
  const int64_t *steps = job->rows.steps;
  double x = op_elements_get(job->x, start[NORM_AT_X] + i * steps[NORM_AT_X]);
  if (!job->residual.data) return x;
  return x + op_elements_get(job->residual, start[NORM_AT_RESIDUAL] + i * steps[NORM_AT_RESIDUAL]);
}

// Three passes: the centre (mean or maximum), the spread around it, and the results.
OP_INLINE void norm_row(const norm_job *job, int64_t row) {
  int64_t start[OP_WALK_OPERANDS], length = job->rows.length;
  op_walk_offsets(&job->rows.starts, row, start);
  norm_kind kind = job->kind;
  bool softmax = kind >= NORM_SOFTMAX;
  double centre = softmax ? -INFINITY : 0, spread = 0;
  for (int64_t i = 0; i < length && (softmax || kind == NORM_LAYER); i++) {
    double x = norm_input(job, start, i);
    centre = softmax ? fmax(centre, x) : centre + x;
  }
  if (kind == NORM_LAYER) centre /= (double)length;
  for (int64_t i = 0; i < length; i++) {
    double x = norm_input(job, start, i) - centre;
    spread += softmax ? exp(x) : kind == NORM_L1 ? fabs(x) : x * x;
  }
  if (kind <= NORM_RMS) spread = sqrt(spread / (double)length + job->epsilon);
  if (kind == NORM_L2) spread = sqrt(spread);
  if (kind == NORM_LOG_SOFTMAX) spread = log(spread);
  if ((kind == NORM_L1 || kind == NORM_L2) && spread == 0) spread = 1;
  for (int64_t i = 0; i < length; i++) {
    int64_t to = start[NORM_AT_Y] + i * job->rows.steps[NORM_AT_Y];
    double x = norm_input(job, start, i), y = x - centre;
    y = kind == NORM_LOG_SOFTMAX ? y - spread : (softmax ? exp(y) : y) / spread;
    if (job->scale.data) y *= op_elements_get(job->scale, i);
    if (job->bias.data) y += op_elements_get(job->bias, i);
    if (job->sum.data) op_elements_set(job->sum, to, x);
    op_elements_set(job->y, to, y);
  }
  int64_t at = start[NORM_AT_STATISTICS];
  if (job->mean.data) op_elements_set(job->mean, at, centre);
  if (job->inverse_deviation.data) op_elements_set(job->inverse_deviation, at, 1 / spread);
}

#endif  // OPS_NORM_NORM_H
