#include "tools/cli/compare_results.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

double compare_speedup(const trial_result *result, const trial_row *row) {
  double best[] = {
      [TRIAL_CUSTOM] = INFINITY, [TRIAL_VENDOR] = INFINITY, [TRIAL_BASELINE] = INFINITY};
  for (const trial_row *other = result->rows; other < result->rows + result->row_count; other++) {
    if (other->state == TRIAL_TIMED) best[other->kind] = fmin(best[other->kind], other->us);
  }
  double baseline = isfinite(best[TRIAL_VENDOR]) ? best[TRIAL_VENDOR] : best[TRIAL_BASELINE];
  return row && row->state == TRIAL_TIMED && isfinite(baseline) ? baseline / row->us : 0;
}

// The row that the planner would pick, or NULL.
static const trial_row *chosen_row(const trial_result *result) {
  for (const trial_row *row = result->rows; row < result->rows + result->row_count; row++) {
    if (row->chosen) return row;
  }
  return NULL;
}

double compare_share(const compare_results *all, const trial_result *result, const trial_row *row) {
  if (result->off_card || row->state != TRIAL_TIMED) return 0;
  return work_least_us(result->amount, &all->card, result->math) / row->us;
}

op_text compare_rate(const compare_results *all, const trial_result *result, const trial_row *row) {
  const work *amount = &result->amount;
  op_text rate = {""};
  if (amount->flops / work_peak_flops(&all->card, result->math) >
      amount->bytes / all->card.bytes_per_second) {
    snprintf(rate.text, sizeof rate.text, "%.1f TFLOP/s", amount->flops / row->us / 1e6);
  } else if (amount->bytes > 0) {
    snprintf(rate.text, sizeof rate.text, "%.0f GB/s", amount->bytes / row->us / 1e3);
  }
  return rate;
}

static bool same_group(const trial_result *a, const trial_result *b) {
  return !strcmp(a->family, b->family) && !strcmp(a->group, b->group);
}

group_summary compare_group(const compare_results *all, int first) {
  group_summary group = {first, .least = INFINITY};
  double logarithms = 0;
  for (; group.end < all->count && same_group(&all->results[first], &all->results[group.end]);
       group.end++) {
    const trial_result *result = &all->results[group.end];
    double speedup = compare_speedup(result, chosen_row(result));
    if (speedup == 0) continue;
    group.count++;
    group.losses += speedup < 1;
    group.least = fmin(group.least, speedup);
    logarithms += log(speedup);
  }
  if (group.count) group.geometric_mean = exp(logarithms / group.count);
  return group;
}

// Blank for 0, which stands for a figure that is not known.
static op_text figure(double value, int decimals, const char *unit) {
  op_text text = {""};
  if (value > 0) snprintf(text.text, sizeof text.text, "%.*f%s", decimals, value, unit);
  return text;
}

#define COLUMNS "%c %-20s %10s %6s %14s %5s %4s %4s %8s %8s %8s %10s"

void compare_results_print_last(const compare_results *all) {
  const trial_result *result = &all->results[all->count - 1];
  if (all->count == 1 || !same_group(result, result - 1)) {
    say("%s", "");
    say("%s, %s", result->family, result->group);
    say(COLUMNS, ' ', "kernel", "us", "spread", "rate", "limit", "regs", "occ", "launches", "error",
        "speed-up", "serial us");
  }
  say("%s", result->name);
  for (const trial_row *row = result->rows; row < result->rows + result->row_count; row++) {
    char mark = row->chosen ? '*' : ' ', error[16] = "";
    if (row->state != TRIAL_TIMED) {
      say("%c %-20s %s: %s", mark, row->name, row->state == TRIAL_WRONG ? "WRONG" : "not run",
          row->reason);
      continue;
    }
    if (row->launches) snprintf(error, sizeof error, "%.1e", row->error);
    double speedup = row->kind == TRIAL_CUSTOM ? compare_speedup(result, row) : 0;
    say(COLUMNS, mark, row->name, figure(row->us, 2, "").text,
        figure(100 * row->spread, 1, "%").text, compare_rate(all, result, row).text,
        figure(100 * compare_share(all, result, row), 0, "%").text,
        figure(row->registers, 0, "").text, figure(100 * row->occupancy, 0, "%").text,
        figure(row->launches, 0, "").text, error, figure(speedup, 2, "x").text,
        figure(row->serial_us, 2, "").text);
  }
}

static json_t *known(double value) { return value > 0 ? json_double(value) : json_null(); }

static json_t *describe_row(const compare_results *all, const trial_result *result,
                            const trial_row *row) {
  static const char *const kinds[] = {"custom", "vendor", "baseline"};
  bool timed = row->state == TRIAL_TIMED;
  double per_us = timed ? 1 / row->us : 0;
  return json_pack(
      "{so ss sb sb so so so so so so so si si si so so}", "name", json_text(row->name), "kind",
      kinds[row->kind], "chosen", row->chosen, "wrong", !timed, "us", known(timed ? row->us : 0),
      "spread", json_double(row->spread), "error", json_double(row->error), "tflops",
      known(result->amount.flops * per_us / 1e6), "gb_per_s",
      known(result->amount.bytes * per_us / 1e3), "share_of_limit",
      known(compare_share(all, result, row)), "speedup", known(compare_speedup(result, row)),
      "repeats", row->repeats, "launches", row->launches, "registers", row->registers, "occupancy",
      known(row->occupancy), "serial_us", known(row->serial_us));
}

static json_t *describe_result(const compare_results *all, const trial_result *result) {
  json_t *kernels = json_array(), *not_run = json_array();
  for (const trial_row *row = result->rows; row < result->rows + result->row_count; row++) {
    if (row->state != TRIAL_NOT_RUN) {
      json_array_append_new(kernels, describe_row(all, result, row));
    } else {
      json_array_append_new(not_run, json_pack("{so so}", "name", json_text(row->name), "reason",
                                               json_text(row->reason)));
    }
  }
  return json_pack("{so so ss sf sf sb so so so}", "name", json_text(result->name), "family",
                   json_text(result->family), "group", result->group, "flops", result->amount.flops,
                   "bytes", result->amount.bytes, "cold_weights", result->cold, "kernels", kernels,
                   "not_run", not_run, "speedup",
                   known(compare_speedup(result, chosen_row(result))));
}

void compare_results_report(const compare_results *all, json_t *report) {
  json_t *problems = json_array(), *groups = json_array();
  for (int i = 0; i < all->count; i++) {
    json_array_append_new(problems, describe_result(all, &all->results[i]));
  }
  say("%s", "");
  say("Speed-up of the kernels that pipit picks (*), over the vendor's or else the baseline:");
  say("%-12s %-12s %8s %14s %7s %7s", "family", "group", "problems", "geometric mean", "least",
      "losses");
  for (int first = 0; first < all->count;) {
    const trial_result *result = &all->results[first];
    group_summary group = compare_group(all, first);
    first = group.end;
    if (!group.count) continue;
    say("%-12s %-12s %8d %13.2fx %6.2fx %7d", result->family, result->group, group.count,
        group.geometric_mean, group.least, group.losses);
    json_array_append_new(
        groups, json_pack("{so ss si sf sf si}", "family", json_text(result->family), "name",
                          result->group, "problems", group.count, "geometric_mean",
                          group.geometric_mean, "least", group.least, "losses", group.losses));
  }
  json_object_update_new(
      report, json_pack("{so ss sf so so}", "device", json_text(all->card.name), "precision",
                        all->precision, "copy_gb_per_s", all->copy_bandwidth / 1e9, "problems",
                        problems, "groups", groups));
}
