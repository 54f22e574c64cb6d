// Making and destroying runners.
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/api.h"
#include "engine/runtime/runner.h"
#include "engine/runtime/state.h"
#include "ops/core/machine.h"

pipit_status runner_read_options(const pipit_runner_options *given, pipit_runner_options *options) {
  *options = (pipit_runner_options){0};
  if (given) OP_TRY(API_READ(pipit_runner_options, given, options));
  OP_REQUIRE((unsigned)options->device <= PIPIT_DEVICE_CUDA, "the options' device is not valid");
  OP_REQUIRE((unsigned)options->precision <= PIPIT_PRECISION_FP16,
             "the options' precision is not valid");
  OP_REQUIRE((unsigned)options->kernels <= PIPIT_KERNELS_REFERENCE,
             "the options' kernels are not valid");
  OP_REQUIRE((unsigned)options->output_memory <= PIPIT_DEVICE,
             "the options' output_memory is not valid");
  OP_REQUIRE(options->device_index >= 0 && options->threads >= 0,
             "the options' device_index and threads cannot be negative");
  return PIPIT_OK;
}

pipit_status runner_choose_device(const pipit_runner_options *given, int *index,
                                  char name[DEVICE_NAME_SIZE], plan_options *options) {
  static const op_math maths[] = {[PIPIT_PRECISION_FP32] = OP_MATH_FULL,
                                  [PIPIT_PRECISION_TF32] = OP_MATH_TF32,
                                  [PIPIT_PRECISION_FP16] = OP_MATH_FP16};
  *options = (plan_options){.math = maths[given->precision], .kernels = given->kernels};
  *index = -1;
  OP_TRY(op_choose_isa(&options->target));
  bool automatic = given->device == PIPIT_DEVICE_AUTO;
  if (given->device == PIPIT_DEVICE_CPU) return PIPIT_OK;
  if (automatic && given->kernels == PIPIT_KERNELS_REFERENCE) return PIPIT_OK;
  op_target target;
  pipit_status status = device_describe(given->device_index, &target, name);
  if (status != PIPIT_OK && automatic && given->log) {
    op_message_prefix("taking the CPU");
    given->log(given->log_context, pipit_last_error());
  }
  if (status != PIPIT_OK) return automatic ? PIPIT_OK : status;
  if (target.sm75 && options->math == OP_MATH_TF32)
    api_notice(given, "sm_75 has no TF32, so products have full accuracy, as at fp32");
  options->target = target;
  *index = given->device_index;
  return PIPIT_OK;
}

pipit_status runner_on_device(pipit_runner *runner, pipit_status (*work)(pipit_runner *, void *),
                              void *context) {
  OP_REQUIRE(runner, "the runner is NULL");
  int device = runner->executor.queue.device, capture_mode = 0;
  if (device >= 0) OP_TRY(device_enter(device, &capture_mode));
  pipit_status status = work(runner, context);
  if (device >= 0) device_leave(capture_mode);
  return status;
}

// The driver compiles a kernel once for the process, so one notice serves all its runners.
static void tell_of_compiling(const pipit_runner *runner) {
  static atomic_bool told[DEVICE_MAX_COUNT];
  int device = runner->executor.queue.device;
  if (device < 0 || !runner->options.log || !device_needs_compiling(device)) return;
  if (atomic_exchange(&told[device], true)) return;
  api_notice(&runner->options,
             "the driver compiles the kernels for %s from PTX, so a first run takes seconds until "
             "they are in its cache; --config=all_cards builds pipit with more machine code",
             runner->device_name);
}

static void tell_of_host_node(const pipit_runner *runner, const char *node, const char *op) {
  char message[512];
  snprintf(message, sizeof message, "node '%s' (%s) runs on the CPU", node, op);
  runner->options.log(runner->options.log_context, message);
}

// A rough time for the steps that have no estimate: a launch, and one pass over their operands.
static double rough_us(const plan_step *step) {
  if (step->kernel->plain_us) return step->kernel->plain_us(&step->call);
  double bytes = 0;
  for (int i = 0; i < step->operand_count; i++)
    bytes += (double)op_tensor_bytes(&step->call.inputs[i]);
  return 2 + bytes / 1e6;
}

static void tell_of_slow_kernels(const pipit_runner *runner, const plan *p) {
  const plan_step *end = p->run.items + p->run.count;
  const plan_step *slowest = NULL;
  double total_us = 0, plain_us = 0;
  for (const plan_step *step = p->run.items; step < end; step++) {
    total_us += rough_us(step);
    if (!step->kernel->plain_us) continue;
    plain_us += rough_us(step);
    if (!slowest || rough_us(step) > rough_us(slowest)) slowest = step;
  }
  if (!slowest || plain_us < OP_MAX(total_us / 4, 100)) return;
  char message[512];
  snprintf(message, sizeof message,
           "node '%s' (%s) has no fast kernel; %s is slow, and such kernels take much of each run",
           slowest->node, slowest->call.op->signature.name, slowest->kernel->name);
  runner->options.log(runner->options.log_context, message);
}

static pipit_status observe(void *context, const plan *p, bool is_new) {
  pipit_runner *runner = context;
  if (is_new && runner->options.log && runner->executor.queue.device >= 0) {
    if (p->single_use && !runner->told_of_host_node) {
      tell_of_host_node(runner, p->graph->nodes[p->start].name, p->graph->nodes[p->start].op);
      runner->told_of_host_node = true;
    }
    for (const plan_step *step = p->run.items; step < p->run.items + p->run.count; step++) {
      if (!plan_step_on_host(step) || runner->options.kernels == PIPIT_KERNELS_REFERENCE) continue;
      tell_of_host_node(runner, step->node, step->call.op->signature.name);
    }
    tell_of_slow_kernels(runner, p);
  }
  return runner->watch ? runner->watch(runner->watch_context, p) : PIPIT_OK;
}

static pipit_status open_runner(pipit_runner *runner, void *context) {
  executor *e = &runner->executor;
  const pipit_model *model = e->model;
  runner->inputs = calloc((size_t)model->main.inputs.count + 1, sizeof *runner->inputs);
  runner->outputs = calloc((size_t)model->main.outputs.count + 1, sizeof *runner->outputs);
  if (!runner->inputs || !runner->outputs) return OP_NO_MEMORY();
  runner->output_count = model->main.outputs.count;
  for (int i = 0; i < runner->output_count; i++) {
    runner->outputs[i].name = model->main.output_ports[i].name;
  }
  e->observe = observe;
  e->observe_context = runner;
  runner->pinned.memory = PIPIT_PINNED;
  OP_TRY(executor_open(e, &runner->options));
  OP_TRY(state_open(e));
  for (int i = 0; e->has_state && e->queue.device >= 0 && i < OP_COUNT(runner->ends); i++) {
    OP_TRY(device_event_create(false, &runner->ends[i]));
  }
  return PIPIT_OK;
}

pipit_status pipit_runner_create(const pipit_model *model, const pipit_runner_options *options,
                                 pipit_runner **runner) {
  OP_REQUIRE(model && runner, "pipit_runner_create needs a model and a place for the runner");
  *runner = NULL;
  pipit_runner_options read;
  OP_TRY(runner_read_options(options, &read));
  executor e = {0};
  char card[DEVICE_NAME_SIZE] = "";
  OP_TRY(runner_choose_device(&read, &e.queue.device, card, &e.options));
  pipit_runner *made = calloc(1, sizeof *made);
  if (!made) return OP_NO_MEMORY();
  e.model = graph_model_retain(model);
  *made = (pipit_runner){e, read, "cpu"};
  if (e.queue.device >= 0) {
    snprintf(made->device_name, sizeof made->device_name, "cuda:%d (%s)", e.queue.device, card);
  }
  tell_of_compiling(made);
  pipit_status status = runner_on_device(made, open_runner, NULL);
  if (status == PIPIT_OK) {
    *runner = made;
  } else {
    pipit_runner_destroy(made);
  }
  return status;
}

static pipit_status close_runner(pipit_runner *runner, void *context) {
  executor *e = &runner->executor;
  queue_abandon(&e->queue);
  for (int i = 0; runner->inputs && i < e->model->main.inputs.count; i++) {
    queue_release(&e->queue, &runner->inputs[i].detached);
    queue_release(&e->queue, &runner->inputs[i].gathered);
  }
  queue_release(&e->queue, &runner->pinned);
  for (int i = 0; i < OP_COUNT(runner->timers); i++) device_event_destroy(runner->timers[i]);
  for (int i = 0; i < OP_COUNT(runner->ends); i++) device_event_destroy(runner->ends[i]);
  state_close(e);
  executor_close(e);
  return PIPIT_OK;
}

void pipit_runner_destroy(pipit_runner *runner) {
  if (!runner) return;
  // A GPU that cannot be entered has failed, and the host's memory is still to be freed.
  if (runner_on_device(runner, close_runner, NULL) != PIPIT_OK) (void)close_runner(runner, NULL);
  pipit_model_destroy(runner->executor.model);
  free(runner->executor.options.kept.ids);
  free(runner->outputs);
  free(runner->inputs);
  free(runner);
}

const char *pipit_runner_device_name(const pipit_runner *runner) {
  return runner ? runner->device_name : "";
}

int pipit_runner_device_index(const pipit_runner *runner) {
  return runner ? runner->executor.queue.device : -1;
}

void *pipit_runner_stream(const pipit_runner *runner) {
  return runner ? runner->executor.queue.context.stream : NULL;
}
