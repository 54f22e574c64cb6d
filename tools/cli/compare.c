// pipit compare: hand-written kernels beside the vendor's, on a family's problems or a model's.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/runtime/device.h"
#include "tools/cli/commands.h"
#include "tools/cli/compare_results.h"
#include "tools/cli/idle_options.h"
#include "tools/cli/inputs.h"

#if PIPIT_WITH_CUDA
// A --size with at most this many rows is taken for a layer at batch 1.
#define MOST_COLD_ROWS 512

// One problem: an operator's, or else the memory family's `index`th.
typedef struct listed_problem {
  const char *family;
  problem problem;
  int index;
} listed_problem;

typedef struct selection {
  const options *given;
  listed_problem *problems;
  int count;
  text_list groups;  // all that were on offer
} selection;

static void offer(selection *s, const char *group, const char *name,
                  const listed_problem *offered) {
  size_t known = 0;
  while (known < s->groups.count && strcmp(s->groups.items[known], group) != 0) known++;
  if (known == s->groups.count) text_list_take(&s->groups, format_text("%s", group));
  if (s->given->group && strcmp(s->given->group, group) != 0) return;
  if (s->given->match && !strstr(name, s->given->match)) return;
  s->problems = must_have(realloc(s->problems, ((size_t)s->count + 1) * sizeof *s->problems));
  s->problems[s->count++] = *offered;
}

static problem_list start_list(const options *given) {
  static const op_math maths[] = {[PIPIT_PRECISION_FP32] = OP_MATH_FULL,
                                  [PIPIT_PRECISION_TF32] = OP_MATH_TF32,
                                  [PIPIT_PRECISION_FP16] = OP_MATH_FP16};
  return (problem_list){maths[given->runner.precision]};
}

// Offers the problems group by group, and frees the list.
static pipit_status offer_list(selection *s, const char *family, problem_list *list) {
  for (int first = 0; first < list->count; first++) {
    const char *group = list->items[first].group;
    for (problem *p = list->items + first; group && p < list->items + list->count; p++) {
      if (!p->group || strcmp(p->group, group) != 0) continue;
      offer(s, group, p->name, &(listed_problem){family, *p});
      p->group = NULL;
    }
  }
  free(list->items);
  return list->status;
}

static pipit_status offer_family(selection *s, const problem_family *family) {
  for (int i = 0; !family->list && i < TRIAL_MEMORY_COUNT; i++) {
    trial_result named;
    OP_TRY(trial_memory(NULL, i, &named));
    offer(s, named.group, named.name, &(listed_problem){family->name, .index = i});
  }
  problem_list list = start_list(s->given);
  if (family->list) family->list(&list);
  return offer_list(s, family->name, &list);
}

static void append_word(char **text, const char *word) {
  char *longer = format_text("%s %s", *text, word);
  free(*text);
  *text = longer;
}

static pipit_status check_not_empty(const selection *s) {
  if (s->count) return PIPIT_OK;
  OP_REQUIRE(s->groups.count, "the model has no product, attention, norm or softmax of floats");
  char *groups = format_text("%s", "");
  for (size_t i = 0; i < s->groups.count; i++) append_word(&groups, s->groups.items[i]);
  op_message_set("no problem has that group and name; the groups are:%s", groups);
  free(groups);
  return PIPIT_INVALID;
}

static bool wants_vendor(const options *given) {
  return given->runner.kernels != PIPIT_KERNELS_CUSTOM;
}

static pipit_status list_problems(const selection *s, json_t *report) {
  op_target target;
  char name[DEVICE_NAME_SIZE];
  if (device_describe(s->given->runner.device_index, &target, name) != PIPIT_OK)
    target = inspect_h100;
  json_t *problems = json_array();
  json_object_set_new(report, "problems", problems);
  for (const listed_problem *item = s->problems; item < s->problems + s->count; item++) {
    trial_result named = {0};
    const op_kernel *kernels[COMPARE_MOST_KERNELS], *chosen = NULL;
    if (item->problem.op) {
      named.row_count =
          compare_kernels(&item->problem, &target, wants_vendor(s->given), kernels, &chosen);
      for (int i = 0; i < named.row_count; i++) named.rows[i].name = kernels[i]->name;
      named.group = item->problem.group;
      memcpy(named.name, item->problem.name, sizeof named.name);
    } else {
      OP_TRY(trial_memory(NULL, item->index, &named));
    }
    json_t *rows = json_array();
    char *line = format_text("%-12s %-11s %-48s", item->family, named.group, named.name);
    for (int i = 0; i < named.row_count; i++) {
      json_array_append_new(rows, json_pack("{so}", "name", json_text(named.rows[i].name)));
      append_word(&line, named.rows[i].name);
    }
    say("%s", line);
    free(line);
    json_array_append_new(problems, json_pack("{ss ss ss so}", "name", named.name, "family",
                                              item->family, "group", named.group, "kernels", rows));
  }
  return PIPIT_OK;
}

static pipit_status run_problems(const selection *s, rig *r, compare_results *all) {
  OP_TRY(inspect_card_at(s->given->runner.device_index, &all->card));
  all->copy_bandwidth = rig_copy_bandwidth(r);
  say("%s, %s; a large copy moves %.0f GB/s", all->card.name, all->precision,
      all->copy_bandwidth / 1e9);
  for (const listed_problem *item = s->problems; item < s->problems + s->count; item++) {
    print_progress(all->count, s->count);
    trial_result *result = &all->results[all->count];
    result->family = item->family;
    if (item->problem.op && item->problem.math != start_list(s->given).math) {
      notice("%s problems run in fp16, as the planner would run them", item->family);
    }
    if (!item->problem.op && s->given->runner.precision != PIPIT_PRECISION_FP32) {
      notice("--precision has no effect on the memory family");
    }
    OP_TRY(item->problem.op ? trial_run(r, &item->problem, wants_vendor(s->given), result)
                            : trial_memory(r, item->index, result));
    all->count++;
    compare_results_print_last(all);
  }
  print_progress(s->count, s->count);
  return PIPIT_OK;
}

static pipit_status report_results(const compare_results *all, const char *html, json_t *report) {
  compare_results_report(all, report);
  if (html) {
    char *page = compare_page(all);
    pipit_status status = file_write(html, &(bytes){(uint8_t *)page, strlen(page)}, 1);
    free(page);
    OP_TRY(status);
  }
  for (const trial_result *result = all->results; result < all->results + all->count; result++) {
    for (const trial_row *row = result->rows; row < result->rows + result->row_count; row++) {
      OP_REQUIRE(row->state != TRIAL_WRONG && !(row->chosen && row->state == TRIAL_NOT_RUN),
                 "%s failed on %s: %s", row->name, result->name, row->reason);
    }
  }
  return PIPIT_OK;
}

static pipit_status run_selection(const selection *s, json_t *report) {
  OP_TRY(check_not_empty(s));
  const options *given = s->given;
  if (given->plan) return list_problems(s, report);
  compare_results all = {.precision = precision_names[given->runner.precision],
                         .results = must_have(calloc(s->count + 1, sizeof *all.results))};
  rig *r = NULL;
  pipit_status status = PIPIT_OK;
  if (given->memory_limit) {
    status = pipit_pool_set_limit(PIPIT_DEVICE, given->runner.device_index, given->memory_limit);
  }
  if (status == PIPIT_OK) status = rig_open(given->runner.device_index, given->serial, &r);
  if (status == PIPIT_OK) status = run_problems(s, r, &all);
  if (status == PIPIT_OK) status = report_results(&all, given->html, report);
  rig_close(r);
  free(all.results);
  return status;
}

// Runs the selection unless making it failed, and frees it.
static pipit_status run_and_free(selection *s, pipit_status status, json_t *report) {
  if (status == PIPIT_OK) status = run_selection(s, report);
  free(s->problems);
  text_list_free(&s->groups);
  return status;
}

static void add_step(void *list, const op_call *step) { problems_add_step(list, step); }

static pipit_status compare_model(job *task, json_t *report) {
  OP_TRY(inputs_assign(task, NULL));
  OP_TRY(inputs_load(task, true));
  pipit_tensor *inputs = must_have(calloc(task->input_count + 1, sizeof *inputs));
  for (int i = 0; i < task->input_count; i++) inputs[i] = task->inputs[i].tensor;
  problem_list list = start_list(task->given);
  list.cold = inputs[0].rank < 2 || inputs[0].shape[0] == 1;
  pipit_runner_options settings = task->given->runner;
  settings.device = PIPIT_DEVICE_CUDA;
  settings.kernels = PIPIT_KERNELS_CUSTOM;
  pipit_status status = inspect_model_calls(task->model, &settings, inputs, add_step, &list);
  free(inputs);
  if (status != PIPIT_OK) list.status = status;
  selection s = {task->given};
  return run_and_free(&s, offer_list(&s, "model", &list), report);
}

pipit_status command_compare(const options *given, json_t *report) {
  OP_REQUIRE(
      given->runner.device != PIPIT_DEVICE_CPU && given->runner.kernels != PIPIT_KERNELS_REFERENCE,
      "compare times GPU kernels; for the CPU, see pipit profile");
  const char *name = given->operands.count ? given->operands.items[0] : NULL;
  selection s = {given};
  if (given->size.rank) {
    OP_REQUIRE(!name || !strcmp(name, "gemm"), "--size is for gemm, not for '%s'", name);
    idle_without_a_model(given);
    const int64_t *size = given->size.shape;
    problem_list list = start_list(given);
    list.group = "size";
    list.cold = size[0] <= MOST_COLD_ROWS;
    problems_add_gemm(&list, size[0], size[1], size[2], (problem_tail){0});
    return run_and_free(&s, offer_list(&s, "gemm", &list), report);
  }
  pipit_status status = PIPIT_OK;
  nearest guess = {.typed = name};
  for (const problem_family *family = problem_families; family->name && status == PIPIT_OK;
       family++) {
    if (!name || !strcmp(name, family->name)) status = offer_family(&s, family);
    if (name) nearest_offer(&guess, family->name);
  }
  if (!name || s.groups.count || status != PIPIT_OK) {
    idle_without_a_model(given);
    if (status == PIPIT_OK && given->operands.count > 1) {
      status = OP_FAIL(PIPIT_INVALID, "name one family, or none for all of them");
    }
    return run_and_free(&s, status, report);
  }
  OP_REQUIRE(!strcmp(name, "builtin") || access(name, F_OK) == 0 || strchr(name, '/'),
             "'%s' is neither a file nor a family; the nearest family is '%s'", name, guess.word);
  return job_do(given, report, compare_model);
}
#else
pipit_status command_compare(const options *given, json_t *report) {
  return OP_FAIL(PIPIT_DEVICE_ERROR,
                 "no GPU: pipit was built for the CPU only; build it with the CUDA Toolkit");
}
#endif
