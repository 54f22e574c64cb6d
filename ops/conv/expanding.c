#include "ops/conv/expanding.h"

#include "ops/core/each.h"

// A block holds all the input's channels in shared memory.
#define MAX_FAST_INPUTS 256

static pipit_status read_activations(op_attrs attrs, expanding_params *params) {
  const int64_t *kinds;
  int count = op_attr_ints(attrs, "activations", &kinds);
  const pipit_attribute *coefficients = op_attr_find(attrs, "coefficients", PIPIT_ATTRIBUTE_FLOATS);
  OP_REQUIRE(count == 2 && coefficients && coefficients->count == 8,
             "there must be 2 activations and 8 coefficients");
  const float *numbers = coefficients->values;
  op_epilogue *stages[] = {&params->expansion, &params->depthwise.epilogue};
  for (int i = 0; i < 2; i++, numbers += 2) {
    *stages[i] =
        (op_epilogue){(op_activation)kinds[i], numbers[0], numbers[1], numbers[4], numbers[5]};
  }
  return PIPIT_OK;
}

pipit_status expanding_infer(op_attrs attrs, op_call *call) {
  expanding_params *params = call->params;
  const pipit_tensor *x = &call->inputs[EXPANDING_X], *w = &call->inputs[EXPANDING_WEIGHTS];
  const pipit_tensor *filters = &call->inputs[EXPANDING_FILTERS];
  int64_t channels = w->shape[0];
  OP_REQUIRE(x->rank == 4 && w->rank == 4 && filters->rank == 4 && w->shape[1] == x->shape[1] &&
                 w->shape[2] * w->shape[3] == 1 && filters->shape[0] == channels &&
                 filters->shape[1] == 1 && channels > 0 && channels <= INT32_MAX,
             "the input %s, the weights %s and the filters %s do not fit together",
             op_shape_text(x).text, op_shape_text(w).text, op_shape_text(filters).text);
  for (int i = EXPANDING_WEIGHTS; i < EXPANDING_INPUTS; i++) {
    const pipit_tensor *input = &call->inputs[i];
    bool fits = input == w || input == filters || (input->rank == 1 && input->shape[0] == channels);
    OP_REQUIRE(!op_present(input) || (fits && OP_TYPE_IN(input->type, OP_FAST_FLOATS)),
               "input %d has the wrong shape or type", i);
  }
  params->depthwise.groups = (int)channels;
  OP_TRY(op_window_slide(attrs, x, filters->shape + 2, &params->depthwise.window));
  call->outputs[0] = op_window_result(&params->depthwise.window, x, channels);
  return read_activations(attrs, params);
}

bool expanding_is_fast(const pipit_tensor *x, int64_t channels, const op_window *window) {
  int64_t count = pipit_tensor_count(x);
  if (x->rank != 4 || count == 0 || !conv_is_common_window(window)) return false;
  int64_t pixels = (int64_t)window->output[1] * window->output[2];
  return x->shape[1] % 8 == 0 && x->shape[1] <= MAX_FAST_INPUTS && channels % 8 == 0 &&
         count <= PRODUCT_MAX_ELEMENTS && pixels > 0 &&
         pixels <= PRODUCT_MAX_ELEMENTS / channels / x->shape[0];
}

static pipit_tensor expanded_tensor(const op_call *call) {
  const int64_t *shape = call->inputs[EXPANDING_X].shape;
  return op_tensor(PIPIT_FLOAT32, 4,
                   (int64_t[]){shape[0], call->outputs[0].shape[1], shape[2], shape[3]});
}

static void arrange_reference(op_call *call, const op_target *target) {
  pipit_tensor expanded = expanded_tensor(call);
  call->workspace_size = op_tensor_bytes(&expanded);
}

static void convolve(const op_call *call, conv_params params, const pipit_tensor *x, int weights,
                     pipit_tensor *y) {
  pipit_tensor inputs[OP_PRODUCT_INPUTS] = {*x, call->inputs[weights], call->inputs[weights + 1]};
  conv_job job = conv_job_make(&(op_call){call->op, inputs, y, .params = &params});
  OP_HOST_EACH(conv_element, job, pipit_tensor_count(y));
}

static pipit_status run_reference(const op_call *call, const op_context *context) {
  const expanding_params *params = call->params;
  conv_params pointwise = {params->expansion, .groups = 1};
  op_window *window = &pointwise.window;
  for (int axis = 0; axis < OP_WINDOW_AXES; axis++) {
    window->input[axis] = window->output[axis] = params->depthwise.window.input[axis];
    window->kernel[axis] = window->stride[axis] = window->dilation[axis] = 1;
  }
  pipit_tensor expanded = expanded_tensor(call);
  expanded.data = call->workspace;
  convolve(call, pointwise, &call->inputs[EXPANDING_X], EXPANDING_WEIGHTS, &expanded);
  convolve(call, params->depthwise, &expanded, EXPANDING_FILTERS, &call->outputs[0]);
  return PIPIT_OK;
}

static const op_kernel reference = {"expanding_reference", OP_REFERENCE, NULL, arrange_reference,
                                    run_reference};

const op_kernel *const expanding_kernels[] = {OP_IF_CUDA(&expanding_mma) & reference, NULL};
