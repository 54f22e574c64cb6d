// pipit verify: finds the first tensor that departs from the CPU reference.
#include <string.h>

#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/tensors.h"

// Keeping a tensor stops its fusion, so only the results of the plan's steps are kept. It also
// stops the reuse of its memory, so the outputs are taken from the job's own, unchanged runner.
typedef struct verification {
  job *task;
  inspect_plan plan;
  pipit_runner *keeping, *reference;
  double float_tolerance, largest_error;
  json_t *tensors;
  int departures;
} verification;

static pipit_status run_keeping_steps(const verification *work,
                                      const pipit_runner_options *settings, pipit_runner **runner) {
  OP_TRY(pipit_runner_create(work->task->model, settings, runner));
  if (work->task->given->serial) OP_TRY(inspect_runner_serialise(*runner));
  OP_TRY(job_bind(work->task, *runner));
  for (int i = 0; i < work->plan.kernels; i++) {
    const char *name = work->plan.steps[i].tensor;
    if (name) OP_TRY(inspect_runner_keep(*runner, name));
  }
  OP_TRY(pipit_runner_run(*runner));
  return pipit_runner_wait(*runner);
}

static double default_tolerance(const verification *work) {
  pipit_precision precision = work->task->given->runner.precision;
  bool gpu = pipit_runner_device_index(work->task->runner) >= 0;
  bool half = gpu && precision == PIPIT_PRECISION_FP16;
  for (int i = 0; i < work->plan.kernels; i++) {
    half |= work->plan.steps[i].result.type == PIPIT_FLOAT16;
  }
  return half ? 2e-2 : gpu && precision == PIPIT_PRECISION_TF32 ? 5e-3 : 1e-4;
}

// `step` is NULL for an output.
static pipit_status compare(verification *work, const char *name, const inspect_step *step,
                            json_t *report) {
  const options *given = work->task->given;
  pipit_tensor got, expected;
  OP_TRY(pipit_runner_get_output(step ? work->keeping : work->task->runner, name, &got));
  OP_TRY(pipit_runner_get_output(work->reference, name, &expected));
  double error, tolerance = given->tolerance >= 0             ? given->tolerance
                            : OP_TYPE_IN(got.type, OP_FLOATS) ? work->float_tolerance
                                                              : 0;
  bool agrees = tensor_compare_norm(&got, &expected, tolerance, &error) == PIPIT_OK;
  const char *kernel = step ? step->kernel : "output";
  if (given->verbose)
    say("%-7s %9.2e  %-28s %s", agrees ? "agrees" : "DEPARTS", error, kernel, name);
  if (!agrees && work->departures++ == 0) {
    if (step) {
      say("the first to depart is '%s', from the kernel %s of the %s node '%s': %s", name, kernel,
          step->op, step->node ? step->node : "", pipit_last_error());
    } else {
      say("the first to depart is the output '%s': %s", name, pipit_last_error());
    }
    json_object_set_new(report, "first_departure", json_text(name));
  }
  work->largest_error = OP_MAX(work->largest_error, error);
  json_array_append_new(
      work->tensors, json_pack("{so so so sb}", "name", json_text(name), "kernel",
                               json_text(kernel), "error", json_double(error), "agrees", agrees));
  return PIPIT_OK;
}

static pipit_status compare_all(verification *work, json_t *report) {
  const job *task = work->task;
  pipit_runner_options plain = {.size = sizeof plain,
                                .device = PIPIT_DEVICE_CPU,
                                .kernels = PIPIT_KERNELS_REFERENCE,
                                .threads = task->given->runner.threads,
                                .seed = task->given->runner.seed};
  OP_TRY(run_keeping_steps(work, &task->given->runner, &work->keeping));
  OP_TRY_IN(run_keeping_steps(work, &plain, &work->reference), "the CPU reference");
  work->float_tolerance = default_tolerance(work);
  json_object_set_new(report, "first_departure", json_null());
  json_object_set_new(report, "tensors", work->tensors = json_array());
  for (int i = 0; i < work->plan.kernels; i++) {
    const inspect_step *step = &work->plan.steps[i];
    if (step->tensor) OP_TRY(compare(work, step->tensor, step, report));
  }
  for (int i = 0; i < pipit_model_output_count(task->model); i++) {
    OP_TRY(compare(work, pipit_model_output(task->model, i)->name, NULL, report));
  }
  size_t count = json_array_size(work->tensors);
  say("%zu of %zu tensors on %s agree with the CPU reference; the largest relative error is %.3g",
      count - work->departures, count, pipit_runner_device_name(task->runner), work->largest_error);
  json_object_set_new(report, "largest_error", json_double(work->largest_error));
  return work->departures ? COMMAND_FAILED_AS_PRINTED() : PIPIT_OK;
}

static pipit_status same_bits(const job *task, pipit_runner *serial, int run) {
  OP_TRY(pipit_runner_run(serial));  // each run has random numbers of its own
  OP_TRY(pipit_runner_run(task->runner));
  for (int i = 0; i < pipit_model_output_count(task->model); i++) {
    const char *name = pipit_model_output(task->model, i)->name;
    pipit_tensor got, expected;
    OP_TRY(pipit_runner_get_output(task->runner, name, &got));
    OP_TRY(pipit_runner_get_output(serial, name, &expected));
    OP_REQUIRE(
        op_same_shape(&got, &expected) && !memcmp(got.data, expected.data, op_tensor_bytes(&got)),
        "in run %d, the output '%s' differs from that of a serial run", run + 1, name);
  }
  return PIPIT_OK;
}

// A race between kernels shows as a result that now and then differs.
static pipit_status verify_repeats(const job *task, json_t *report) {
  pipit_runner *serial = NULL;
  OP_TRY(pipit_runner_create(task->model, &task->given->runner, &serial));
  pipit_status status = inspect_runner_serialise(serial);
  if (status == PIPIT_OK) status = job_bind(task, serial);
  for (int run = 0; run < task->given->runs && status == PIPIT_OK; run++) {
    status = same_bits(task, serial, run);
  }
  pipit_runner_destroy(serial);
  OP_TRY(status);
  say("%d runs on %s give the same bits as a serial run", task->given->runs,
      pipit_runner_device_name(task->runner));
  json_object_set_new(report, "runs", json_integer(task->given->runs));
  return PIPIT_OK;
}

static pipit_status verify_job(job *task, json_t *report) {
  OP_TRY(inputs_assign(task, NULL));
  OP_TRY(inputs_load(task, true));
  OP_TRY(job_start(task, PIPIT_HOST, report));
  OP_TRY(job_bind(task, task->runner));
  if (task->given->runs) return verify_repeats(task, report);
  verification work = {.task = task};
  OP_TRY(inspect_runner_plan(task->runner, &work.plan));
  pipit_status status = compare_all(&work, report);
  pipit_runner_destroy(work.keeping);
  pipit_runner_destroy(work.reference);
  inspect_plan_free(&work.plan);
  return status;
}

pipit_status command_verify(const options *given, json_t *report) {
  options seeded = *given;  // all the runners must draw the same random numbers
  if (!seeded.runner.seed) seeded.runner.seed = 1;
  return job_do(&seeded, report, verify_job);
}
