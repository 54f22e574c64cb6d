// pipit bench for a generator: the wall clock's time for a token and for a prompt.
#include <stdlib.h>

#include "engine/timing.h"
#include "models/decoding.h"
#include "tools/cli/bench.h"
#include "tools/cli/generator.h"
#include "tools/cli/idle_options.h"
#include "tools/text/generator.h"

#define TIMED_TOKENS 128
#define PROMPT_TOKENS 512
#define MOST_RUNS 100  // without --runs

// A reply to `prompt` seeded ids, of which `tokens` after the first are timed.
typedef struct trial {
  pipit_generator *generator;
  const int32_t *ids;
  int prompt, tokens;
  double *each_token_ms;  // of the last run
} trial;

static pipit_status run_trial(const trial *t, double *milliseconds) {
  pipit_request request = {sizeof request,
                           .ids = t->ids,
                           .id_count = (size_t)t->prompt,
                           .sampling = &(pipit_sampling){sizeof(pipit_sampling)},
                           .max_tokens = (size_t)t->tokens + 1,
                           .ignore_stop_tokens = true};
  const pipit_reply *reply;
  pipit_text piece;
  OP_TRY(pipit_generator_start(t->generator, &request, &reply));
  OP_TRY(pipit_generator_next(t->generator, &piece));
  for (int i = 0; i < t->tokens; i++) {
    double start = clock_ms();
    OP_TRY(pipit_generator_next(t->generator, &piece));
    t->each_token_ms[i] = clock_ms() - start;
  }
  *milliseconds = t->tokens ? reply->token_ms : reply->prompt_ms;
  return PIPIT_OK;
}

// Two short runs come first, in which the runner plans and builds its CUDA graphs.
static pipit_status measure(trial t, int asked, timing *result) {
  trial warming = t;
  warming.tokens = OP_MIN(t.tokens, 4);
  bool on_gpu = generator_is_on_gpu(t.generator);
  for (int i = 0; i < 1 + on_gpu; i++) OP_TRY(run_trial(&warming, &(double){0}));
  int most = asked ? asked : MOST_RUNS, runs = 0;
  double *times = must_have(calloc(most, sizeof *times)), start = clock_ms();
  pipit_status status;
  do {
    status = run_trial(&t, &times[runs++]);
  } while (status == PIPIT_OK && runs < most && (asked || clock_ms() - start < BENCH_BUDGET_MS));
  *result = timing_of(times, runs);
  free(times);
  return status;
}

static pipit_status report_step_plan(const pipit_generator *generator, json_t *report) {
  inspect_plan plan;
  OP_TRY(inspect_runner_plan(sequence_runner(generator->sequence), &plan));
  report_plan_counts(&plan, report);
  inspect_plan_free(&plan);
  return PIPIT_OK;
}

static pipit_status measure_both(const options *given, pipit_generator *generator,
                                 const int32_t *ids, json_t *report) {
  const pipit_generator_facts *facts = pipit_generator_info(generator);
  int context = (int)facts->context, first = OP_MAX(given->position, 1);
  double each_token_ms[TIMED_TOKENS], first_run_ms;
  trial steps = {generator, ids, first, OP_MIN(TIMED_TOKENS, context - first - 1), each_token_ms};
  trial prompt = {generator, ids, OP_MIN(PROMPT_TOKENS, context - 1)};
  OP_REQUIRE(steps.tokens > 0, "a context of %d tokens leaves none to time from position %d",
             context, given->position);
  if (steps.tokens < TIMED_TOKENS || prompt.prompt < PROMPT_TOKENS) {
    notice("in a context of %d, this times %d single tokens and a prompt of %d", context,
           steps.tokens, prompt.prompt);
  }
  timing token, whole_prompt;
  OP_TRY(run_trial(&(trial){generator, ids, 1}, &first_run_ms));
  OP_TRY(measure(steps, given->runs, &token));
  say("device      %s, %s", facts->device_name, precision_names[given->runner.precision]);
  OP_TRY(report_step_plan(generator, report));
  OP_TRY(measure(prompt, given->runs, &whole_prompt));
  timing each = timing_of(each_token_ms, steps.tokens);
  say("first run   %.3f ms", first_run_ms);
  say("a token     %.3f ms, or %.0f a second: the mean of %d from position %d", token.median_ms,
      1e3 / token.median_ms, steps.tokens, given->position);
  say("a prompt    %.3f ms for %d tokens, or %.0f a second", whole_prompt.median_ms, prompt.prompt,
      1e3 * prompt.prompt / whole_prompt.median_ms);
  json_object_update_new(
      report, json_pack("{sf sf si si si si sf sf sf sf}", "token_ms", token.median_ms, "prompt_ms",
                        whole_prompt.median_ms, "position", given->position, "tokens", steps.tokens,
                        "prompt_tokens", prompt.prompt, "runs", token.runs, "first_run_ms",
                        first_run_ms, "median_ms", each.median_ms, "p99_ms", each.p99_ms,
                        "end_to_end_ms", token.median_ms));
  json_object_update_new(
      report, json_pack("{sf si sf sn}", "min_ms", each.min_ms, "batch", 1, "items_per_second",
                        1e3 / token.median_ms, "open_device_ms"));
  return PIPIT_OK;
}

static pipit_status bench_seeded(const options *given, pipit_generator *generator, json_t *report) {
  const pipit_generator_facts *facts = pipit_generator_info(generator);
  int32_t *ids = must_have(calloc(facts->context, sizeof *ids));
  uint64_t state = given->runner.seed;
  for (size_t i = 0; i < facts->context; i++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    ids[i] = (int32_t)((state >> 33) % facts->vocabulary);
  }
  pipit_status status = measure_both(given, generator, ids, report);
  free(ids);
  return status;
}

static bool gives_inputs(const options *given) {
  return given->inputs.count || given->shapes.count || given->operands.count > 1;
}

pipit_status bench_generator(const options *given, const char *path, json_t *report) {
  OP_REQUIRE(!gives_inputs(given),
             "a generator is timed on seeded ids, and takes no inputs or shapes");
  int needed = given->position + TIMED_TOKENS + 1;
  int context = given->context ? given->context : needed > DECODER_USUAL_CONTEXT ? needed : 0;
  pipit_generator *generator;
  double start = clock_ms();
  pipit_status status = generator_open(given, path, (size_t)context, report, &generator);
  json_object_set_new(report, "load_ms", json_real(clock_ms() - start));
  if (status == PIPIT_OK) status = bench_seeded(given, generator, report);
  pipit_generator_destroy(generator);
  idle_without_images(given);
  return status;
}

bool bench_wants_generator(const job *task) {
  if (gives_inputs(task->given)) return false;
  if (task->from_safetensors) return !strcmp(task->inputs[0].port.name, DECODING_INPUT);
  bool has_cache = false;
  for (int i = 0; i < task->input_count; i++)
    has_cache |= !!strstr(task->inputs[i].port.name, "past");
  decoder loaded;
  if (!has_cache || decoder_load(task->model_path, &(decoder_options){0}, &loaded) != PIPIT_OK) {
    return false;
  }
  pipit_model_destroy(loaded.model);
  return true;
}
