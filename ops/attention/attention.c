#include "ops/attention/attention.h"

#include <limits.h>

#include "ops/core/element.h"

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

static pipit_status infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *q = &call->inputs[ATTENTION_Q], *k = &call->inputs[ATTENTION_K];
  const pipit_tensor *mask = &call->inputs[ATTENTION_MASK];
  OP_REQUIRE(attention_fits(q, k) && op_same_shape(k, &call->inputs[ATTENTION_V]),
             "the queries %s and the keys %s do not fit", op_shape_text(q).text,
             op_shape_text(k).text);
  pipit_tensor scores = *q;
  scores.shape[q->rank - 1] = k->shape[k->rank - 2];
  OP_REQUIRE(!op_present(mask) || op_same_shape(mask, &scores), "the mask must have the shape %s",
             op_shape_text(&scores).text);
  *(attention_params *)call->params = (attention_params){
      op_attr_float(attrs, "scale", 1), op_attr_int(attrs, "causal", 0) != 0,
      op_attr_int(attrs, "zero_nan", 0) != 0, op_attr_int(attrs, "mask_fills", 0) != 0};
  call->outputs[0] = op_tensor(q->type, q->rank, q->shape);
  return PIPIT_OK;
}

void attention_arrange_result(op_call *call) {
  int order[PIPIT_MAX_RANK] = {0, 1, 2, 3, 4}, last = call->outputs[0].rank - 1;
  for (int place = 1; place < last; place++) order[place] = place == 1 ? last - 1 : place - 1;
  op_layout_ordered(&call->outputs[0], order, 1);
}

attention_job attention_job_make(const op_call *call) {
  const pipit_tensor *q = &call->inputs[ATTENTION_Q];
  int rows = q->rank - 2;
  attention_job job = {*(const attention_params *)call->params,
                       (int)op_tensor_extent(q, 0, rows),
                       {1, 1, 1},
                       (int)q->shape[rows],
                       (int)call->inputs[ATTENTION_K].shape[rows],
                       (int)q->shape[rows + 1]};
  for (int i = 0; i < ATTENTION_OPERANDS; i++) {
    const pipit_tensor *tensor = i == ATTENTION_Y ? call->outputs : &call->inputs[i];
    attention_operand *operand = &job.operands[i];
    *operand = (attention_operand){
        tensor->data, tensor->type, {0}, tensor->strides[rows], tensor->strides[rows + 1]};
    for (int axis = 0; axis < rows; axis++) {
      job.leading[axis] = (int)q->shape[axis];
      operand->leading[axis] = tensor->strides[axis];
    }
  }
  return job;
}

int64_t attention_offset(const attention_job *job, int operand, int head, int row, int column) {
  const attention_operand *own = &job->operands[operand];
  int64_t offset = row * own->row + column * own->column;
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
  if (job->params.mask_fills && mask != 0) return mask;
  for (int i = 0; i < job->width; i++) {
    sum += element(job, ATTENTION_Q, query, i) * element(job, ATTENTION_K, key, i);
  }
  return sum * job->params.scale + mask;
}

static void attend(const attention_job *job, int query) {
  int keys = job->params.causal ? OP_MIN(job->keys, query + 1) : job->keys;
  double highest = -INFINITY, total = 0, accumulators[ATTENTION_MAX_WIDTH] = {0};
  for (int key = 0; key < keys; key++) highest = fmax(highest, score(job, query, key));
  for (int key = 0; key < keys; key++) {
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
      operand->data = (char *)operand->data + attention_offset(&job, i, head, 0, 0) * size;
    }
    for (int query = 0; query < job.queries; query++) attend(&own, query);
  }
  return PIPIT_OK;
}

static const op_kernel reference = {"attention_reference", OP_REFERENCE, .run = run_reference};
OP_DECLARE_CPU_KERNELS(attention);
static const op_kernel *const kernels[] = {
    OP_IF_CUDA(&attention_mma) OP_CPU_KERNELS(attention) & reference, NULL};

static const op_def ops[] = {
    {{"pipit.Attention", 3, 4, 1, OP_FAST_FLOATS},
     .params_size = sizeof(attention_params),
     .infer = infer,
     .kernels = kernels},
};

const op_family op_attention_family = {"attention", ops, OP_COUNT(ops)};
