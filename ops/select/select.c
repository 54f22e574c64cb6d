#include "ops/select/select.h"

#include <stdlib.h>

#include "ops/core/each.h"

#define MAX_SEARCHED (1 << 30)

// An empty output would count as a constant, so there is always room for one index.
static pipit_status infer_search(op_call *call, const pipit_tensor *searched, int64_t most) {
  OP_SUPPORT(pipit_tensor_count(searched) <= MAX_SEARCHED,
             "the input %s is too large: the limit is 2^30 elements", op_shape_text(searched).text);
  call->outputs[SELECT_INDICES] = op_tensor(PIPIT_INT32, 1, &(int64_t){OP_MAX(most, 1)});
  call->outputs[SELECT_COUNT] = op_tensor(PIPIT_INT64, 1, &(int64_t){1});
  return PIPIT_OK;
}

static pipit_status nonzero_infer(op_attrs attrs, op_call *call) {
  return infer_search(call, call->inputs, pipit_tensor_count(call->inputs));
}

static pipit_status nonzero_run(const op_call *call, const op_context *context) {
  op_elements x = op_elements_of(call->inputs);
  int32_t *indices = call->outputs[SELECT_INDICES].data, found = 0;
  for (int32_t i = 0, count = (int32_t)pipit_tensor_count(call->inputs); i < count; i++) {
    if (op_elements_get(x, i) != 0) indices[found++] = i;
  }
  *(int64_t *)call->outputs[SELECT_COUNT].data = found;
  return PIPIT_OK;
}

static bool has_value(const pipit_tensor *tensor) {
  return op_present(tensor) && pipit_tensor_count(tensor) > 0;
}

static pipit_status nms_infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *in = call->inputs, *boxes = &in[NMS_BOXES], *scores = &in[NMS_SCORES];
  OP_REQUIRE(boxes->rank == 3 && scores->rank == 3 && boxes->shape[2] == 4 &&
                 boxes->shape[0] == scores->shape[0] && boxes->shape[1] == scores->shape[2],
             "boxes %s and scores %s are not batch x boxes x 4 and batch x classes x boxes",
             op_shape_text(boxes).text, op_shape_text(scores).text);
  OP_REQUIRE(OP_TYPE_IN(scores->type, OP_FAST_FLOATS), "the scores are %s, not float32",
             pipit_type_name(scores->type));
  int64_t limit = has_value(&in[NMS_LIMIT]) ? op_get_int(&in[NMS_LIMIT], 0) : 0;
  limit = OP_MAX(OP_MIN(limit, scores->shape[2]), 0);
  const pipit_tensor *given = &in[NMS_IOU_THRESHOLD];
  float iou = has_value(given) ? (float)op_get_double(given, 0) : 0;
  OP_REQUIRE(iou >= 0 && iou <= 1, "iou_threshold is %g, outside 0 to 1", iou);
  *(nms_params *)call->params =
      (nms_params){(int)limit, op_attr_int(attrs, "center_point_box", 0) != 0, iou};
  return infer_search(call, scores, op_tensor_extent(scores, 0, 2) * limit);
}

nms_job nms_job_make(const op_call *call) {
  const pipit_tensor *in = call->inputs, *threshold = &in[NMS_SCORE_THRESHOLD];
  nms_job job = {*(const nms_params *)call->params, in[NMS_BOXES], in[NMS_SCORES]};
  if (has_value(threshold)) job.score_threshold = op_elements_of(threshold);
  if (job.params.limit > 0) job.lines = (int)op_tensor_extent(&job.scores, 0, 2);
  if (job.lines > 0) job.length = (int)job.scores.shape[2];
  return job;
}

typedef struct candidate {
  float score;
  int index;
  nms_box box;
} candidate;

static int best_first(const void *left, const void *right) {
  const candidate *a = left, *b = right;
  if (a->score != b->score) return a->score > b->score ? -1 : 1;
  return (a->index > b->index) - (a->index < b->index);
}

// Leaves the line's chosen boxes at the front of `list`, and returns their count.
static int suppress_line(const nms_job *job, int line, candidate *list) {
  float threshold = nms_score_threshold(job), iou = job->params.iou_threshold;
  int64_t start = nms_line_start(job, line);
  int count = 0, kept = 0;
  for (int i = 0; i < job->length; i++) {
    float score = op_load_float(job->scores.data, job->scores.type, start + i);
    if (!nms_is_candidate(score, threshold)) continue;
    list[count++] = (candidate){score, i, nms_box_at(job, line, i)};
  }
  qsort(list, (size_t)count, sizeof *list, best_first);
  for (int i = 0; i < count && kept < job->params.limit; i++) {
    int rival = 0;
    for (nms_box box = list[i].box; rival < kept; rival++) {
      if (nms_touches(list[rival].box, box) && nms_suppresses(list[rival].box, box, iou)) break;
    }
    if (rival == kept) list[kept++] = list[i];
  }
  return kept;
}

static void nms_arrange(op_call *call, const op_target *target) {
  op_layout_dense(&call->inputs[NMS_SCORES]);
  call->workspace_size = (size_t)nms_job_make(call).length * sizeof(candidate);
}

static pipit_status nms_run(const op_call *call, const op_context *context) {
  nms_job job = nms_job_make(call);
  candidate *list = call->workspace;
  int32_t *indices = call->outputs[SELECT_INDICES].data, found = 0;
  for (int line = 0; line < job.lines; line++) {
    int kept = suppress_line(&job, line, list);
    for (int i = 0; i < kept; i++) indices[found++] = line * job.length + list[i].index;
  }
  *(int64_t *)call->outputs[SELECT_COUNT].data = found;
  return PIPIT_OK;
}

// The inputs are a search's two outputs, and the shape of what it searched.
static pipit_status unravel_infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *shape = &call->inputs[2];
  unravel_params *params = call->params;
  params->rank = (int)pipit_tensor_count(shape);
  params->as_rows = (int)op_attr_int(attrs, "as_rows", 0);
  for (int axis = 0; axis < params->rank; axis++)
    params->sizes[axis] = (int)op_get_int(shape, axis);
  int64_t sizes[] = {params->rank, op_get_int(&call->inputs[SELECT_COUNT], 0), params->rank};
  call->outputs[0] = op_tensor(PIPIT_INT64, 2, sizes + params->as_rows);
  return PIPIT_OK;
}

unravel_job unravel_job_make(const op_call *call) {
  const unravel_params *params = call->params;
  return (unravel_job){*params, call->inputs[SELECT_INDICES].data, call->outputs[0].data,
                       call->outputs[0].shape[!params->as_rows]};
}

static pipit_status unravel_run(const op_call *call, const op_context *context) {
  unravel_job job = unravel_job_make(call);
  OP_HOST_EACH(unravel_index, job, job.count);
  return PIPIT_OK;
}

#define KERNELS(name, ...)                                                                         \
  static const op_kernel *const name##_kernels[] = {                                               \
      OP_IF_CUDA(&name##_cuda) & (const op_kernel){#name "_reference", OP_REFERENCE, __VA_ARGS__}, \
      NULL}

KERNELS(nms, .arrange = nms_arrange, .run = nms_run);
KERNELS(nonzero, .run = nonzero_run);
KERNELS(unravel, .run = unravel_run);

static const op_def ops[] = {
    {{"NonMaxSuppression", 2, NMS_INPUTS, 2, OP_FAST_FLOATS, "at most 2^30 scores"},
     .flags = OP_EXACT_INPUTS,
     .reads = 1 << NMS_LIMIT | 1 << NMS_IOU_THRESHOLD,
     .params_size = sizeof(nms_params),
     .infer = nms_infer,
     .kernels = nms_kernels},
    {{"NonZero", 1, 1, 2, OP_ALL_TYPES, "at most 2^30 elements"},
     .flags = OP_EXACT_INPUTS,
     .infer = nonzero_infer,
     .kernels = nonzero_kernels},
    {{"pipit.Unravel", 3, 3, 1, OP_TYPE_BIT(PIPIT_INT32)},
     .reads = 1 << 1 | 1 << 2,
     .params_size = sizeof(unravel_params),
     .infer = unravel_infer,
     .kernels = unravel_kernels},
};

const op_family op_select_family = {"select", ops, OP_COUNT(ops)};
