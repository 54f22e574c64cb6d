// The results of pipit compare as one HTML page, with no script and nothing to fetch.
#include <math.h>
#include <stdio.h>

#include "tools/cli/compare_results.h"

static const char head[] =
    "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
    "<meta name=viewport content='width=device-width,initial-scale=1'>\n"
    "<title>pipit compare</title>\n<style>\n"
    ":root{color-scheme:light dark;--ink:#1c2128;--faint:#667;--line:#dde1e6;--paper:#fff;"
    "--chosen:#0b6bcb;--custom:#9cc3ea;--rival:#e08a1e;--loss:#c62f2f}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e7eb;--faint:#9aa3ad;--line:#363c44;"
    "--paper:#15181c;--chosen:#4da3ff;--custom:#39597a;--loss:#ff7b72}}\n"
    "body{font:14px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:1150px;margin:2em auto;padding:0 1em}\n"
    "a{color:inherit}h2{margin-top:1.8em}p,thead{color:var(--faint)}\n"
    ".wide{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums}\n"
    "td,th{padding:2px 8px;text-align:right;white-space:nowrap;font-weight:400}\n"
    "tbody{border-top:1px solid var(--line)}.text{text-align:left}\n"
    "tbody th{text-align:left;vertical-align:top;white-space:normal;min-width:15em}\n"
    ".track{width:200px;min-width:200px}.bar{height:11px;min-width:1px;background:var(--hue)}\n"
    ".key{display:inline-block;width:11px;margin:0 .3em 0 .8em}\n"
    ".chosen{--hue:var(--chosen);font-weight:600}.chosen td{font-weight:600}"
    ".custom{--hue:var(--custom)}.rival{--hue:var(--rival)}.loss{color:var(--loss)}\n"
    "svg{width:100%;max-width:860px}svg text{fill:var(--faint);font-size:12px}"
    "line{stroke:var(--line)}polyline{fill:none;stroke:var(--ink);stroke-width:1.5}"
    "circle{fill:var(--hue);opacity:.75}\n</style>\n<h1>pipit compare</h1>\n";

// The roofline's frame, in pixels.
enum { LEFT = 60, TOP = 20, WIDTH = 780, HEIGHT = 340 };

static void put_text(FILE *page, const char *text) {
  json_t *valid = json_text(text);  // mends broken UTF-8
  for (const char *at = json_string_value(valid); *at; at++) {
    bool special = *at == '<' || *at == '>' || *at == '&' || *at == '"' || *at == '\'';
    fprintf(page, special ? "&#%d;" : "%c", *at);
  }
  json_decref(valid);
}

static const char *class_of(const trial_row *row) {
  return row->chosen ? "chosen" : row->kind == TRIAL_CUSTOM ? "custom" : "rival";
}

// Blank for 0.
static void put_cell(FILE *page, double value, int decimals, const char *unit) {
  fputs("<td>", page);
  if (value > 0) fprintf(page, "%.*f%s", decimals, value, unit);
}

static void put_speedup(FILE *page, double speedup) {
  fputs(speedup < 1 ? "<td class=loss>" : "<td>", page);
  if (speedup > 0) fprintf(page, "%.2f&times;", speedup);
}

static void put_group_name(FILE *page, const trial_result *result) {
  put_text(page, result->family);
  fputs(", ", page);
  put_text(page, result->group);
}

static void put_summary(FILE *page, const compare_results *all) {
  fputs(
      "<div class=wide><table><thead><tr><th class=text>Group<th>Problems<th>Geometric mean"
      "<th>Least<th>Losses<tbody>\n",
      page);
  for (int first = 0; first < all->count;) {
    group_summary group = compare_group(all, first);
    fprintf(page, "<tr><td class=text><a href=#g%d>", first);
    put_group_name(page, &all->results[first]);
    fprintf(page, "</a><td>%d", group.end - first);
    put_speedup(page, group.geometric_mean);
    put_speedup(page, group.count ? group.least : 0);
    fprintf(page, "<td>%d\n", group.losses);
    first = group.end;
  }
  fputs("</table></div>\n", page);
}

// Powers of ten: of operations for each byte, and of TFLOP/s.
typedef struct axes {
  double left, right, bottom, top;
} axes;

static double x_of(const axes *a, double power) {
  return LEFT + (power - a->left) / (a->right - a->left) * WIDTH;
}

static double y_of(const axes *a, double power) {
  return TOP + (a->top - power) / (a->top - a->bottom) * HEIGHT;
}

static bool is_plotted(const trial_result *result, const trial_row *row) {
  return result->amount.flops > 0 && row->state == TRIAL_TIMED &&
         (row->chosen || row->kind == TRIAL_VENDOR);
}

static void put_frame(FILE *page, const axes *a, double peak, double bandwidth) {
  fprintf(page, "<h2>Roofline</h2><svg viewBox='0 0 %d %d' role=img aria-label=Roofline>\n",
          LEFT + WIDTH + 20, TOP + HEIGHT + 45);
  for (int power = (int)a->left; power <= a->right; power++) {
    double x = x_of(a, power);
    fprintf(page,
            "<line x1=%.1f x2=%.1f y1=%d y2=%d /><text x=%.1f y=%d text-anchor=middle>%g</text>\n",
            x, x, TOP, TOP + HEIGHT, x, TOP + HEIGHT + 16, pow(10, power));
  }
  for (int power = (int)a->bottom; power <= a->top; power++) {
    double y = y_of(a, power);
    fprintf(page,
            "<line x1=%d x2=%d y1=%.1f y2=%.1f /><text x=%d y=%.1f text-anchor=end>%g</text>\n",
            LEFT, LEFT + WIDTH, y, y, LEFT - 6, y + 4, pow(10, power));
  }
  fprintf(page,
          "<text x=%d y=%d text-anchor=middle>Operations for each byte</text>"
          "<text transform='translate(14 %d) rotate(-90)' text-anchor=middle>TFLOP/s</text>\n"
          "<polyline points='%d,%.1f %.1f,%.1f %d,%.1f' />"
          "<text x=%d y=%.1f text-anchor=end>Rated: %.0f TFLOP/s, %.0f GB/s</text>\n",
          LEFT + WIDTH / 2, TOP + HEIGHT + 38, TOP + HEIGHT / 2, LEFT, y_of(a, a->left + bandwidth),
          x_of(a, peak - bandwidth), y_of(a, peak), LEFT + WIDTH, y_of(a, peak), LEFT + WIDTH - 4,
          y_of(a, peak) - 6, pow(10, peak), pow(10, bandwidth + 3));
}

static void put_roofline(FILE *page, const compare_results *all) {
  double bandwidth = log10(all->card.bytes_per_second / 1e12), peak = -INFINITY;
  axes a = {0, -INFINITY, floor(bandwidth)};
  for (const trial_result *result = all->results; result < all->results + all->count; result++) {
    for (const trial_row *row = result->rows; row < result->rows + result->row_count; row++) {
      if (!is_plotted(result, row)) continue;
      double intensity = log10(result->amount.flops / result->amount.bytes);
      peak = fmax(peak, log10(work_peak_flops(&all->card, result->math) / 1e12));
      a.left = fmin(a.left, floor(intensity));
      a.right = fmax(a.right, ceil(fmax(intensity, peak - bandwidth + 0.5)));
      a.bottom = fmin(a.bottom, floor(log10(result->amount.flops / row->us / 1e6)));
    }
  }
  if (!isfinite(peak) || !isfinite(bandwidth)) return;
  a.bottom = fmin(a.bottom, floor(a.left + bandwidth));
  a.top = peak + 0.25;
  put_frame(page, &a, peak, bandwidth);
  for (const trial_result *result = all->results; result < all->results + all->count; result++) {
    for (const trial_row *row = result->rows; row < result->rows + result->row_count; row++) {
      if (!is_plotted(result, row)) continue;
      double tflops = result->amount.flops / row->us / 1e6;
      fprintf(page, "<circle class=%s r=4 cx=%.1f cy=%.1f><title>", class_of(row),
              x_of(&a, log10(result->amount.flops / result->amount.bytes)),
              y_of(&a, log10(tflops)));
      put_text(page, row->name);
      fputs(", ", page);
      put_text(page, result->name);
      fprintf(page, ": %.1f TFLOP/s</title></circle>\n", tflops);
    }
  }
  fputs("</svg>\n", page);
}

static void put_result(FILE *page, const compare_results *all, const trial_result *result) {
  double best_us = INFINITY;
  for (const trial_row *row = result->rows; row < result->rows + result->row_count; row++) {
    if (row->state == TRIAL_TIMED) best_us = fmin(best_us, row->us);
  }
  fputs("<tbody>", page);
  for (const trial_row *row = result->rows; row < result->rows + result->row_count; row++) {
    fprintf(page, "<tr class=%s>", class_of(row));
    if (row == result->rows) {
      fprintf(page, "<th rowspan=%d>", result->row_count);
      put_text(page, result->name);
    }
    fputs("<td class=text>", page);
    put_text(page, row->name);
    if (row->state != TRIAL_TIMED) {
      fputs(row->state == TRIAL_WRONG ? "<td colspan=10 class='text loss'>Wrong: "
                                      : "<td colspan=10 class=text>Not run: ",
            page);
      put_text(page, row->reason);
      continue;
    }
    fprintf(page, "<td class=track><div class=bar style='width:%.1f%%'></div>",
            100 * best_us / row->us);
    put_cell(page, row->us, 2, "");
    put_cell(page, 100 * row->spread, 1, "%");
    fprintf(page, "<td>%s", compare_rate(all, result, row).text);
    put_cell(page, 100 * compare_share(all, result, row), 0, "%");
    put_cell(page, row->registers, 0, "");
    put_cell(page, 100 * row->occupancy, 0, "%");
    fputs("<td>", page);
    if (row->launches) fprintf(page, "%.1e", row->error);
    put_speedup(page, row->kind == TRIAL_CUSTOM ? compare_speedup(result, row) : 0);
    put_cell(page, row->serial_us, 2, "");
    fputc('\n', page);
  }
}

char *compare_page(const compare_results *all) {
  char *text = NULL;
  size_t size = 0;
  FILE *page = must_have(open_memstream(&text, &size));
  fprintf(page, "%s<p>", head);
  put_text(page, all->card.name);
  fprintf(page,
          ", %s. A large copy moves %.0f GB/s. A speed-up is the vendor's time, or else the "
          "baseline's, over ours.\n<p>Longer bars are faster:"
          "<span class='chosen bar key'></span>the kernel that pipit picks"
          "<span class='custom bar key'></span>another hand-written one"
          "<span class='rival bar key'></span>the vendor or the baseline</p>\n",
          all->precision, all->copy_bandwidth / 1e9);
  put_summary(page, all);
  put_roofline(page, all);
  for (int first = 0; first < all->count;) {
    fprintf(page, "<h2 id=g%d>", first);
    put_group_name(page, &all->results[first]);
    fputs(
        "</h2><div class=wide><table><thead><tr><th class=text>Problem<th class=text>Kernel"
        "<th class=text>Speed<th>&micro;s<th>Spread<th>Rate<th>Limit<th>Registers<th>Occupancy"
        "<th>Error<th>Speed-up<th>Serial &micro;s\n",
        page);
    for (int end = compare_group(all, first).end; first < end; first++) {
      put_result(page, all, &all->results[first]);
    }
    fputs("</table></div>\n", page);
  }
  return must_have(fclose(page) == 0 ? text : NULL);
}
