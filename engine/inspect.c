// The parts of engine/inspect.h that concern plans and runners.
#include "engine/inspect.h"

#include <stdlib.h>
#include <string.h>

#include "engine/runtime/pool.h"
#include "engine/runtime/runner.h"
#include "engine/timing.h"
#include "engine/trace/custom.h"

const op_target inspect_h100 = {true, true, true, 132, 227 * 1024, 8, 4096};

typedef struct plan_report {
  inspect_plan *result;
  bool on_gpu;
} plan_report;

static pipit_status report_plan(void *context, const plan *p) {
  const plan_report *report = context;
  inspect_plan *result = report->result;
  size_t count = (size_t)result->kernels + p->run.count + 1;
  inspect_step *steps = realloc(result->steps, count * sizeof *steps);
  if (!steps) return OP_NO_MEMORY();
  result->steps = steps;
  if (p->single_use) {
    const graph_node *node = &p->graph->nodes[p->start];
    steps[result->kernels++] = (inspect_step){"reference", node->op, node->name};
    if (p->output_count > 0) steps[result->kernels - 1].result = p->outputs[0].tensor;
    steps[result->kernels - 1].result.data = NULL;
    result->cpu_nodes += report->on_gpu;
  }
  for (const plan_step *step = p->run.items; step < p->run.items + p->run.count; step++) {
    steps[result->kernels] = (inspect_step){step->kernel->name, step->call.op->signature.name,
                                            step->node, step->tensor, step->call.outputs[0]};
    steps[result->kernels++].result.data = NULL;
    result->vendor_kernels += step->kernel->backend == OP_VENDOR;
    result->cpu_nodes += report->on_gpu && plan_step_on_host(step);
  }
  result->live_bytes = OP_MAX(result->live_bytes, p->live_bytes);
  result->arena_bytes = OP_MAX(result->arena_bytes, p->arena_bytes);
  for (int i = 0; i < p->buffer_count; i++) {
    if (p->buffers[i].is_weight) result->weight_bytes += p->buffers[i].bytes;
  }
  return PIPIT_OK;
}

static pipit_status fetch_given(void *context, int value, const void **host_data) {
  *host_data = ((const pipit_tensor *)context)[value].data;
  OP_REQUIRE(*host_data, "a shape depends on an input's values, so give them");
  return PIPIT_OK;
}

// `*p` starts zeroed, and is to be destroyed also after a failure.
static pipit_status plan_model(const pipit_model *model, const pipit_runner_options *options,
                               const pipit_tensor *inputs, plan *p, bool *on_gpu) {
  pipit_runner_options read;
  OP_TRY(runner_read_options(options, &read));
  plan_options planning;
  char name[DEVICE_NAME_SIZE];
  int index = 0;
  pipit_status chosen = runner_choose_device(&read, &index, name, &planning);
  if (chosen != PIPIT_OK && read.device != PIPIT_DEVICE_CUDA) return chosen;
  if (chosen != PIPIT_OK) {
    planning.target = inspect_h100;
    OP_TRY(device_impose_limits(&planning.target));
  }
  for (int i = 0; i < model->main.inputs.count; i++) {
    OP_TRY(runner_check_input(&model->input_ports[i], &inputs[i]));
  }
  pipit_tensor *values = calloc((size_t)model->value_count + 1, sizeof *values);
  if (!values) return OP_NO_MEMORY();
  for (int i = 0; i < model->main.inputs.count; i++) values[model->main.inputs.ids[i]] = inputs[i];
  *on_gpu = planning.target.cuda;
  pipit_status status =
      plan_make(model, &model->main, 0,
                &(plan_source){values, fetch_given, values, NULL, pool_host_room()}, &planning, p);
  free(values);
  return status;
}

// Counts the nodes from `first` on that have no GPU kernel, in both branches of each If.
static int count_host_nodes(const graph *g, int first) {
  int count = 0;
  for (int i = first; g && i < g->node_count; i++) {
    const op_def *op = custom_or_own(g->nodes[i].op);
    count += op && op->kernels && op->kernels[0]->backend >= OP_CPU;
    for (int k = 0; k < 2; k++) count += count_host_nodes(g->nodes[i].subgraphs[k], 0);
  }
  return count;
}

pipit_status inspect_model_plan(const pipit_model *model, const pipit_runner_options *options,
                                const pipit_tensor *inputs, inspect_plan *result) {
  *result = (inspect_plan){0};
  plan p = {0};
  plan_report report = {result};
  pipit_status status = plan_model(model, options, inputs, &p, &report.on_gpu);
  if (status == PIPIT_OK) status = report_plan(&report, &p);
  if (status == PIPIT_OK && report.on_gpu) result->cpu_nodes += count_host_nodes(p.graph, p.end);
  result->partial = !p.last;
  plan_destroy(&p);
  return status;
}

pipit_status inspect_model_calls(const pipit_model *model, const pipit_runner_options *options,
                                 const pipit_tensor *inputs,
                                 void (*visit)(void *context, const op_call *call), void *context) {
  plan p = {0};
  bool on_gpu = false;
  pipit_status status = plan_model(model, options, inputs, &p, &on_gpu);
  for (int i = 0; status == PIPIT_OK && i < p.run.count; i++) visit(context, &p.run.items[i].call);
  plan_destroy(&p);
  return status;
}

pipit_status inspect_runner_plan(pipit_runner *runner, inspect_plan *result) {
  *result = (inspect_plan){0};
  plan_report report = {result, runner->executor.queue.device >= 0};
  runner->watch = report_plan;
  runner->watch_context = &report;
  pipit_status status = pipit_runner_run(runner);
  runner->watch = NULL;
  runner->watch_context = NULL;
  if (status == PIPIT_OK) status = pipit_runner_wait(runner);
  if (status != PIPIT_OK) inspect_plan_free(result);
  return status;
}

void inspect_plan_free(inspect_plan *result) {
  free(result->steps);
  *result = (inspect_plan){0};
}

static int find_named(const pipit_model *model, graph_ids ids, const char *name) {
  for (int i = 0; i < ids.count; i++) {
    int id = ids.ids[i];
    if (id != GRAPH_ABSENT && !strcmp(model->values[id].name, name)) return id;
  }
  return GRAPH_ABSENT;
}

static pipit_status forget_plans(pipit_runner *runner, void *context) {
  executor_forget_plans(&runner->executor);
  return PIPIT_OK;
}

pipit_status inspect_runner_keep(pipit_runner *runner, const char *tensor) {
  executor *e = &runner->executor;
  const pipit_model *model = e->model;
  for (int i = 0; i < runner->output_count; i++) {
    if (!strcmp(runner->outputs[i].name, tensor)) return PIPIT_OK;
  }
  int id = GRAPH_ABSENT;
  for (int i = 0; id == GRAPH_ABSENT && i < model->main.node_count; i++) {
    id = find_named(model, model->main.nodes[i].outputs, tensor);
    if (id == GRAPH_ABSENT) id = find_named(model, model->main.nodes[i].inputs, tensor);
  }
  OP_REQUIRE(id != GRAPH_ABSENT, "the model has no tensor named '%s'", tensor);

  graph_ids *kept = &e->options.kept;
  int *ids = realloc(kept->ids, ((size_t)kept->count + 1) * sizeof *ids);
  if (!ids) return OP_NO_MEMORY();
  kept->ids = ids;
  runner_output *outputs =
      realloc(runner->outputs, ((size_t)runner->output_count + 1) * sizeof *outputs);
  if (!outputs) return OP_NO_MEMORY();
  runner->outputs = outputs;
  ids[kept->count++] = id;
  outputs[runner->output_count++] = (runner_output){model->values[id].name};
  return runner_on_device(runner, forget_plans, NULL);
}

pipit_status inspect_runner_serialise(pipit_runner *runner) {
  executor *e = &runner->executor;
  e->options.serial = e->queue.context.serial = true;
  return runner_on_device(runner, forget_plans, NULL);
}

static pipit_status run_between_events(pipit_runner *runner, void *milliseconds) {
  void *stream = runner->executor.queue.context.stream;
  for (int i = 0; i < OP_COUNT(runner->timers); i++) {
    if (!runner->timers[i]) OP_TRY(device_event_create(true, &runner->timers[i]));
  }
  OP_TRY(device_event_record(runner->timers[0], stream));
  OP_TRY(pipit_runner_run(runner));
  OP_TRY(device_event_record(runner->timers[1], stream));
  OP_TRY(device_event_wait(runner->timers[1]));
  OP_TRY(pipit_runner_wait(runner));
  return device_event_elapsed(runner->timers[0], runner->timers[1], milliseconds);
}

pipit_status inspect_runner_time(pipit_runner *runner, double *milliseconds) {
  if (runner->executor.queue.device >= 0) {
    return runner_on_device(runner, run_between_events, milliseconds);
  }
  double start = clock_ms();
  OP_TRY(pipit_runner_run(runner));
  *milliseconds = clock_ms() - start;
  return PIPIT_OK;
}

void inspect_runner_counts(const pipit_runner *runner, int *plans, int *graphs) {
  *plans = runner->executor.plans_made;
  *graphs = runner->executor.graphs_made;
}
