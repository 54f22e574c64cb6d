// The best classes of a classifier's output.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ops/core/element.h"
#include "tools/cli/results.h"
#include "tools/cli/scores.h"
#include "tools/image/detect/head.h"

#define DETECT_ADVICE \
  "this model looks like a detector; for its boxes and their classes, use pipit detect"

// The classes lie along the last axis, or along axis 1 of such as 1x1000x1x1.
static int64_t class_count(const pipit_tensor *tensor) {
  int axis = tensor->rank - 1;
  while (axis > 1 && tensor->shape[axis] == 1) axis--;
  return axis < 0 ? 1 : tensor->shape[axis];
}

// The first output that has a score for each label; without labels, the first of floats.
static const result *find_scores(const result *outputs, int count, size_t labels) {
  for (const result *output = outputs; output < outputs + count; output++) {
    if (labels ? class_count(&output->tensor) == (int64_t)labels
               : OP_TYPE_IN(output->tensor.type, OP_FLOATS)) {
      return output;
    }
  }
  return labels || !count ? NULL : outputs;
}

static bool rows_are_distributions(const pipit_tensor *tensor, int64_t classes) {
  double sum = 0, slack = tensor->type == PIPIT_FLOAT16 ? 1e-2 : 2e-3;
  for (int64_t i = 0, count = pipit_tensor_count(tensor); i < count; i++) {
    double value = op_load_double(tensor->data, tensor->type, i);
    sum = (i % classes ? sum : 0) + value;
    if (!(value >= 0) || ((i + 1) % classes == 0 && fabs(sum - 1) > slack)) return false;
  }
  return true;
}

static void rank_row(const pipit_tensor *tensor, int64_t row, int64_t classes, scoring how,
                     score *ranked) {
  for (int64_t i = 0; i < classes; i++) {
    ranked[i] = (score){i, op_load_double(tensor->data, tensor->type, row * classes + i)};
  }
  qsort(ranked, classes, sizeof *ranked, best_first);
  for (int64_t i = 0; how == SCORING_SIGMOID && i < classes; i++) {
    ranked[i].value = 1 / (1 + exp(-ranked[i].value));
  }
  if (how != SCORING_SOFTMAX) return;
  double best = ranked[0].value, sum = 0;
  for (int64_t i = 0; i < classes; i++) sum += ranked[i].value = exp(ranked[i].value - best);
  for (int64_t i = 0; i < classes; i++) ranked[i].value /= sum;
}

static pipit_status report_rows(const results *record, const result *output,
                                const text_list *labels, const char *indent, json_t *rows) {
  const pipit_tensor *tensor = &output->tensor;
  int top = record->task->given->top ? record->task->given->top : DEFAULT_TOP;
  int64_t classes = class_count(tensor), count = pipit_tensor_count(tensor);
  if (!count) return PIPIT_OK;
  score *ranked = calloc(classes, sizeof *ranked);
  if (!ranked) return OP_NO_MEMORY();
  // Quantised scores and a lone score have no softmax that means anything.
  scoring how = strcmp(output->name, "logits") ? SCORING_BY_VALUES : record->logits;
  bool shares = OP_TYPE_IN(tensor->type, OP_FLOATS) && how != SCORING_RAW &&
                (classes > 1 || how == SCORING_SIGMOID);
  if (how == SCORING_BY_VALUES && !rows_are_distributions(tensor, classes)) how = SCORING_SOFTMAX;
  bool named = (int64_t)record->row_names.count == count / classes;
  for (int64_t row = 0; row < count / classes; row++) {
    rank_row(tensor, row, classes, shares ? how : SCORING_RAW, ranked);
    if (count > classes) {
      say("%srow %" PRId64 "%s%s", indent, row, named ? "  " : "",
          named ? record->row_names.items[row] : "");
    }
    json_t *best = json_array();
    for (const score *at = ranked; at < ranked + OP_MIN(top, classes); at++) {
      const char *label = labels ? labels->items[at->index] : NULL;
      say(shares ? "%s%6.2f%%  %4" PRId64 "%s%s" : "%s%7g  %4" PRId64 "%s%s", indent,
          shares ? 100 * at->value : at->value, at->index, label ? "  " : "", label ? label : "");
      if (!rows) continue;
      json_array_append_new(best, json_pack("{sI so so}", "index", (json_int_t)at->index, "label",
                                            json_text(label), "score", json_double(at->value)));
    }
    json_array_append_new(rows, best);
  }
  free(ranked);
  return PIPIT_OK;
}

pipit_status classes_report(const results *record, const result *outputs, int count,
                            const char *indent, json_t *run, const result **shown) {
  const options *given = record->task->given;
  const text_list *labels = &record->task->labels;
  const result *unlabelled = find_scores(outputs, count, 0);
  *shown = labels->count ? find_scores(outputs, count, labels->count) : NULL;
  bool detector = (labels->count || given->top) && head_is_plausible(record->task->model);
  OP_REQUIRE(!detector || !given->labels || *shown, "--labels fits no output: " DETECT_ADVICE);
  if (labels->count && !*shown && unlabelled && !detector) {
    // A title line or a background class would shift every name, so none is used.
    int64_t classes = class_count(&unlabelled->tensor);
    OP_REQUIRE(!given->labels,
               "%s has %zu label%s, and output '%s' has %" PRId64 " classes; write a line for each",
               given->labels, labels->count, plural(labels->count), unlabelled->name, classes);
    notice("config.json has %zu labels, and output '%s' has %" PRId64 " classes; they are not used",
           labels->count, unlabelled->name, classes);
  }
  if (!*shown) labels = NULL;
  if (!*shown && given->top) *shown = unlabelled;
  json_t *rows = *shown && given->json ? json_array() : NULL;
  if (rows) json_object_set_new(run, "classes", rows);
  if (*shown) OP_TRY(report_rows(record, *shown, labels, indent, rows));
  if (detector) notice(DETECT_ADVICE);
  return PIPIT_OK;
}
