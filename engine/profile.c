// Timing a plan's steps. An event between two kernels would stop them overlapping, so a step's time
// is the difference between a graph that ends with it and one that ends before it.
//
// The plan is cut into windows, and those graphs start at the window's start. One pass through the
// plan times one step of every window, so the work is linear in the number of steps, and each step
// finds the data and the caches as in a real run.
#include <stdlib.h>

#include "engine/inspect.h"
#include "engine/runtime/runner.h"
#include "engine/timing.h"

#define WINDOW_STEPS 16
#define FEWEST_ROUNDS 3
#define MOST_ROUNDS 101
// A step alone is repeated for about this long, which hides the launch of its graph.
#define ALONE_US 200
#define MOST_REPEATS 32

// A graph, and its times.
typedef struct span {
  void *graph;
  void *rest;  // the steps from its end to the next window, which are not timed
  void *events[2];
  double us[MOST_ROUNDS];
} span;

typedef struct profiler {
  queue *queue;
  const program_form *form;
  // A window has WINDOW_STEPS + 1 spans, of one step and up. Its last ends with the next's first
  // step.
  span *spans;
  int span_count;
  double budget_us;
  inspect_profile *profile;
} profiler;

static double now_us(void) { return clock_ms() * 1e3; }

static bool wants_more(int rounds, int fewest, double deadline_us) {
  return rounds < fewest || (rounds < MOST_ROUNDS && now_us() < deadline_us);
}

// Leaves `*graph` NULL for no steps.
static pipit_status make_graph(const profiler *p, int first, int end, int repeats, void **graph) {
  device_graph_destroy(*graph);
  *graph = NULL;
  end = OP_MIN(end, p->profile->count);
  if (first >= end) return PIPIT_OK;
  OP_TRY(binding_make_graph(p->queue, &p->form->binding, first, end, repeats, graph));
  return *graph ? PIPIT_OK : OP_FAIL(PIPIT_DEVICE_ERROR, "a kernel could not be captured");
}

static pipit_status launch(const profiler *p, void *graph) {
  p->queue->busy = true;
  return graph ? device_graph_launch(graph, p->queue->context.stream) : PIPIT_OK;
}

static pipit_status launch_timed(const profiler *p, span *s) {
  for (int i = 0; i < OP_COUNT(s->events); i++) {
    if (!s->events[i]) OP_TRY(device_event_create(true, &s->events[i]));
    OP_TRY(device_event_record(s->events[i], p->queue->context.stream));
    OP_TRY(launch(p, i == 0 ? s->graph : s->rest));
  }
  return PIPIT_OK;
}

static pipit_status collect(const profiler *p, span *s, int round) {
  double milliseconds = 0;
  OP_TRY(queue_drain(p->queue));
  OP_TRY(device_event_elapsed(s->events[0], s->events[1], &milliseconds));
  s->us[round] = milliseconds * 1e3;
  return PIPIT_OK;
}

static pipit_status time_in_windows(const profiler *p) {
  const int per_window = WINDOW_STEPS + 1;
  for (int i = 0; i < p->span_count; i++) {
    int first = i / per_window * WINDOW_STEPS, end = first + i % per_window + 1;
    OP_TRY(make_graph(p, first, end, 1, &p->spans[i].graph));
    OP_TRY(make_graph(p, end, first + WINDOW_STEPS, 1, &p->spans[i].rest));
  }
  int rounds = 0;
  for (double deadline_us = now_us() + p->budget_us; wants_more(rounds, FEWEST_ROUNDS, deadline_us);
       rounds++) {
    for (int pass = 0; pass < OP_MIN(per_window, p->span_count); pass++) {
      // Whole runs keep the GPU busy while the host queues what is timed.
      for (int i = 0; i < 2; i++) OP_TRY(launch(p, p->form->graph));
      for (int i = pass; i < p->span_count; i += per_window) OP_TRY(launch_timed(p, &p->spans[i]));
    }
    for (int i = 0; i < p->span_count; i++) OP_TRY(collect(p, &p->spans[i], rounds));
  }
  inspect_timing *steps = p->profile->steps;
  steps[0].us = times_median(p->spans[0].us, rounds);
  for (int i = 1; i < p->profile->count; i++) {
    span *s = &p->spans[i + (i - 1) / WINDOW_STEPS];
    steps[i].us = times_median(s->us, rounds) - times_median(s[-1].us, rounds);
  }
  return PIPIT_OK;
}

// In the plan's order, so that each step finds its real inputs in the arena.
static pipit_status time_alone(const profiler *p) {
  span *s = p->spans;
  OP_TRY(make_graph(p, 0, 0, 1, &s->rest));
  for (int i = 0; i < p->profile->count; i++) {
    inspect_timing *step = &p->profile->steps[i];
    int repeats =
        step->us * MOST_REPEATS < ALONE_US ? MOST_REPEATS : 1 + (int)(ALONE_US / step->us);
    OP_TRY(make_graph(p, i, i + 1, repeats, &s->graph));
    for (int round = 0; round < FEWEST_ROUNDS; round++) {
      OP_TRY(launch(p, s->graph));
      OP_TRY(launch_timed(p, s));
      OP_TRY(collect(p, s, round));
    }
    step->alone_us = times_median(s->us, FEWEST_ROUNDS) / repeats;
  }
  return PIPIT_OK;
}

// For a plan that has no graph, as on the CPU.
static pipit_status time_by_clock(const profiler *p) {
  int rounds = 0;
  for (double deadline_us = now_us() + p->budget_us; wants_more(rounds, 1, deadline_us); rounds++) {
    for (int i = 0; i < p->profile->count; i++) {
      double start = now_us();
      OP_TRY(binding_launch(p->queue, &p->form->binding, i, i + 1));
      OP_TRY(queue_drain(p->queue));
      p->spans[i].us[rounds] = now_us() - start;
    }
  }
  for (int i = 0; i < p->profile->count; i++) {
    p->profile->steps[i].us = p->profile->steps[i].alone_us = times_median(p->spans[i].us, rounds);
  }
  return PIPIT_OK;
}

static pipit_status measure(profiler *p) {
  p->span_count = p->profile->count + (p->profile->count - 1) / WINDOW_STEPS;
  p->spans = calloc((size_t)p->span_count, sizeof *p->spans);
  if (!p->spans) return OP_NO_MEMORY();
  pipit_status status = p->form->graph ? time_in_windows(p) : time_by_clock(p);
  if (status == PIPIT_OK && p->form->graph) status = time_alone(p);
  queue_abandon(p->queue);
  for (span *s = p->spans; s < p->spans + p->span_count; s++) {
    device_graph_destroy(s->graph);
    device_graph_destroy(s->rest);
    for (int k = 0; k < OP_COUNT(s->events); k++) device_event_destroy(s->events[k]);
  }
  free(p->spans);
  return status;
}

// A node belongs to the step that stores its result, or else to that of the result's first reader.
static int step_of(const graph_node *node, const int *steps) {
  for (int i = 0; i < node->outputs.count; i++) {
    int id = node->outputs.ids[i];
    if (id != GRAPH_ABSENT && steps[id] >= 0) return steps[id];
  }
  return PLAN_NO_STEP;
}

static void claim(const plan *p, graph_ids read, int step, int *steps) {
  for (int i = 0; step >= 0 && i < read.count; i++) {
    int id = read.ids[i];
    if (id != GRAPH_ABSENT && p->writers[id] == PLAN_UNSTORED) steps[id] = step;
  }
}

static pipit_status describe(const executor *e, const plan *p, inspect_profile *profile) {
  profile->steps = calloc((size_t)p->run.count + 1, sizeof *profile->steps);
  profile->names = calloc((size_t)p->end + 1, sizeof *profile->names);
  int *steps = calloc((size_t)e->model->value_count + 1, sizeof *steps);
  if (!profile->steps || !profile->names || !steps) {
    free(steps);
    return OP_NO_MEMORY();
  }
  for (int id = 0; id < e->model->value_count; id++) steps[id] = p->writers[id];
  const graph_node *nodes = p->graph->nodes;
  for (int n = p->end - 1; n >= 0; n--) {
    claim(p, nodes[n].inputs, step_of(&nodes[n], steps), steps);
    claim(p, nodes[n].captures, step_of(&nodes[n], steps), steps);
  }
  for (int n = 0; n < p->end; n++) {
    int step = nodes[n].added ? PLAN_NO_STEP : step_of(&nodes[n], steps);
    if (step >= 0 && step < p->run.count) profile->steps[step].node_count++;
  }
  for (const char **names = profile->names; profile->count < p->run.count; profile->count++) {
    const plan_step *step = &p->run.items[profile->count];
    int room = profile->steps[profile->count].node_count;
    profile->steps[profile->count] = (inspect_timing){&step->call, step->kernel->name, names};
    names += room;
  }
  for (int n = 0; n < p->end; n++) {
    int step = nodes[n].added ? PLAN_NO_STEP : step_of(&nodes[n], steps);
    if (step < 0 || step >= p->run.count) continue;
    profile->steps[step].nodes[profile->steps[step].node_count++] = nodes[n].name;
  }
  profile->partial = !p->last;
  free(steps);
  return PIPIT_OK;
}

static pipit_status profile_first_plan(pipit_runner *runner, void *context) {
  profiler *p = context;
  executor *e = &runner->executor;
  program *first = NULL;
  OP_TRY(executor_find(e, &e->model->main, 0, &first));
  OP_TRY(describe(e, &first->plan, p->profile));
  if (p->profile->count == 0) return PIPIT_OK;
  // A larger plan may have moved the arena, and a graph comes with the second run in one place.
  for (int run = 0; run < (e->queue.device < 0 ? 1 : 2); run++) OP_TRY(executor_start(e, first));
  OP_TRY(queue_wait(&e->queue));
  p->form = &first->usual;
  return measure(p);
}

pipit_status inspect_runner_profile(pipit_runner *runner, double budget_ms,
                                    inspect_profile *profile) {
  *profile = (inspect_profile){0};
  OP_TRY(pipit_runner_run(runner));
  OP_TRY(pipit_runner_wait(runner));
  runner->has_results = false;
  profiler p = {&runner->executor.queue, .budget_us = budget_ms * 1e3, .profile = profile};
  return runner_on_device(runner, profile_first_plan, &p);
}

void inspect_profile_free(inspect_profile *profile) {
  free(profile->steps);
  free(profile->names);
  *profile = (inspect_profile){0};
}
