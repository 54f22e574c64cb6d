// One problem on every kernel: each is checked, then all are timed in turns.
#include <stdio.h>
#include <stdlib.h>

#include "engine/runtime/device.h"
#include "ops/cuda/error.h"
#include "ops/evaluate.h"
#include "ops/table.h"
#include "tools/compare/rig.h"

// A graph repeats its kernel for about this long, which hides the graph's own launch.
#define GRAPH_US 600
#define MOST_REPEATS 64
#define SEARCH_REPEATS 16
#define SHORTLIST_FACTOR 1.15
#define ROUNDS 16  // even, so that both orders count alike
// A kernel that takes longer than SLOW_US, and SLOW_FACTOR times the least possible, is slow. It
// gets one round, and unless the planner chose it, no problem that would take it SKIP_US.
#define SLOW_US 1000
#define SLOW_FACTOR 50
#define SKIP_US 10000

// A kernel, with its operands as it arranged them.
typedef struct entry {
  rig *rig;
  const op_kernel *kernel;
  trial_row *row;
  const problem *given;
  problem own;
  const trial_variant *variant;
  op_call call;
  unsigned copied;  // inputs that each launch first copies into the kernel's layout
  int repeats;      // in `graph`
  // With cold weights, each launch in a graph has its own copy of them.
  char *copies[PROBLEM_SLOTS];
  size_t weight_bytes[PROBLEM_SLOTS];  // 0 for an input that is no weight
  void *states[MOST_REPEATS];
  void *graph;
  int rounds;
  double us[ROUNDS];
} entry;

static pipit_status copy(rig *r, pipit_tensor destination, pipit_tensor source) {
  max_align_t params[4] = {0};
  for (int axis = 0; axis < source.rank; axis++) {
    if (destination.strides[axis] == 0) source.shape[axis] = destination.shape[axis] = 1;
  }
  op_call call = {op_find("pipit.Copy"), &source, &destination, 1, 1, params};
  const op_kernel *const *kernel = call.op->kernels;
  while ((*kernel)->backend != OP_CUDA ||
         ((*kernel)->supports && !(*kernel)->supports(&call, &r->context.target))) {
    kernel++;
  }
  return (*kernel)->run(&call, &r->context);
}

// A vendor's binding is slow to make and holds no address of the weights, so one serves all.
static int binding_of(const entry *e, int launch) {
  return e->copies[OP_PRODUCT_WEIGHTS] && e->kernel->backend != OP_VENDOR ? launch : 0;
}

static size_t copy_step(const entry *e, int input) {
  return OP_ROUND_UP(e->weight_bytes[input], 256);
}

static void select_launch(entry *e, int launch) {
  if (e->variant->select) e->variant->select(e->variant->setting);
  for (int i = 0; i < PROBLEM_SLOTS; i++) {
    if (e->copies[i]) e->own.inputs[i].data = e->copies[i] + launch * copy_step(e, i);
  }
  e->call.state = e->states[binding_of(e, launch)];
}

static pipit_status bind(entry *e, int launch) {
  if (!e->kernel->bind || binding_of(e, launch) != launch) return PIPIT_OK;
  select_launch(e, launch);
  pipit_status status = e->kernel->bind(&e->call, &e->rig->context);
  e->states[launch] = e->call.state;
  return status;
}

static pipit_status launch_one(entry *e, int launch) {
  select_launch(e, launch);
  for (int i = 0; i < e->own.input_count; i++) {
    if (e->copied >> i & 1) OP_TRY(copy(e->rig, e->own.inputs[i], e->given->inputs[i]));
  }
  return e->kernel->run(&e->call, &e->rig->context);
}

static pipit_status launch_first(void *context) { return launch_one(context, 0); }

static pipit_status launch_all(void *context) {
  entry *e = context;
  for (int i = 0; i < e->repeats; i++) OP_TRY(launch_one(e, i));
  return PIPIT_OK;
}

static pipit_status capture(entry *e, int repeats) {
  device_graph_destroy(e->graph);
  e->repeats = repeats;
  return device_graph_capture(e->rig->context.stream, launch_all, e, &e->graph);
}

static pipit_status time_graph(entry *e, double *us) {
  OP_TRY(rig_time_graph(e->rig, e->graph, e->own.cold, us));
  *us /= e->repeats;
  return PIPIT_OK;
}

static pipit_status pack_weights(entry *e) {
  OP_SUPPORT(e->own.constants >> OP_PRODUCT_WEIGHTS & 1, "it would pack an input in each run");
  op_packing packing = e->kernel->packing(&e->call);
  pipit_tensor *weights = &e->own.inputs[OP_PRODUCT_WEIGHTS];
  packing.source.data = weights->data;
  e->weight_bytes[OP_PRODUCT_WEIGHTS] = op_tensor_bytes(&packing.packed);
  OP_TRY(rig_alloc(e->rig, e->weight_bytes[OP_PRODUCT_WEIGHTS], &packing.packed.data));
  weights->data = packing.packed.data;
  max_align_t params[4] = {0};
  op_call call = {op_find("pipit.Copy"), &packing.source, &packing.packed, 1, 1, params};
  return packing.packer->run(&call, &e->rig->context);
}

// Packing a constant is free, as in a plan. Changing any other input's layout is part of the work.
static pipit_status arrange(entry *e) {
  rig *r = e->rig;
  memcpy(e->own.inputs, e->given->inputs, sizeof e->own.inputs);
  e->call = problem_call(&e->own);
  if (e->variant->select) e->variant->select(e->variant->setting);
  op_arrange(e->kernel, &e->call, &r->context.target, 0);
  for (int i = 0; i < e->own.input_count; i++) {
    pipit_tensor *own = &e->own.inputs[i];
    if (!op_needs_copy(&e->given->inputs[i], own)) continue;
    OP_TRY(rig_alloc(r, op_tensor_bytes(own), &own->data));
    OP_TRY(copy(r, *own, e->given->inputs[i]));
    if (!(e->own.constants >> i & 1)) e->copied |= 1u << i;
  }
  for (int i = 0; i < e->own.input_count; i++) {
    bool is_weight = op_present(&e->own.inputs[i]) && e->own.inputs[i].rank > 1 &&
                     OP_HAS_BIT(e->own.constants, i);
    if (is_weight) e->weight_bytes[i] = op_tensor_bytes(&e->own.inputs[i]);
  }
  if (e->kernel->packing) OP_TRY(pack_weights(e));
  OP_TRY(rig_alloc(r, op_tensor_bytes(e->own.outputs), &e->own.outputs[0].data));
  if (e->call.workspace_size) OP_TRY(rig_alloc(r, e->call.workspace_size, &e->call.workspace));
  return device_stream_wait(r->context.stream);  // kernels may read constants early
}

static pipit_status multiply_weights(entry *e, int count) {
  void *stream = e->rig->context.stream, *copies = NULL;
  for (int i = 0; i < PROBLEM_SLOTS; i++) {
    size_t step = copy_step(e, i);
    if (!step) continue;
    OP_TRY(rig_alloc(e->rig, count * step, &copies));
    OP_TRY(device_copy(copies, e->own.inputs[i].data, e->weight_bytes[i], stream));
    e->copies[i] = copies;
    for (int made = 1; made < count; made *= 2) {
      OP_TRY(device_copy(e->copies[i] + made * step, copies, OP_MIN(made, count - made) * step,
                         stream));
    }
  }
  for (int i = 1; i < count; i++) OP_TRY(bind(e, i));
  return device_stream_wait(stream);
}

// The output starts as NaN, so an element that is never written is found.
static pipit_status check(entry *e, const answers *right, rig_work *queue, double *error) {
  rig *r = e->rig;
  const pipit_tensor *output = &e->own.outputs[0];
  for (int i = 0; i < ANSWER_COUNT; i++)
    r->mailbox->offsets[i] = answer_offset(output, right->places[i]);
  r->mailbox->has_nan = 0;
  OP_TRY(op_cuda_status(
      cudaMemsetAsync(output->data, 0xff, op_tensor_bytes(output), r->context.stream),
      "clearing memory"));
  OP_TRY(queue(e));
  OP_TRY(rig_sample(r, output));
  OP_TRY(device_stream_wait(r->context.stream));
  *error = r->mailbox->has_nan ? NAN : answers_error(right, r->mailbox->results);
  return PIPIT_OK;
}

static pipit_status replay(void *context) {
  const entry *e = context;
  return device_graph_launch(e->graph, e->rig->context.stream);
}

// Binds the call's suggestion, and gives its time, or infinity if it is wrong.
static pipit_status try_choice(entry *e, const answers *right, int repeats, double best_us,
                               double *us) {
  double error = NAN, again = 0;
  *us = INFINITY;
  OP_TRY(bind(e, 0));
  OP_TRY(check(e, right, launch_first, &error));
  if (!(error <= answers_tolerance(&e->own))) return PIPIT_OK;
  OP_TRY(capture(e, repeats));
  OP_TRY(time_graph(e, us));
  for (int i = 0; i < 2 && *us < 1.5 * best_us; i++) {
    OP_TRY(time_graph(e, &again));
    *us = OP_MIN(*us, again);
  }
  return PIPIT_OK;
}

// Takes the quickest suggestion that is right, timed as the result will be. One may also fail.
// The card's clock wanders by more than the quickest few differ, so those then run in turns.
static void search(entry *e, const answers *right, int repeats) {
  double first[1 + OP_VENDOR_SUGGESTIONS], totals[OP_COUNT(first)] = {0}, least = INFINITY;
  void *graphs[OP_COUNT(first)] = {0}, *states[OP_COUNT(first)] = {e->states[0]};
  for (int i = 1; i < OP_COUNT(first); i++) {
    e->call.suggestion = i;
    e->states[0] = NULL;
    if (try_choice(e, right, repeats, least, &first[i]) != PIPIT_OK) first[i] = INFINITY;
    least = OP_MIN(least, first[i]);
    states[i] = e->states[0];
    graphs[i] = e->graph;
    e->graph = NULL;
  }
  int shortlist[OP_COUNT(first)] = {0}, count = 0, best = 0;
  for (int i = 1; i < OP_COUNT(first); i++) {
    if (first[i] < SHORTLIST_FACTOR * least) shortlist[count++] = i;
  }
  for (int turn = 0; count > 1 && turn < ROUNDS * count; turn++) {
    int i = turn / count % 2 ? turn % count : count - 1 - turn % count;
    double us = 0;
    if (rig_time_graph(e->rig, graphs[shortlist[i]], e->own.cold, &us) != PIPIT_OK) us = INFINITY;
    totals[i] += us;
  }
  for (int i = 1; i < count; i++) {
    if (totals[i] < totals[best]) best = i;
  }
  e->states[0] = states[shortlist[best]];
  for (int i = 0; i < OP_COUNT(graphs); i++) {
    device_graph_destroy(graphs[i]);
    e->call.state = states[i];
    if (i != shortlist[best]) op_unbind(e->kernel, &e->call);
  }
}

static double least_us(const entry *e) {
  return work_least_us(work_of_problem(e->given), &e->rig->card, e->given->math);
}

static double *slowdown_of(const entry *e) {
  __auto_type slow = e->rig->slow_kernels;
  const __auto_type last = slow + OP_COUNT(e->rig->slow_kernels) - 1;
  while (slow < last && slow->kernel && slow->kernel != e->kernel) slow++;
  if (slow->kernel != e->kernel) slow->slowdown = 0;
  slow->kernel = e->kernel;
  return &slow->slowdown;
}

static bool check_error(entry *e) {
  if (e->row->error <= answers_tolerance(&e->own)) return true;
  e->row->state = TRIAL_WRONG;
  snprintf(e->row->reason, sizeof e->row->reason,
           isnan(e->row->error) ? "a result is NaN or was never written"
                                : "the error is %.1e, and may be %.0e",
           e->row->error, answers_tolerance(&e->own));
  return false;
}

static int repeats_for(double us) { return (int)OP_MIN(1 + GRAPH_US / us, MOST_REPEATS); }

static pipit_status prepare(entry *e, const answers *right) {
  bool vendor = e->kernel->backend == OP_VENDOR;
  double *slowdown = slowdown_of(e), us = 0;
  OP_SUPPORT(vendor || e->row->chosen || *slowdown * least_us(e) < SKIP_US,
             "too slow: it would take about %.0f ms", *slowdown * least_us(e) / 1e3);
  OP_TRY(arrange(e));
  OP_TRY(bind(e, 0));
  // At most this many launches fit in a graph's time.
  int most = repeats_for(least_us(e));
  if (vendor && e->own.cold) OP_TRY(multiply_weights(e, most));
  if (vendor && (e->own.op->flags & OP_PRODUCT))
    search(e, right, OP_MIN(OP_CEIL_DIV(most, 2), SEARCH_REPEATS));
  OP_TRY(check(e, right, launch_first, &e->row->error));
  if (!check_error(e)) return PIPIT_OK;
  OP_TRY(rig_describe(e->rig, launch_first, e, e->row));
  OP_TRY(rig_time(e->rig, launch_first, e, e->own.cold, &us));
  if (us > SLOW_US && us > SLOW_FACTOR * least_us(e)) {
    *slowdown = us / least_us(e);
    rig_summarise(&us, 1, e->row);
    e->row->repeats = 1;
    return PIPIT_OK;
  }
  e->row->repeats = OP_MIN(repeats_for(us), most);
  if (!vendor && e->own.cold) OP_TRY(multiply_weights(e, e->row->repeats));
  OP_TRY(capture(e, e->row->repeats));
  OP_TRY(check(e, right, replay, &e->row->error));
  if (check_error(e)) e->rounds = ROUNDS;
  return PIPIT_OK;
}

static void release(entry *e) {
  device_graph_destroy(e->graph);
  for (int i = 0; i < MOST_REPEATS; i++) {
    e->call.state = e->states[i];
    op_unbind(e->kernel, &e->call);
  }
}

// Where a library has no ready epilogue for the activation, its row gets the nearest that it has,
// with answers of its own, rather than a second kernel. That one is never the dearer.
static bool simplify_activation(entry *e) {
  if (e->kernel->backend != OP_VENDOR || !(e->own.op->flags & OP_PRODUCT)) return false;
  op_epilogue *epilogue = (op_epilogue *)e->own.params;
  bool has_gelu = !strcmp(e->own.op->signature.name, "MatMul") && e->own.math == OP_MATH_FP16;
  bool is_gelu =
      epilogue->activation == OP_ACTIVATION_GELU || epilogue->activation == OP_ACTIVATION_GELU_TANH;
  if (!epilogue->activation || op_is_relu(epilogue)) return false;
  *epilogue = has_gelu && is_gelu ? (op_epilogue){OP_ACTIVATION_GELU_TANH}
                                  : (op_epilogue){OP_ACTIVATION_CLIP, 0, INFINITY};
  return true;
}

// Vendors' kernels have no dependent launch, so this shows how much of a lead is owed to it.
static pipit_status time_serially(entry *e) {
  bool serial = e->rig->context.serial;
  e->rig->context.serial = true;
  pipit_status status = capture(e, e->repeats);
  e->rig->context.serial = serial;
  OP_TRY(status);
  for (int round = 0; round < e->rounds / 2; round++) OP_TRY(time_graph(e, &e->us[round]));
  trial_row summary = {0};
  rig_summarise(e->us, e->rounds / 2, &summary);
  e->row->serial_us = summary.us;
  return PIPIT_OK;
}

static pipit_status set_values(rig *r, const pipit_tensor *input, const double *values) {
  double stored[8];
  OP_REQUIRE(op_tensor_bytes(input) <= sizeof stored, "an input has too many given values");
  for (int i = 0; i < pipit_tensor_count(input); i++)
    op_store_double(stored, input->type, i, values[i]);
  OP_TRY(device_copy(input->data, stored, op_tensor_bytes(input), r->context.stream));
  return device_stream_wait(r->context.stream);
}

static pipit_status check_and_time(rig *r, problem *given, entry *entries, int count,
                                   answers right[2]) {
  for (int i = 0; i < given->input_count; i++) {
    pipit_tensor *input = &given->inputs[i];
    if (!op_present(input)) continue;
    OP_TRY(rig_alloc(r, op_tensor_bytes(input), &input->data));
    OP_TRY(given->values[i] ? set_values(r, input, given->values[i])
                            : rig_fill(r, input, i, given->ranges[i]));
  }
  answers_make(given, &right[0]);
  for (entry *e = entries; e < entries + count; e++) {
    bool simplified = simplify_activation(e);
    if (simplified) answers_make(&e->own, &right[1]);
    if (prepare(e, &right[simplified]) == PIPIT_OK) continue;
    e->row->state = TRIAL_NOT_RUN;
    snprintf(e->row->reason, sizeof e->row->reason, "%s", pipit_last_error());
    OP_TRY_IN(device_stream_wait(r->context.stream), "%s", e->kernel->name);  // a crash sticks
  }
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < count; i++) {
      // A kernel inherits the heat of the one before it, so the order changes.
      entry *e = &entries[round % 2 ? count - 1 - i : i];
      if (e->rounds) OP_TRY_IN(time_graph(e, &e->us[round]), "%s", e->kernel->name);
    }
  }
  for (entry *e = entries; e < entries + count; e++) {
    if (e->rounds) rig_summarise(e->us, e->rounds, e->row);
    if (e->rounds && e->row->chosen && !e->variant->select) OP_TRY(time_serially(e));
  }
  return PIPIT_OK;
}

pipit_status trial_run_variants(rig *r, const problem *p, const trial_variant *variants, int count,
                                trial_result *result) {
  *result = (trial_result){"", result->family, p->group, p->math, work_of_problem(p), p->cold};
  memcpy(result->name, p->name, sizeof p->name);
  entry *entries = calloc((size_t)count + 1, sizeof *entries);
  if (!entries) return OP_NO_MEMORY();
  problem given = *p;
  for (int i = 0; i < count; i++) {
    const op_kernel *kernel = variants[i].kernel;
    trial_kind kind = kernel->backend == OP_VENDOR ? TRIAL_VENDOR : TRIAL_CUSTOM;
    result->rows[i] = (trial_row){kernel->name, kind, variants[i].chosen};
    entries[i] = (entry){r, kernel, &result->rows[i], &given, *p, &variants[i]};
  }
  result->row_count = count;
  if (!(p->op->flags & OP_PRODUCT)) {
    result->rows[result->row_count++] = (trial_row){
        "copy bandwidth", TRIAL_BASELINE, .us = 1e6 * result->amount.bytes / r->copy_bandwidth};
  }
  answers right[2];
  pipit_status status = check_and_time(r, &given, entries, count, right);
  rig_release(r);
  for (int i = 0; i < count; i++) release(&entries[i]);
  free(entries);
  OP_TRY_IN(status, "%s", p->name);
  return PIPIT_OK;
}

// Without `all`, our kernels are left out but for the planner's pick.
static pipit_status run_kernels(rig *r, const problem *p, bool all, bool with_vendor,
                                trial_result *result) {
  const op_kernel *kernels[COMPARE_MOST_KERNELS], *chosen = NULL;
  int count = compare_kernels(p, &r->context.target, with_vendor, kernels, &chosen), taken = 0;
  trial_variant variants[COMPARE_MOST_KERNELS];
  for (int i = 0; i < count; i++) {
    if (all || kernels[i] == chosen || kernels[i]->backend == OP_VENDOR)
      variants[taken++] = (trial_variant){kernels[i], all && kernels[i] == chosen};
  }
  return trial_run_variants(r, p, variants, taken, result);
}

// A plan computes a ConvTranspose in two steps. Their row adds up the times of the two.
static pipit_status add_phases_row(rig *r, const problem *p, trial_result *result) {
  problem_list steps = {p->math, p->group, p->cold};
  problems_add_phases(&steps, p);
  trial_row sum = {"phases", TRIAL_CUSTOM, true};
  pipit_status status = steps.status;
  for (int i = 0; i < steps.count && status == PIPIT_OK && sum.state == TRIAL_TIMED; i++) {
    trial_result step = {0};
    status = run_kernels(r, &steps.items[i], false, false, &step);
    const trial_row *row = step.rows;
    sum.state = row->state;
    memcpy(sum.reason, row->reason, sizeof sum.reason);
    sum.us += row->us;
    sum.launches += row->launches;
    if (row->registers > sum.registers) sum.occupancy = row->occupancy;
    sum.registers = OP_MAX(sum.registers, row->registers);
    sum.spread = OP_MAX(sum.spread, row->spread);
    sum.error = OP_MAX(sum.error, row->error);
  }
  if (steps.count) result->rows[result->row_count++] = sum;
  free(steps.items);
  return status;
}

pipit_status trial_run(rig *r, const problem *p, bool with_vendor, trial_result *result) {
  OP_TRY(run_kernels(r, p, true, with_vendor, result));
  OP_TRY(add_phases_row(r, p, result));
  problem_list twins = {p->math, p->group, p->cold};
  problems_add_twins(&twins, p);
  pipit_status status = twins.status;
  for (int i = 0; i < twins.count && status == PIPIT_OK; i++) {
    trial_result twin = {0};
    status = run_kernels(r, &twins.items[i], false, with_vendor, &twin);
    for (int k = 0; k < twin.row_count && result->row_count < OP_COUNT(result->rows); k++)
      result->rows[result->row_count++] = twin.rows[k];
  }
  free(twins.items);
  return status;
}
