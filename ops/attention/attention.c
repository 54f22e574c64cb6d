#include "ops/attention/attention.h"

#include <limits.h>

#include "ops/core/element.h"
#include "ops/gemm/product.h"

bool attention_fits(const pipit_tensor *q, const pipit_tensor *k) {
  int rank = q->rank;
  if (rank < 2 || rank > ATTENTION_LEADING_AXES + 2 || k->rank != rank) return false;
  pipit_tensor like_q = *k;
  like_q.shape[rank - 2] = q->shape[rank - 2];
  int64_t width = q->shape[rank - 1];
  return op_same_shape(q, &like_q) && width <= ATTENTION_MAX_WIDTH &&
         width % ATTENTION_WIDTH_MULTIPLE == 0 && pipit_tensor_count(k) > 0 &&
         OP_MAX(pipit_tensor_count(q), pipit_tensor_count(k)) < INT_MAX;
}

float attention_hiding_fill(const attention_params *params) {
  float largest_score = fabsf(params->scale) * ATTENTION_MAX_WIDTH * OP_HALF_MAX * OP_HALF_MAX;
  // A finite fill in a score's place would outweigh the -infinite scores of an infinite query.
  return params->mask_fills ? -INFINITY : -4 * (largest_score + OP_HALF_MAX);
}

static pipit_status infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *q = &call->inputs[ATTENTION_Q], *k = &call->inputs[ATTENTION_K];
  const pipit_tensor *mask = &call->inputs[ATTENTION_MASK], *steps = &call->inputs[ATTENTION_STEPS];
  OP_REQUIRE(attention_fits(q, k) && op_same_shape(k, &call->inputs[ATTENTION_V]),
             "the queries %s and the keys %s do not fit", op_shape_text(q).text,
             op_shape_text(k).text);
  pipit_tensor scores = *q;
  scores.shape[q->rank - 1] = k->shape[k->rank - 2];
  OP_REQUIRE(!op_present(mask) || op_same_shape(mask, &scores), "the mask must have the shape %s",
             op_shape_text(&scores).text);
  scores.shape[q->rank - 1] = 1;
  OP_REQUIRE(!op_present(steps) ||
                 (op_present(mask) && steps->type == PIPIT_INT32 && op_same_shape(steps, &scores)),
             "the steps must come with a mask, as int32 %s", op_shape_text(&scores).text);
  attention_params *params = call->params;
  *params = (attention_params){
      op_attr_float(attrs, "scale", 1), op_attr_int(attrs, "causal", 0) != 0,
      op_attr_float(attrs, "causal_fill", -INFINITY), op_attr_int(attrs, "zero_nan", 0) != 0,
      op_attr_int(attrs, "mask_fills", 0) != 0};
  OP_REQUIRE(!params->causal || !op_present(mask), "causal attention takes no mask");
  call->outputs[0] = op_tensor(q->type, q->rank, q->shape);
  return PIPIT_OK;
}

void attention_arrange_result(op_call *call) {
  const pipit_tensor *q = &call->inputs[ATTENTION_Q];
  int order[PIPIT_MAX_RANK] = {0, 1, 2, 3, 4}, rows = q->rank - 2;
  // Of three leading axes, the middle one may be groups of heads, or windows of an image.
  bool windows = rows == 3 && q->strides[1] > q->strides[rows] && q->strides[2] < q->strides[rows];
  for (int place = 1 + windows; place <= rows; place++) {
    order[place] = place == 1 + windows ? rows : place - 1;
  }
  op_layout_ordered(&call->outputs[0], order, 1);
}

void attention_arrange_chunks(op_call *call, const op_target *target) {
  pipit_tensor *y = &call->outputs[0], *mask = &call->inputs[ATTENTION_MASK];
  int last = y->rank - 1;
  y->type = product_type(call);
  for (int i = 0; i < ATTENTION_MASK; i++) product_arrange_chunks(&call->inputs[i], y->type, last);
  if (op_present(mask)) mask->type = PIPIT_FLOAT32;
  if (mask->shape[last] > 1 && mask->strides[last] != 1) op_layout_dense(mask);
  attention_arrange_result(call);
}

attention_job attention_job_make(const op_call *call) {
  const pipit_tensor *q = &call->inputs[ATTENTION_Q];
  int rows = q->rank - 2;
  attention_job job = {*(const attention_params *)call->params, (int)op_tensor_extent(q, 0, rows),
                       .queries = (int)q->shape[rows],
                       .keys = (int)call->inputs[ATTENTION_K].shape[rows],
                       .width = (int)q->shape[rows + 1]};
  for (int axis = 0; axis < ATTENTION_LEADING_AXES; axis++) {
    job.leading[axis] = axis < rows ? (int)q->shape[axis] : 1;
    job.divisors[axis] = op_divisor_make(job.leading[axis]);
  }
  for (int i = 0; i < ATTENTION_OPERANDS; i++) {
    const pipit_tensor *tensor = i == ATTENTION_Y ? call->outputs : &call->inputs[i];
    attention_operand *operand = &job.operands[i];
    *operand = (attention_operand){
        tensor->data, tensor->type, {0}, tensor->strides[rows], tensor->strides[rows + 1]};
    for (int axis = 0; axis < rows; axis++) operand->leading[axis] = tensor->strides[axis];
  }
  const attention_operand *mask = &job.operands[ATTENTION_MASK];
  job.mask_has_pairs =
      (uintptr_t)mask->data % (2 * sizeof(float)) == 0 &&
      (mask->row | mask->leading[0] | mask->leading[1] | mask->leading[2]) % 2 == 0;
  return job;
}

int64_t attention_offset(const attention_job *job, int operand, int head, int row) {
  const attention_operand *own = &job->operands[operand];
  int64_t offset = row * own->row;
  for (int axis = ATTENTION_LEADING_AXES - 1; axis >= 0; head /= job->leading[axis--]) {
    offset += head % job->leading[axis] * own->leading[axis];
  }
  return offset;
}

// `job` has the operands of one head.
static double element(const attention_job *job, int operand, int row, int column) {
  const attention_operand *own = &job->operands[operand];
  return own->type ? op_load_float(own->data, own->type, row * own->row + column * own->column) : 0;
}

static double score(const attention_job *job, int query, int key) {
  double sum = 0, mask = element(job, ATTENTION_MASK, query, key);
  if (job->params.causal && key > query) mask = job->params.causal_fill;
  if (job->params.mask_fills && mask != 0) return mask;
  for (int i = 0; i < job->width; i++) {
    sum += element(job, ATTENTION_Q, query, i) * element(job, ATTENTION_K, key, i);
  }
  return sum * job->params.scale + mask;
}

static void attend(const attention_job *job, int query) {
  double highest = -INFINITY, total = 0, accumulators[ATTENTION_MAX_WIDTH] = {0};
  for (int key = 0; key < job->keys; key++) highest = fmax(highest, score(job, query, key));
  for (int key = 0; key < job->keys; key++) {
    double weight = exp(score(job, query, key) - highest);
    total += weight;
    if (isnan(weight)) weight = 0;  // the total tells of it
    for (int i = 0; i < job->width; i++)
      accumulators[i] += weight * element(job, ATTENTION_V, key, i);
  }
  const attention_operand *y = &job->operands[ATTENTION_Y];
  for (int i = 0; i < job->width; i++) {
    // Zeros times a value that is not finite are still NaN.
    double result =
        job->params.zero_nan && isnan(total) ? accumulators[i] * 0 : accumulators[i] / total;
    op_store_float(y->data, y->type, query * y->row + i * y->column, (float)result);
  }
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  attention_job job = attention_job_make(call);
  for (int head = 0; head < job.heads; head++) {
    attention_job own = job;
    for (int i = 0; i < ATTENTION_OPERANDS; i++) {
      attention_operand *operand = &own.operands[i];
      if (!operand->type) continue;
      int64_t size = (int64_t)pipit_type_size(operand->type);
      operand->data = (char *)operand->data + attention_offset(&job, i, head, 0) * size;
    }
    for (int query = 0; query < job.queries; query++) attend(&own, query);
  }
  return PIPIT_OK;
}

static const op_kernel reference = {"attention_reference", OP_REFERENCE, .run = run_reference};
OP_DECLARE_CPU_KERNELS(attention);
static const op_kernel *const kernels[] = {
    OP_IF_CUDA(&attention_hopper, &attention_mma) OP_CPU_KERNELS(attention) & reference, NULL};

static pipit_status infer_steps(op_attrs attrs, op_call *call) {
  pipit_tensor rows = call->inputs[0];
  int64_t keys = rows.rank ? rows.shape[rows.rank - 1] : 0;
  OP_REQUIRE(keys > 0 && keys < INT_MAX, "the mask %s has no keys, or too many",
             op_shape_text(&rows).text);
  rows.shape[rows.rank - 1] = 1;
  call->outputs[0] = op_tensor(PIPIT_INT32, rows.rank, rows.shape);
  return PIPIT_OK;
}

static pipit_status run_steps(const op_call *call, const op_context *context) {
  const pipit_tensor *mask = &call->inputs[0];
  int64_t keys = mask->shape[mask->rank - 1];
  int32_t *steps = call->outputs[0].data;
  for (int64_t first = 0, count = pipit_tensor_count(mask); first < count; first += keys) {
    float fill = op_load_float(mask->data, mask->type, first + keys - 1);
    int32_t step = 0, key;
    while (step < keys && op_load_float(mask->data, mask->type, first + step) == 0) step++;
    for (key = step; key < keys && op_load_float(mask->data, mask->type, first + key) == fill;)
      key++;
    *steps++ = key == keys ? step : ATTENTION_NO_STEP;
  }
  return PIPIT_OK;
}

static const op_kernel steps_reference = {"mask_steps_reference", OP_REFERENCE, .run = run_steps};
static const op_kernel *const steps_kernels[] = {OP_IF_CUDA(&mask_steps_cuda) & steps_reference,
                                                 NULL};

static const op_def ops[] = {
    {{"pipit.Attention", 3, ATTENTION_INPUTS, 1, OP_FAST_FLOATS},
     .params_size = sizeof(attention_params),
     .infer = infer,
     .kernels = kernels},
    {{"pipit.MaskSteps", 1, 1, 1, OP_FAST_FLOATS}, .infer = infer_steps, .kernels = steps_kernels},
};

const op_family op_attention_family = {"attention", ops, OP_COUNT(ops)};
