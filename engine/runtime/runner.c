// A runner's inputs, state, runs and outputs.
#include "engine/runtime/runner.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "engine/plan/choice.h"
#include "engine/runtime/control.h"
#include "engine/runtime/tensor.h"
#include "ops/table.h"

#define SMALL_OUTPUT_BYTES 256

// Such as "?x3x224x224".
static void describe_port(const pipit_port *port, char *text, size_t size) {
  size_t used = (size_t)snprintf(text, size, "%s", port->rank == 0 ? "scalar" : "");
  for (int axis = 0; axis < port->rank && used < size; axis++) {
    const char *separator = axis ? "x" : "";
    used += port->shape[axis] < 0 ? (size_t)snprintf(text + used, size - used, "%s?", separator)
                                  : (size_t)snprintf(text + used, size - used, "%s%" PRId64,
                                                     separator, port->shape[axis]);
  }
}

pipit_status runner_check_input(const pipit_port *port, const pipit_tensor *tensor) {
  OP_REQUIRE(port->type == PIPIT_NO_TYPE || port->type == tensor->type,
             "the input '%s' has the type %s, and the model takes %s", port->name,
             pipit_type_name(tensor->type), pipit_type_name(port->type));
  bool fits = port->rank < 0 || port->rank == tensor->rank;
  for (int axis = 0; fits && axis < port->rank; axis++) {
    fits = port->shape[axis] < 0 || port->shape[axis] == tensor->shape[axis];
  }
  if (fits) return PIPIT_OK;
  op_text declared;
  describe_port(port, declared.text, sizeof declared.text);
  return OP_FAIL(PIPIT_INVALID, "the input '%s' has the shape %s, and the model takes %s",
                 port->name, op_shape_text(tensor).text, declared.text);
}

static pipit_status check_device(const pipit_runner *runner, const char *name,
                                 const pipit_tensor *tensor) {
  if (tensor->memory != PIPIT_DEVICE) return PIPIT_OK;
  OP_REQUIRE(runner->executor.queue.device >= 0,
             "the tensor for '%s' is on a GPU, and this runner is on the CPU", name);
  OP_REQUIRE(tensor->device == runner->executor.queue.device || op_is_dense(tensor),
             "the tensor for '%s' is on another GPU, so it must be dense", name);
  return PIPIT_OK;
}

static pipit_status release_detached(pipit_runner *runner, void *input) {
  OP_TRY(queue_drain(&runner->executor.queue));
  queue_release(&runner->executor.queue, &((runner_input *)input)->detached);
  return PIPIT_OK;
}

pipit_status pipit_runner_set_input(pipit_runner *runner, const char *name,
                                    const pipit_tensor *tensor) {
  OP_REQUIRE(runner && name && tensor,
             "pipit_runner_set_input needs a runner, a name and a tensor");
  const pipit_model *model = runner->executor.model;
  for (int tried = 0, count = model->main.inputs.count; tried < count; tried++) {
    int i = (runner->next_input + tried) % count;
    if (strcmp(model->input_ports[i].name, name) != 0) continue;
    runner->next_input = i + 1;
    runner_input *input = &runner->inputs[i];
    pipit_tensor accepted;
    OP_TRY_IN(tensor_accept_strided(tensor, &accepted), "the tensor for '%s'", name);
    OP_TRY(check_device(runner, name, &accepted));
    OP_TRY(runner_check_input(&model->input_ports[i], &accepted));
    if (input->detached.data) OP_TRY(runner_on_device(runner, release_detached, input));
    input->tensor = accepted;
    return PIPIT_OK;
  }
  return OP_FAIL(PIPIT_INVALID, "the model has no input named '%s'", name);
}

static pipit_status find_output(pipit_runner *runner, const char *name, runner_output **output) {
  OP_REQUIRE(runner && name, "an output needs a runner and a name");
  for (int tried = 0; tried < runner->output_count; tried++) {
    int i = (runner->next_output + tried) % runner->output_count;
    if (strcmp(runner->outputs[i].name, name) != 0) continue;
    *output = &runner->outputs[runner->next_output = i];
    return PIPIT_OK;
  }
  return OP_FAIL(PIPIT_INVALID, "the model has no output named '%s'", name);
}

pipit_status pipit_runner_set_output(pipit_runner *runner, const char *name,
                                     const pipit_tensor *tensor) {
  runner_output *output = NULL;
  OP_TRY(find_output(runner, name, &output));
  pipit_tensor accepted = {0};
  if (tensor) OP_TRY_IN(tensor_accept(tensor, &accepted), "the tensor for '%s'", name);
  OP_TRY(check_device(runner, name, &accepted));
  runner->outputs_moved |= op_present(&output->destination) != op_present(&accepted);
  output->destination = accepted;
  return PIPIT_OK;
}

// An output that is fed back as an input is safe where it lies only while one plan is repeated.
static pipit_status detach_inputs(pipit_runner *runner) {
  executor *e = &runner->executor;
  for (int i = 0; i < e->model->main.inputs.count; i++) {
    runner_input *input = &runner->inputs[i];
    if (!queue_block_holds(&e->arena, input->tensor.data) &&
        !queue_block_holds(&runner->pinned, input->tensor.data)) {
      continue;
    }
    pipit_tensor *dense = &e->values.tensors[e->model->main.inputs.ids[i]];
    input->detached.memory = dense->memory;
    OP_TRY(queue_reserve(&e->queue, &input->detached, op_tensor_bytes(dense)));
    OP_TRY(queue_copy(&e->queue, input->detached.data, dense->data, op_tensor_bytes(dense)));
    OP_TRY(queue_drain(&e->queue));
    dense->data = input->detached.data;
    input->tensor = *dense;
  }
  return PIPIT_OK;
}

static pipit_status copy_by_kernel(queue *q, pipit_tensor to, pipit_tensor from) {
  bool on_gpu = q->device >= 0 && to.memory != PIPIT_HOST;
  max_align_t params[4] = {0};
  op_call call = {op_find("pipit.Copy"), &from, &to, 1, 1, params};
  const plan_options *options = &(plan_options){on_gpu ? q->context.target : (op_target){0}};
  q->busy |= on_gpu;
  return plan_choose_kernel(&call, options, true)->run(&call, &q->context);
}

// Plans take dense inputs. Making one so is a copy outside the plan, which thus serves any strides.
static pipit_status gather(queue *q, runner_input *input, pipit_tensor *dense) {
  pipit_tensor view = *dense = input->tensor;
  if (op_is_dense(&view)) return PIPIT_OK;
  bool on_gpu = q->device >= 0 && view.memory != PIPIT_HOST;
  *dense = op_tensor(view.type, view.rank, view.shape);
  dense->memory = on_gpu ? PIPIT_DEVICE : PIPIT_HOST;
  dense->device = on_gpu ? q->device : 0;
  if (input->gathered.memory != dense->memory) {
    OP_TRY(queue_drain(q));
    queue_release(q, &input->gathered);
    input->gathered.memory = dense->memory;
  }
  OP_TRY(queue_reserve(q, &input->gathered, op_tensor_bytes(dense)));
  dense->data = input->gathered.data;
  return copy_by_kernel(q, *dense, view);
}

typedef struct state_change {
  const pipit_tensor *state;
  runner_input source;
} state_change;

static pipit_status copy_to_state(queue *q, const pipit_tensor *state, runner_input *source) {
  pipit_tensor dense;
  OP_TRY(gather(q, source, &dense));
  size_t bytes = op_tensor_bytes(&dense);
  if (dense.type == state->type) return queue_copy(q, state->data, dense.data, bytes);
  if (q->device >= 0 && (dense.memory != PIPIT_DEVICE || dense.device != q->device)) {
    source->detached.memory = PIPIT_DEVICE;
    OP_TRY(queue_reserve(q, &source->detached, bytes));
    OP_TRY(queue_copy(q, source->detached.data, dense.data, bytes));
    dense.data = source->detached.data;
  }
  return copy_by_kernel(q, *state, dense);
}

static pipit_status change_state(pipit_runner *runner, void *context) {
  queue *q = &runner->executor.queue;
  state_change *change = context;
  runner_input *source = &change->source;
  pipit_status status = copy_to_state(q, change->state, source);
  pipit_status drained = source->gathered.data || source->detached.data ? queue_drain(q) : PIPIT_OK;
  queue_release(q, &source->gathered);
  queue_release(q, &source->detached);
  return status == PIPIT_OK ? drained : status;
}

pipit_status pipit_runner_set_state(pipit_runner *runner, const char *name,
                                    const pipit_tensor *tensor) {
  OP_REQUIRE(runner && name && tensor,
             "pipit_runner_set_state needs a runner, a name and a tensor");
  const executor *e = &runner->executor;
  for (int id = 0; id < e->model->value_count; id++) {
    const pipit_tensor *declared = e->model->values[id].state;
    if (!declared || strcmp(e->model->values[id].name, name) != 0) continue;
    state_change change = {&e->values.tensors[id]};
    OP_TRY_IN(tensor_accept_strided(tensor, &change.source.tensor), "the tensor for '%s'", name);
    OP_TRY(check_device(runner, name, &change.source.tensor));
    OP_REQUIRE(tensor->type == declared->type && op_same_shape(tensor, declared),
               "the state '%s' is %s %s, and the tensor for it is %s %s", name,
               pipit_type_name(declared->type), op_shape_text(declared).text,
               pipit_type_name(tensor->type), op_shape_text(tensor).text);
    return runner_on_device(runner, change_state, &change);
  }
  return OP_FAIL(PIPIT_INVALID, "the model has no state named '%s'", name);
}

static pipit_status deliver(queue *q, runner_output *output, pipit_tensor result, char *pinned) {
  output->result = result;
  if (op_present(&output->destination)) {
    const pipit_tensor *given = &output->destination;
    OP_REQUIRE(given->type == result.type && op_same_shape(given, &result),
               "the output '%s' is %s %s, and the tensor set for it is %s %s", output->name,
               pipit_type_name(result.type), op_shape_text(&result).text,
               pipit_type_name(given->type), op_shape_text(given).text);
    output->result = *given;
  } else if (pinned) {
    output->result.data = pinned;
    output->result.memory = PIPIT_PINNED;
  } else {
    return PIPIT_OK;
  }
  // A copy engine takes longer to start than a kernel takes for a few bytes, such as a token.
  size_t bytes = op_tensor_bytes(&result);
  if (result.memory == PIPIT_DEVICE && output->result.memory == PIPIT_PINNED && bytes > 0 &&
      bytes <= SMALL_OUTPUT_BYTES) {
    pipit_tensor to = result;
    to.data = output->result.data;
    return copy_by_kernel(q, to, result);
  }
  return queue_copy(q, output->result.data, result.data, bytes);
}

static size_t pinned_bytes(const pipit_runner *runner, const program *last, int output) {
  if (op_present(&runner->outputs[output].destination)) return 0;
  return OP_ROUND_UP(op_tensor_bytes(&last->plan.outputs[output].tensor), PLAN_ALIGNMENT);
}

static pipit_status deliver_all(pipit_runner *runner, const program *last) {
  executor *e = &runner->executor;
  bool to_host = e->queue.device >= 0 && runner->options.output_memory != PIPIT_DEVICE;
  size_t total = 0, offset = 0;
  for (int i = 0; to_host && i < runner->output_count; i++) total += pinned_bytes(runner, last, i);
  if (to_host) OP_TRY(queue_reserve(&e->queue, &runner->pinned, total));
  for (int i = 0; i < runner->output_count; i++) {
    OP_TRY(deliver(&e->queue, &runner->outputs[i], executor_output(e, last, i),
                   to_host ? runner->pinned.data + offset : NULL));
    if (to_host) offset += pinned_bytes(runner, last, i);
  }
  return PIPIT_OK;
}

static pipit_status run(pipit_runner *runner, void *context) {
  executor *e = &runner->executor;
  const graph *g = &e->model->main;
  e->queue.cancelled = runner->has_results = false;
  if (e->values.holds_memory) {
    OP_TRY(queue_drain(&e->queue));
    values_release(&e->values);
  }
  for (int i = 0; i < g->inputs.count; i++) {
    OP_REQUIRE(op_present(&runner->inputs[i].tensor), "the input '%s' has not been set",
               e->model->input_ports[i].name);
    OP_TRY(gather(&e->queue, &runner->inputs[i], &e->values.tensors[g->inputs.ids[i]]));
  }
  program *first = NULL, *last = NULL;
  OP_TRY(executor_find(e, g, 0, &first));
  bool repeats = first == e->last_started && first->plan.last && !runner->outputs_moved;
  if (!repeats) OP_TRY(detach_inputs(runner));
  runner->outputs_moved = false;
  OP_TRY(control_run_graph(e, first, &last));
  OP_TRY(deliver_all(runner, last));
  if (e->queue.device < 0) OP_TRY(queue_wait(&e->queue));
  if (runner->ends[0]) {
    void *oldest = runner->ends[1];
    runner->ends[1] = runner->ends[0];
    runner->ends[0] = oldest;
    OP_TRY(device_event_record(oldest, e->queue.context.stream));
  }
  runner->has_results = true;
  return PIPIT_OK;
}

pipit_status pipit_runner_run(pipit_runner *runner) { return runner_on_device(runner, run, NULL); }

void pipit_runner_cancel(pipit_runner *runner) {
  if (runner) runner->executor.queue.cancelled = true;
}

static pipit_status wait_for_run(pipit_runner *runner, void *context) {
  pipit_status status = queue_wait(&runner->executor.queue);
  if (status != PIPIT_OK) runner->has_results = false;
  return status;
}

pipit_status pipit_runner_wait(pipit_runner *runner) {
  return runner_on_device(runner, wait_for_run, NULL);
}

static pipit_status wait_for_previous_run(pipit_runner *runner, void *context) {
  if (runner->ends[1]) OP_TRY(device_event_wait(runner->ends[1]));
  bool ended_well = runner->ends[1] && !runner->executor.queue.context.fault->step;
  return ended_well ? PIPIT_OK : wait_for_run(runner, NULL);
}

pipit_status pipit_runner_wait_previous(pipit_runner *runner) {
  return runner_on_device(runner, wait_for_previous_run, NULL);
}

pipit_status pipit_runner_get_output(pipit_runner *runner, const char *name, pipit_tensor *tensor) {
  OP_TRY(pipit_runner_wait(runner));
  return pipit_runner_peek_output(runner, name, tensor);
}

pipit_status pipit_runner_peek_output(pipit_runner *runner, const char *name,
                                      pipit_tensor *tensor) {
  runner_output *output = NULL;
  OP_TRY(find_output(runner, name, &output));
  OP_REQUIRE(tensor, "the output '%s' needs a place for its tensor", name);
  OP_REQUIRE(runner->has_results && op_present(&output->result),
             "there is no output '%s' yet: the last run failed, or there has been none", name);
  *tensor = output->result;
  return PIPIT_OK;
}
