#include "ops/recurrent/recurrent.h"

#include <strings.h>

static const struct {
  const char *name;
  int parameter_count;
  float alpha, beta;
} functions[] = {
    [RECURRENT_SIGMOID] = {"Sigmoid"},
    [RECURRENT_TANH] = {"Tanh"},
    [RECURRENT_RELU] = {"Relu"},
    [RECURRENT_HARD_SIGMOID] = {"HardSigmoid", 2, .2f, .5f},
    [RECURRENT_AFFINE] = {"Affine", 2, 1, 0},
    [RECURRENT_ELU] = {"Elu", 1, 1},
    [RECURRENT_LEAKY_RELU] = {"LeakyRelu", 1, .01f},
    [RECURRENT_SCALED_TANH] = {"ScaledTanh", 2, 1, 1},
    [RECURRENT_SOFTPLUS] = {"Softplus"},
    [RECURRENT_SOFTSIGN] = {"Softsign"},
    [RECURRENT_THRESHOLDED_RELU] = {"ThresholdedRelu", 1, 1},
};

static float next_parameter(op_attrs attrs, const char *name, int *used, float fallback) {
  const pipit_attribute *list = op_attr_find(attrs, name, PIPIT_ATTRIBUTE_FLOATS);
  return list && *used < list->count ? ((const float *)list->values)[(*used)++] : fallback;
}

static pipit_status read_activations(op_attrs attrs, int directions, recurrent_params *params) {
  const pipit_attribute *names = op_attr_find(attrs, "activations", PIPIT_ATTRIBUTE_STRINGS);
  int each = OP_MAX((int)params->kind - 1, 1), alphas = 0, betas = 0;
  float clip = op_attr_float(attrs, "clip", 0);
  OP_REQUIRE(!names || names->count >= each * directions, "activations must have %d names",
             each * directions);
  params->standard = !(clip > 0);
  for (int i = 0; i < each * directions; i++) {
    int usual = each > 1 && i % each == 0 ? RECURRENT_SIGMOID : RECURRENT_TANH, known = 0;
    const char *name = names ? ((const char *const *)names->values)[i] : functions[usual].name;
    while (strcasecmp(name, functions[known].name)) {
      OP_SUPPORT(++known < OP_COUNT(functions), "the activation '%s' is unknown", name);
    }
    params->standard &= known == usual;
    // An LSTM's h takes the cell, which is not clipped.
    recurrent_activation a = {known, .clip = clip > 0 && i % each < 2 ? clip : INFINITY};
    if (functions[known].parameter_count > 0)
      a.alpha = next_parameter(attrs, "activation_alpha", &alphas, functions[known].alpha);
    if (functions[known].parameter_count > 1)
      a.beta = next_parameter(attrs, "activation_beta", &betas, functions[known].beta);
    params->activations[i / each][i % each] = a;
  }
  return PIPIT_OK;
}

// The lowering has checked the shapes, under ONNX's names for them.
static pipit_status infer(op_attrs attrs, op_call *call) {
  const pipit_tensor *x = &call->inputs[RECURRENT_X];
  recurrent_params *params = call->params;
  recurrent_kind kind = params->kind = call->op->variant;
  params->reverse = !strcmp(op_attr_string(attrs, "direction", ""), "reverse");
  params->input_forget = op_attr_int(attrs, "input_forget", 0) != 0;
  params->peepholes = kind == RECURRENT_LSTM && op_present(&call->inputs[RECURRENT_DIAGONAL]);
  params->resets_first = kind == RECURRENT_GRU && !op_attr_int(attrs, "linear_before_reset", 0);
  const int64_t shape[] = {x->shape[0], x->shape[1], x->shape[2], x->shape[3] / kind};
  for (int i = 0; i < call->output_count; i++) {
    call->outputs[i] = op_tensor(x->type, 4 - (i > 0), shape + (i > 0));
  }
  return read_activations(attrs, (int)x->shape[1], params);
}

void recurrent_arrange(op_call *call) {
  for (int i = 0; i < call->input_count; i++) {
    pipit_tensor *input = &call->inputs[i];
    bool strided = op_present(input) && input->strides[input->rank - 1] != 1;
    if (strided && i != RECURRENT_WEIGHTS) op_layout_dense(input);
  }
  // The next layer wants the directions side by side, and the steps and the batch as they came.
  const pipit_tensor *x = &call->inputs[RECURRENT_X];
  int outer = x->strides[2] > x->strides[0] ? 2 : 0;
  op_layout_ordered(&call->outputs[0], (const int[]){outer, 2 - outer, 1, 3}, 1);
}

recurrent_operand recurrent_operand_make(const pipit_tensor *tensor) {
  const int64_t *strides = tensor->strides + (tensor->rank == 4);
  return (recurrent_operand){tensor->data, tensor->type, tensor->rank == 4 ? tensor->strides[0] : 0,
                             strides[0], strides[1]};
}

recurrent_job recurrent_job_make(const op_call *call) {
  const int64_t *shape = call->outputs[0].shape;
  recurrent_job job = {*(const recurrent_params *)call->params, shape[0], shape[2], (int)shape[1],
                       (int)shape[3]};
  for (int i = 0; i < RECURRENT_Y + call->op->signature.max_outputs; i++) {
    job.operands[i] = recurrent_operand_make(i < RECURRENT_Y ? &call->inputs[i]
                                                             : &call->outputs[i - RECURRENT_Y]);
  }
  return job;
}

static RECURRENT_DEFINE_ACTIVATE(activate, double, );
static RECURRENT_DEFINE_UPDATE(update, double, activate, activate);

typedef struct sequence {
  const recurrent_job *job;
  int direction;
  int64_t row;
} sequence;

static double get(sequence s, int index, int64_t step, int64_t column) {
  const recurrent_operand *own = &s.job->operands[index];
  int64_t row = index == RECURRENT_DIAGONAL ? 0 : s.row;
  int64_t offset = recurrent_offset(own, step, s.direction, row) + column;
  return own->type ? op_load_double(own->data, own->type, offset) : 0;
}

static void put(sequence s, int index, int64_t step, int64_t column, double value) {
  const recurrent_operand *own = &s.job->operands[index];
  int64_t offset = recurrent_offset(own, step, s.direction, s.row) + column;
  if (own->type) op_store_double(own->data, own->type, offset, value);
}

static void run_sequence(sequence s, const pipit_tensor *weights, double *hidden) {
  const recurrent_params *params = &s.job->params;
  int64_t width = s.job->width, length = recurrent_length(s.job, s.row);
  double *cell = hidden + width, *factor = cell + width, *next = factor + width;
  for (int64_t unit = 0; unit < width; unit++) {
    next[unit] = hidden[unit] = get(s, RECURRENT_FIRST_HIDDEN, 0, unit);
    cell[unit] = get(s, RECURRENT_FIRST_CELL, 0, unit);
  }
  for (int64_t pass = 0; pass < recurrent_passes(s.job); pass++) {
    int64_t step = recurrent_step(s.job, s.direction, pass);
    memcpy(factor, next, (size_t)width * sizeof *next);
    for (int64_t unit = 0; unit < width; unit++) {
      double x[RECURRENT_MAX_GATES] = {0}, products[RECURRENT_MAX_GATES] = {0}, diagonal[3] = {0};
      for (int gate = 0; gate < (int)params->kind; gate++) {
        int64_t first = ((s.direction * params->kind + gate) * width + unit) * width;
        x[gate] = get(s, RECURRENT_X, step, gate * width + unit);
        for (int64_t k = 0; k < width; k++)
          products[gate] += factor[k] * op_load_double(weights->data, weights->type, first + k);
      }
      for (int i = 0; i < (params->peepholes ? 3 : 1); i++)
        diagonal[i] = get(s, RECURRENT_DIAGONAL, 0, i * width + unit);
      if (step < length) {
        next[unit] =
            update(params, s.direction, pass, x, products, diagonal, &hidden[unit], &cell[unit]);
      }
      put(s, RECURRENT_Y, step, unit, step < length ? hidden[unit] : 0);
    }
  }
  for (int64_t unit = 0; unit < width; unit++) {
    put(s, RECURRENT_LAST_HIDDEN, 0, unit, length > 0 ? hidden[unit] : 0);
    put(s, RECURRENT_LAST_CELL, 0, unit, length > 0 ? cell[unit] : 0);
  }
}

static void arrange_reference(op_call *call, const op_target *target) {
  recurrent_arrange(call);
  op_layout_dense(&call->inputs[RECURRENT_WEIGHTS]);
  call->workspace_size = 4 * (size_t)call->outputs[0].shape[3] * sizeof(double);
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  recurrent_job job = recurrent_job_make(call);
  for (int64_t i = 0; i < job.directions * job.batch; i++) {
    run_sequence((sequence){&job, (int)(i / job.batch), i % job.batch},
                 &call->inputs[RECURRENT_WEIGHTS], call->workspace);
  }
  return PIPIT_OK;
}

static const op_kernel reference = {"recurrent_reference", OP_REFERENCE, NULL, arrange_reference,
                                    run_reference};
OP_DECLARE_CPU_KERNELS(recurrent);
static const op_kernel *const kernels[] = {
    OP_IF_CUDA(&recurrent_fused, &recurrent_matmul) OP_CPU_KERNELS(recurrent) & reference, NULL};

#define LAYER(name, outputs, kind)                                                             \
  {                                                                                            \
    {name, 2, RECURRENT_Y, outputs, OP_FLOATS}, kind, .params_size = sizeof(recurrent_params), \
                                                      .infer = infer, .kernels = kernels       \
  }
static const op_def ops[] = {LAYER("pipit.GRU", 2, RECURRENT_GRU),
                             LAYER("pipit.LSTM", 3, RECURRENT_LSTM),
                             LAYER("pipit.RNN", 2, RECURRENT_RNN)};

const op_family op_recurrent_family = {"recurrent", ops, OP_COUNT(ops)};

bool recurrent_owns(const op_def *op) { return op->kernels == kernels; }
