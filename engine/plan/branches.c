// Finding the steps that may run side by side. Each step joins one of a few lanes, in which steps
// follow each other. A clock holds, for each lane, the last step that is known to have ended.
#include <stdlib.h>

#include "engine/plan/stages.h"

// A step that moves more than this fills the card by itself.
#define SMALL_STEP_BYTES ((size_t)8 << 20)
// No step overtakes more than this many, which bounds the memory that branches cost.
#define WINDOW 8

typedef struct lane_clock {
  int ended[PLAN_LANES];  // one more than the step's index
} lane_clock;

typedef struct ordering {
  plan *plan;
  lane_clock *steps;    // as each step ends
  lane_clock *written;  // once each buffer is, so far
  lane_clock latest, horizon;
} ordering;

static void merge(lane_clock *clock, const lane_clock *other) {
  for (int lane = 0; lane < PLAN_LANES; lane++) {
    clock->ended[lane] = OP_MAX(clock->ended[lane], other->ended[lane]);
  }
}

bool plan_step_runs_alone(const plan_step *step) {
  size_t bytes = 0;
  for (int i = 0; i < step->operand_count; i++) {
    if (step->places[i].buffer != PLAN_NO_BUFFER) bytes += op_tensor_bytes(&step->call.inputs[i]);
  }
  return bytes > SMALL_STEP_BYTES;
}

static lane_clock needs_of(const ordering *o, const plan_step *step) {
  if (plan_step_runs_alone(step)) return o->latest;
  lane_clock needs = o->horizon;
  for (int i = 0; i < step->call.input_count; i++) {
    int buffer = step->places[i].buffer;
    if (buffer != PLAN_NO_BUFFER) merge(&needs, &o->written[buffer]);
  }
  return needs;
}

// A lane that has ended by the time the step can start, or else the one that has waited longest.
static int choose_lane(const ordering *o, const lane_clock *needs) {
  int oldest = 0;
  for (int lane = 0; lane < PLAN_LANES; lane++) {
    if (o->latest.ended[lane] <= needs->ended[lane]) return lane;
    if (o->latest.ended[lane] < o->latest.ended[oldest]) oldest = lane;
  }
  return oldest;
}

// Leaves out the steps that another of them already waits for.
static void list_waits(const ordering *o, const lane_clock *needs, plan_step *step) {
  step->after_count = 0;
  for (int lane = 0; lane < PLAN_LANES; lane++) {
    bool implied = needs->ended[lane] == 0;
    for (int other = 0; other < PLAN_LANES; other++) {
      if (other == lane || needs->ended[other] == 0) continue;
      implied |= o->steps[needs->ended[other] - 1].ended[lane] >= needs->ended[lane];
    }
    if (!implied) step->after[step->after_count++] = needs->ended[lane] - 1;
  }
}

static void place_step(ordering *o, int index) {
  plan_step *step = &o->plan->run.items[index];
  if (index >= WINDOW) merge(&o->horizon, &o->steps[index - WINDOW]);
  lane_clock clock = needs_of(o, step);
  int lane = step->lane = choose_lane(o, &clock);
  if (o->latest.ended[lane] > 0) merge(&clock, &o->steps[o->latest.ended[lane] - 1]);
  list_waits(o, &clock, step);
  clock.ended[lane] = o->latest.ended[lane] = index + 1;
  o->steps[index] = clock;
  const plan_place *outputs = step->places + plan_first_output(step);
  for (int i = 0; i < step->call.output_count; i++) merge(&o->written[outputs[i].buffer], &clock);
}

// A step's buffers stay in use for as long as a later step might run beside it.
static void prolong_buffers(const ordering *o, int index) {
  plan *p = o->plan;
  const plan_step *step = &p->run.items[index];
  int last = index;
  for (int later = index + 1; later < OP_MIN(index + WINDOW, p->run.count); later++) {
    if (o->steps[later].ended[step->lane] <= index) last = later;
  }
  for (int i = 0; i <= step->operand_count; i++) {
    int used = (i < step->operand_count ? step->places[i] : step->workspace).buffer;
    if (used == PLAN_NO_BUFFER || p->buffers[used].storage != PLAN_ARENA) continue;
    p->buffers[used].last = OP_MAX(p->buffers[used].last, last);
  }
}

// The end of what a large step wrote is still in L2, so the next one had better start there.
void plan_alternate_directions(plan *p) {
  bool backwards = false;
  for (plan_step *step = p->run.items; step < p->run.items + p->run.count; step++) {
    step->call.backwards = backwards =
        !backwards && step->kernel->reversible && plan_step_runs_alone(step);
  }
}

pipit_status plan_find_branches(plan *p) {
  // A vendor's library has one workspace for all its calls.
  for (int i = 0; i < p->run.count; i++) {
    if (p->run.items[i].kernel->backend != OP_CUDA) return PIPIT_OK;
  }
  ordering o = {p, calloc((size_t)p->run.count + 1, sizeof(lane_clock)),
                calloc((size_t)p->buffer_count + 1, sizeof(lane_clock))};
  bool ready = o.steps && o.written;
  for (int i = 0; ready && i < p->run.count; i++) place_step(&o, i);
  for (int i = 0; ready && i < p->run.count; i++) prolong_buffers(&o, i);
  free(o.written);
  free(o.steps);
  return ready ? PIPIT_OK : OP_NO_MEMORY();
}
