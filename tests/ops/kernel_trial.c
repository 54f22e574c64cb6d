// One run of one kernel: its operands lie in one image, with poison in every other byte.
#include <stdlib.h>

#include "engine/runtime/device.h"
#include "engine/runtime/pool.h"
#include "ops/decoding/decoding.h"
#include "ops/evaluate.h"
#include "tests/ops/kernel_harness.h"

#define GUARD ((size_t)1024)
#define POISON 0xff  // NaN in every float type
#define MAX_POISONED_WORKSPACE ((size_t)4 << 20)

void kernel_call_copy(kernel_call *to, const kernel_call *from) {
  *to = *from;
  to->call.inputs = to->inputs;
  to->call.outputs = to->outputs;
  to->call.params = to->params;
}

void kernel_values_free(kernel_values *values) {
  for (int i = 0; i < MAX_INPUTS; i++) free(values->inputs[i].data);
  for (int i = 0; i < MAX_OUTPUTS; i++) free(values->outputs[i].data);
  *values = (kernel_values){0};
}

static pipit_status dense_like(const pipit_tensor *model, pipit_tensor *tensor) {
  *tensor = op_tensor(model->type, model->rank, model->shape);
  tensor->data = malloc(op_tensor_bytes(tensor) + 1);
  return tensor->data ? PIPIT_OK : OP_NO_MEMORY();
}

// Copies between any layouts. With `clear`, poisons each element that it has read.
static void copy_elements(const pipit_tensor *to, const pipit_tensor *from, bool clear) {
  int64_t size = (int64_t)pipit_type_size(from->type), count = pipit_tensor_count(from);
  int last = OP_MAX(from->rank - 1, 0);
  int64_t row = from->rank ? from->shape[last] : 1;
  for (int64_t first = 0; first < count; first += row) {
    int64_t target = op_offset(to, first), source = op_offset(from, first);
    int64_t run =
        to->type == from->type && to->strides[last] == 1 && from->strides[last] == 1 ? row : 1;
    for (int64_t i = 0; i < row;
         i += run, target += to->strides[last], source += from->strides[last]) {
      if (to->type == from->type) {
        memcpy((char *)to->data + target * size, (char *)from->data + source * size, run * size);
      } else if (OP_TYPE_IN(from->type, OP_FLOATS) || OP_TYPE_IN(to->type, OP_FLOATS)) {
        op_store_double(to->data, to->type, target, op_load_double(from->data, from->type, source));
      } else {
        op_store_int(to->data, to->type, target, op_load_int(from->data, from->type, source));
      }
      if (clear) memset((char *)from->data + source * size, POISON, run * size);
    }
  }
}

// ---- Inputs

static double next_uniform(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (double)(*state >> 11) * 0x1p-53;
}

// The axis that LAY_REPEATED repeats: the first of two or more that have a size. Else -1.
static int repeated_axis(const pipit_tensor *tensor) {
  if (!OP_TYPE_IN(tensor->type, OP_FLOATS)) return -1;
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (tensor->shape[axis] == 1) continue;
    return op_tensor_extent(tensor, axis + 1, tensor->rank) > 1 && tensor->shape[axis] ? axis : -1;
  }
  return -1;
}

static void seed(const kernel_input *input, uint64_t state, bool repeated, pipit_tensor *tensor) {
  bool whole = !OP_TYPE_IN(tensor->type, OP_FLOATS), ranged = input->low != 0 || input->high != 0;
  double low = ranged ? input->low : -1, high = ranged ? input->high : 1;
  int64_t count = pipit_tensor_count(tensor);
  int axis = repeated ? repeated_axis(tensor) : -1;
  int64_t period = axis < 0 ? count : count / tensor->shape[axis];
  for (int64_t i = 0; i < count; i++) {
    double value = low + next_uniform(&state) * (high - low + whole);
    if (whole) value = floor(value);
    if (input->values) value = input->values[i];
    if (i >= period) value = op_load_double(tensor->data, tensor->type, i - period);
    op_store_double(tensor->data, tensor->type, i, value);
  }
}

static bool is_read(const op_def *op, int input) { return (op->reads >> input & 1) != 0; }

static bool is_written(const op_call *call, int input) {
  return OP_HAS_BIT(decoding_written_inputs(call), input);
}

pipit_status kernel_prepare(const kernel_case *test, const op_def *op,
                            const kernel_variant *variant, kernel_call *prepared,
                            kernel_values *values) {
  *values = (kernel_values){0};
  *prepared = (kernel_call){.call = {op, prepared->inputs, prepared->outputs}};
  op_call *call = &prepared->call;
  call->params = prepared->params;
  call->output_count = OP_MAX(test->output_count, 1);
  for (int i = 0; i < OP_COUNT(test->inputs); i++) call->inputs[i].type = test->inputs[i].type;
  OP_REQUIRE(op->params_size <= MAX_PARAMS && call->output_count <= MAX_OUTPUTS,
             "the case is too large for the harness");
  for (int i = 0; i < OP_COUNT(test->inputs); i++) {
    const kernel_input *input = &test->inputs[i];
    if (input->type == PIPIT_NO_TYPE) continue;
    call->input_count = i + 1;
    call->inputs[i] = op_tensor(input->type, input->rank, input->shape);
    pipit_tensor stored = call->inputs[i];
    bool odd = i % 2 || is_written(call, i);  // a runner stores all its state alike
    bool half = variant->storage == STORE_HALF ||
                variant->storage == (odd ? STORE_ODD_HALF : STORE_EVEN_HALF);
    if (half && stored.type == PIPIT_FLOAT32 && !is_read(op, i)) stored.type = PIPIT_FLOAT16;
    OP_TRY(dense_like(&stored, &values->inputs[i]));
    bool repeated = variant->layout == LAY_REPEATED && !is_read(op, i);
    seed(input, 0x9e3779b97f4a7c15u * (i + 1u), repeated, &values->inputs[i]);
    if (is_read(op, i)) call->inputs[i].data = values->inputs[i].data;
  }
  OP_REQUIRE(call->input_count >= op->signature.min_inputs &&
                 call->input_count <= op->signature.max_inputs &&
                 (call->input_count == 0 || OP_TYPE_IN(call->inputs[0].type, op->signature.types)),
             "the case does not fit the operator's signature");

  op_attrs attrs = {test->attrs, 0};
  while (attrs.count < OP_COUNT(test->attrs) && test->attrs[attrs.count].name) attrs.count++;
  OP_TRY_IN(op->infer(attrs, call), "the shape rule");
  if (test->epilogue.activation) memcpy(call->params, &test->epilogue, sizeof test->epilogue);

  for (int i = 0; i < call->input_count; i++) {
    call->inputs[i].type = values->inputs[i].type;
    call->inputs[i].data = NULL;
    if (is_read(op, i)) call->inputs[i] = (pipit_tensor){0};
  }
  bool half = (variant->storage == STORE_HALF || variant->storage == STORE_ODD_HALF) &&
              !(op->flags & (OP_WIDE_RESULT | OP_EXACT_TYPE));
  for (int i = 0; i < call->output_count; i++) {
    if (op_present(&call->outputs[i])) OP_TRY(op_tensor_check(&call->outputs[i]));
    if (half && call->outputs[i].type == PIPIT_FLOAT32) call->outputs[i].type = PIPIT_FLOAT16;
  }
  return PIPIT_OK;
}

// ---- Layouts

// Sets the strides, and `data` to the first element's offset from an aligned buffer: never NULL.
static void lay_out(pipit_tensor *tensor, kernel_layout layout) {
  int rank = tensor->rank, order[PIPIT_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  int64_t start = 0;
  if (pipit_tensor_count(tensor) == 0) return;
  if (layout == LAY_CHANNELS_LAST || layout == LAY_PADDED ||
      (layout == LAY_IN_CONCAT && rank > 3)) {
    op_layout_channels_last(tensor, layout == LAY_PADDED ? 8 : 1);
  } else if (layout == LAY_TRANSPOSED && rank >= 2) {
    order[rank - 2] = rank - 1;
    order[rank - 1] = rank - 2;
    op_layout_ordered(tensor, order, 1);
  } else if (layout == LAY_MISALIGNED) {
    start = 1;
  } else if (layout == LAY_SLICED && rank >= 1) {
    op_layout_ordered(tensor, order, OP_ROUND_UP(tensor->shape[rank - 1] + 1, 8));
    start = 8;
  } else if (layout == LAY_BACKWARDS) {
    for (int axis = 0; axis < rank; axis++) {
      start += 2 * tensor->strides[axis] * (tensor->shape[axis] - 1);
      tensor->strides[axis] *= -2;
    }
  } else if (layout == LAY_REPEATED && repeated_axis(tensor) >= 0) {
    tensor->strides[repeated_axis(tensor)] = 0;
  }
  tensor->data = (void *)(POOL_ALIGNMENT + (uintptr_t)start * pipit_type_size(tensor->type));
}

// Puts gaps into output 0, if the kernel's contract lets the planner do that.
static void make_part(const op_kernel *kernel, kernel_layout layout, op_call *call) {
  pipit_tensor part = call->outputs[0];
  op_layout_like(&part, call->outputs);
  int64_t row = 1;
  for (int axis = 0; axis < part.rank; axis++) {
    if (part.strides[axis] == 1) row = OP_MAX(row, part.shape[axis]);
  }
  for (int axis = 0; axis < part.rank; axis++) {
    int64_t *stride = &part.strides[axis];
    if (layout == LAY_INTERLEAVED) *stride *= 3;
    if (layout == LAY_IN_CONCAT && *stride >= row)
      *stride = *stride / row * OP_ROUND_UP(row + 1, 8);
  }
  if (layout == LAY_INTERLEAVED && part.type == PIPIT_FLOAT16) part.type = PIPIT_FLOAT32;
  size_t offset = layout == LAY_IN_CONCAT ? OP_ALIGNMENT : pipit_type_size(part.type);
  if (!op_can_write_part(kernel, call, &part, offset)) return;
  part.data = (void *)(POOL_ALIGNMENT + offset);
  call->outputs[0] = part;
}

pipit_status kernel_arrange(const op_kernel *kernel, kernel_layout layout, const op_target *target,
                            kernel_call *arranged) {
  static const kernel_layout assorted[] = {LAY_PADDED, LAY_DENSE, LAY_MISALIGNED, LAY_TRANSPOSED};
  op_call *call = &arranged->call;
  for (int i = 0; i < call->input_count; i++) {
    if (!op_present(&call->inputs[i]) || is_read(call->op, i)) continue;
    kernel_layout own = layout == LAY_ASSORTED ? assorted[i % OP_COUNT(assorted)] : layout;
    lay_out(&call->inputs[i], is_written(call, i) ? LAY_DENSE : own);
  }
  // A copy also writes through any strides, as into a part of a Concat.
  bool copies = strstr(call->op->signature.name, "pipit.Copy") && layout != LAY_DENSE;
  for (int i = 0; copies && i < call->output_count; i++) {
    lay_out(&call->outputs[i], (kernel_layout)((layout + 2) % LAY_BACKWARDS));
  }
  kernel_call offered;
  kernel_call_copy(&offered, arranged);
  unsigned misaligned = 0;
  for (int i = 0; i < call->input_count; i++) {
    if ((uintptr_t)call->inputs[i].data % OP_ALIGNMENT) misaligned |= 1u << i;
  }
  unsigned moved = op_arrange(kernel, call, target, misaligned);
  for (int i = 0; i < call->input_count; i++) {
    pipit_tensor *input = &call->inputs[i];
    OP_REQUIRE(op_same_shape(input, &offered.inputs[i]), "arrange changed input %d's shape", i);
    if (OP_HAS_BIT(moved, i) || op_needs_copy(&offered.inputs[i], input)) {
      OP_REQUIRE(!is_written(call, i), "arrange moved input %d, which is state", i);
      input->data = (void *)(POOL_ALIGNMENT + op_tensor_lead(input));
    }
  }
  if (layout == LAY_IN_CONCAT || layout == LAY_INTERLEAVED) make_part(kernel, layout, call);
  return PIPIT_OK;
}

// ---- Running

typedef struct kernel_trial {
  const op_kernel *kernel;
  kernel_call placed;
  op_context context;
  size_t input_at[MAX_INPUTS], output_at[MAX_OUTPUTS];  // of each first element, in the image
  size_t workspace_at, tail_at, bytes;
  char *before, *after;  // the image on the host
  char *memory;          // where the kernel runs
} kernel_trial;

static size_t place(kernel_trial *trial, const pipit_tensor *tensor) {
  if (!op_present(tensor)) return 0;
  size_t start = trial->bytes + (uintptr_t)tensor->data;
  trial->bytes = OP_ROUND_UP(start + op_tensor_bytes(tensor) + GUARD, POOL_ALIGNMENT);
  return start;
}

static pipit_tensor placed_at(pipit_tensor tensor, char *address) {
  if (op_present(&tensor)) tensor.data = address;
  return tensor;
}

// Moves the image to or from where the kernel runs, leaving out the inside of a huge workspace.
static pipit_status transfer(const kernel_trial *trial, char *to, const char *from) {
  size_t workspace = trial->tail_at - trial->workspace_at;
  size_t head = workspace > MAX_POISONED_WORKSPACE ? trial->workspace_at : trial->tail_at;
  size_t tail = trial->bytes - trial->tail_at;
  if (!trial->context.target.cuda) {
    memcpy(to, from, head);
    memcpy(to + trial->tail_at, from + trial->tail_at, tail);
    return PIPIT_OK;
  }
  OP_TRY(device_copy(to, from, head, trial->context.stream));
  OP_TRY(device_copy(to + trial->tail_at, from + trial->tail_at, tail, trial->context.stream));
  return device_stream_wait(trial->context.stream);
}

// The tickets must be left as they were, like a guard.
typedef struct image_head {
  op_fault fault;
  int tickets[OP_TICKETS];
} image_head;

static pipit_status build_image(kernel_trial *trial, const kernel_values *values) {
  op_call *call = &trial->placed.call;
  trial->bytes = OP_ROUND_UP(sizeof(image_head), GUARD) + GUARD;
  for (int i = 0; i < call->input_count; i++) trial->input_at[i] = place(trial, &call->inputs[i]);
  for (int i = 0; i < call->output_count; i++)
    trial->output_at[i] = place(trial, &call->outputs[i]);
  trial->workspace_at = trial->bytes;
  trial->tail_at = trial->workspace_at + call->workspace_size;
  trial->bytes = trial->tail_at + GUARD;

  pipit_memory memory = trial->context.target.cuda ? PIPIT_DEVICE : PIPIT_HOST;
  OP_TRY(pool_alloc(PIPIT_HOST, 0, trial->bytes, (void **)&trial->before));
  OP_TRY(pool_alloc(PIPIT_HOST, 0, trial->bytes, (void **)&trial->after));
  OP_TRY(pool_alloc(memory, 0, trial->bytes, (void **)&trial->memory));
  memset(trial->before, POISON,
         trial->workspace_at + OP_MIN(call->workspace_size, MAX_POISONED_WORKSPACE));
  memset(trial->before + trial->tail_at, POISON, GUARD);
  memset(trial->before, 0, sizeof(image_head));
  for (int i = 0; i < call->input_count; i++) {
    if (!op_present(&call->inputs[i])) continue;
    pipit_tensor image = placed_at(call->inputs[i], trial->before + trial->input_at[i]);
    copy_elements(&image, &values->inputs[i], false);
    call->inputs[i].data = trial->memory + trial->input_at[i];
    call->inputs[i].memory = memory;
  }
  for (int i = 0; i < call->output_count; i++) {
    call->outputs[i] = placed_at(call->outputs[i], trial->memory + trial->output_at[i]);
    call->outputs[i].memory = memory;
  }
  call->workspace = call->workspace_size ? trial->memory + trial->workspace_at : NULL;
  trial->context.fault = &((image_head *)trial->memory)->fault;
  trial->context.tickets = ((image_head *)trial->memory)->tickets;
  trial->context.step = trial;
  return transfer(trial, trial->memory, trial->before);
}

static pipit_status launch_packed(const kernel_trial *trial) {
  kernel_call copy;
  kernel_call_copy(&copy, &trial->placed);
  op_packing packing = trial->kernel->packing(&copy.call);
  size_t bytes = op_tensor_bytes(&packing.packed);
  packing.source.data = copy.inputs[1].data;
  OP_TRY(pool_alloc(PIPIT_HOST, 0, bytes, &packing.packed.data));
  copy.inputs[1].data = memset(packing.packed.data, POISON, bytes);
  op_call call = {NULL, &packing.source, &packing.packed, 1, 1};
  pipit_status status = packing.packer->run(&call, &trial->context);
  if (status == PIPIT_OK) status = trial->kernel->run(&copy.call, &trial->context);
  pool_free(PIPIT_HOST, 0, packing.packed.data);
  return status;
}

static pipit_status launch(void *context) {
  const kernel_trial *trial = context;
  if (trial->kernel->packing) return launch_packed(trial);
  return trial->kernel->run(&trial->placed.call, &trial->context);
}

static pipit_status run_bound(kernel_trial *trial, bool as_graph) {
  // `bind` may have tried the kernel out.
  if (trial->kernel->bind) OP_TRY(transfer(trial, trial->memory, trial->before));
  if (as_graph && trial->context.target.cuda) {
    void *graph, *stream = trial->context.stream;
    OP_TRY(device_graph_capture(stream, launch, trial, &graph));
    pipit_status status = device_graph_launch(graph, stream);
    if (status == PIPIT_OK) status = transfer(trial, trial->memory, trial->before);
    if (status == PIPIT_OK) status = device_graph_launch(graph, stream);
    if (status == PIPIT_OK) status = device_stream_wait(stream);
    device_graph_destroy(graph);
    OP_TRY(status);
  } else {
    OP_TRY(launch(trial));
  }
  return transfer(trial, trial->after, trial->memory);
}

static pipit_status execute(kernel_trial *trial, bool as_graph) {
  op_call *call = &trial->placed.call;
  bool empty = true;
  for (int i = 0; i < call->output_count; i++) {
    empty &= !op_present(&call->outputs[i]) || pipit_tensor_count(&call->outputs[i]) == 0;
  }
  if (empty) return transfer(trial, trial->after, trial->memory);
  pipit_status status = trial->kernel->bind ? trial->kernel->bind(call, &trial->context) : PIPIT_OK;
  if (status == PIPIT_OK) status = run_bound(trial, as_graph);
  op_unbind(trial->kernel, call);
  return status;
}

static pipit_status report_stray_write(const kernel_trial *trial, size_t at) {
  const op_call *call = &trial->placed.call;
  const char *kind = "the workspace, operand";
  int64_t nearest = (int64_t)at - (int64_t)trial->workspace_at;
  int operand = 0;
  for (int i = 0;
       i < call->input_count + call->output_count && at < trial->workspace_at - GUARD / 2; i++) {
    bool input = i < call->input_count;
    size_t start = input ? trial->input_at[i] : trial->output_at[i - call->input_count];
    if (start == 0 || start > at + GUARD / 2) continue;
    kind = input ? "input" : "output";
    operand = input ? i : i - call->input_count;
    nearest = (int64_t)at - (int64_t)start;
  }
  return OP_FAIL(PIPIT_INVALID, "stray write at byte %lld of %s %d", (long long)nearest, kind,
                 operand);
}

// Takes the results out of the image; what is left must be as it was.
static pipit_status collect(const kernel_trial *trial, kernel_values *result) {
  const op_call *call = &trial->placed.call;
  for (int i = 0; i < call->output_count; i++) {
    if (!op_present(&call->outputs[i])) continue;
    pipit_tensor image = placed_at(call->outputs[i], trial->after + trial->output_at[i]);
    OP_TRY(dense_like(&image, &result->outputs[i]));
    copy_elements(&result->outputs[i], &image, true);
  }
  for (int i = 0, output = call->output_count; i < call->input_count; i++) {
    if (!is_written(call, i)) continue;
    pipit_tensor image = placed_at(call->inputs[i], trial->after + trial->input_at[i]);
    OP_TRY(dense_like(&image, &result->outputs[output]));
    copy_elements(&result->outputs[output++], &image, false);
    memcpy(image.data, trial->before + trial->input_at[i], op_tensor_bytes(&image));
  }
  result->faulted = ((const op_fault *)trial->after)->step != NULL;
  const size_t spans[][2] = {{sizeof(op_fault), trial->workspace_at},
                             {trial->tail_at, trial->bytes}};
  for (int i = 0; i < OP_COUNT(spans); i++) {
    size_t at = spans[i][0];
    if (!memcmp(trial->before + at, trial->after + at, spans[i][1] - at)) continue;
    while (trial->before[at] == trial->after[at]) at++;
    return report_stray_write(trial, at);
  }
  return PIPIT_OK;
}

pipit_status kernel_run(const op_kernel *kernel, const kernel_call *call,
                        const kernel_values *values, const op_context *context, bool graph,
                        kernel_values *result) {
  kernel_trial trial = {.kernel = kernel, .context = *context};
  kernel_call_copy(&trial.placed, call);
  pipit_status status = build_image(&trial, values);
  if (status == PIPIT_OK) status = execute(&trial, graph);
  if (status == PIPIT_OK) status = collect(&trial, result);
  pool_free(PIPIT_HOST, 0, trial.before);
  pool_free(PIPIT_HOST, 0, trial.after);
  pool_free(context->target.cuda ? PIPIT_DEVICE : PIPIT_HOST, 0, trial.memory);
  return status;
}
