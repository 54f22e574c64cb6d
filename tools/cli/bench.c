// pipit bench: latency on the device, and from host memory to host memory.
#include "tools/cli/bench.h"

#include <stdlib.h>

#include "engine/timing.h"
#include "tools/cli/commands.h"
#include "tools/cli/generator.h"
#include "tools/cli/inputs.h"

// Without --runs, a measurement stays within these numbers of runs.
#define FEWEST_RUNS 5
#define MOST_RUNS 2000

typedef pipit_status timed_run(const job *task, double *milliseconds);

static pipit_status time_on_device(const job *task, double *milliseconds) {
  return inspect_runner_time(task->runner, milliseconds);
}

static pipit_status time_end_to_end(const job *task, double *milliseconds) {
  double start = clock_ms();
  OP_TRY(pipit_runner_run(task->runner));
  for (int i = 0; i < pipit_model_output_count(task->model); i++) {
    pipit_tensor output;
    OP_TRY(
        pipit_runner_get_output(task->runner, pipit_model_output(task->model, i)->name, &output));
  }
  *milliseconds = clock_ms() - start;
  return PIPIT_OK;
}

timing timing_of(double *times, int runs) {
  double median = times_median(times, runs);
  return (timing){median, times[OP_CEIL_DIV(runs * 99, 100) - 1], times[0], runs};
}

static pipit_status measure(const job *task, timed_run *run, timing *result) {
  // Warming up lets the runner capture its graph, and the card raise its clocks.
  double start = clock_ms(), ignored;
  for (int i = 0; i < 2 || (i < MOST_RUNS / 10 && clock_ms() - start < BENCH_BUDGET_MS / 10.0);
       i++) {
    OP_TRY(run(task, &ignored));
  }
  int asked = task->given->runs, most = asked ? asked : MOST_RUNS, runs = 0;
  double *times = must_have(calloc(most, sizeof *times));
  pipit_status status;
  start = clock_ms();
  do {
    status = run(task, &times[runs++]);
  } while (status == PIPIT_OK && runs < most &&
           (asked || runs < FEWEST_RUNS || clock_ms() - start < BENCH_BUDGET_MS));
  *result = timing_of(times, runs);
  free(times);
  return status;
}

static pipit_status measure_with_copies(job *task, int card, pipit_tensor *copies, timing *result) {
  for (int i = 0; i < task->input_count; i++) {
    const pipit_tensor *host = &task->inputs[i].tensor;
    OP_TRY(
        pipit_tensor_create(host->type, host->rank, host->shape, PIPIT_DEVICE, card, &copies[i]));
    OP_TRY(pipit_tensor_copy(&copies[i], host));
    OP_TRY(pipit_runner_set_input(task->runner, task->inputs[i].port.name, &copies[i]));
  }
  return measure(task, time_on_device, result);
}

// On a GPU this takes a new runner, which leaves its outputs there.
static pipit_status measure_on_device(job *task, json_t *report, timing *result) {
  int card = pipit_runner_device_index(task->runner);
  if (card < 0) return measure(task, time_on_device, result);
  pipit_runner_destroy(task->runner);
  OP_TRY(job_start(task, PIPIT_DEVICE, report));
  pipit_tensor *copies = must_have(calloc(task->input_count + 1, sizeof *copies));
  pipit_status status = measure_with_copies(task, card, copies, result);
  for (int i = 0; i < task->input_count; i++) {
    if (copies[i].data) pipit_tensor_destroy(&copies[i]);
  }
  free(copies);
  return status;
}

static pipit_status bench_job(job *task, json_t *report) {
  if (bench_wants_generator(task)) return bench_generator(task->given, task->model_path, report);
  OP_TRY(inputs_assign(task, NULL));
  OP_TRY(inputs_load(task, true));
  double start = clock_ms(), first_run_ms;
  OP_TRY(job_start(task, PIPIT_HOST, report));
  double start_ms = clock_ms() - start;
  OP_TRY(job_bind(task, task->runner));
  OP_TRY(time_end_to_end(task, &first_run_ms));
  inspect_plan plan;
  OP_TRY(inspect_runner_plan(task->runner, &plan));
  say("device      %s, %s", pipit_runner_device_name(task->runner),
      precision_names[task->given->runner.precision]);
  report_plan_counts(&plan, report);
  inspect_plan_free(&plan);

  timing host, device;
  OP_TRY(measure(task, time_end_to_end, &host));
  OP_TRY(measure_on_device(task, report, &device));
  const pipit_tensor *first = &task->inputs[0].tensor;
  json_int_t batch = task->input_count && first->rank > 1 ? first->shape[0] : 1;
  double per_second = 1e3 * (double)batch / device.median_ms;
  say("load        %.3f ms, and %.3f ms to open the device", task->load_ms, start_ms);
  say("first run   %.3f ms", first_run_ms);
  say("latency     %.3f ms median, %.3f ms p99, %.3f ms least, over %d run%s", device.median_ms,
      device.p99_ms, device.min_ms, device.runs, plural(device.runs));
  say("end to end  %.3f ms median, from host memory to host memory", host.median_ms);
  say("throughput  %.1f items a second, at batch %lld", per_second, batch);
  json_object_update_new(
      report,
      json_pack("{sf sf sf sf sf sf sf si sI so}", "load_ms", task->load_ms, "open_device_ms",
                start_ms, "first_run_ms", first_run_ms, "median_ms", device.median_ms, "p99_ms",
                device.p99_ms, "min_ms", device.min_ms, "end_to_end_ms", host.median_ms, "runs",
                device.runs, "batch", batch, "items_per_second", json_double(per_second)));
  return PIPIT_OK;
}

pipit_status command_bench(const options *given, json_t *report) {
  if (!given->context && !given->weights && !options_has(given, "--position")) {
    return job_do(given, report, bench_job);
  }
  char *path;
  OP_TRY(generator_find(given, HUB_MODEL, &path));
  pipit_status status = bench_generator(given, path, report);
  free(path);
  return status;
}
