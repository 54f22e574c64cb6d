#include "tools/tune/report.h"

#include "tools/tune/fit.h"

static void print_change(FILE *file, double before, double after) {
  fprintf(file, "  %6.1f%% -> %5.1f%%", 100 * before, 100 * after);
}

void report_quality(FILE *file, const timings *all, const gemm_costs *before,
                    const gemm_costs *after) {
  fprintf(file, "%s: the current constants -> the fitted ones\n", all->card.name);
  fprintf(file, "%-11s %8s %7s  %17s  %17s  %17s\n", "model", "products", "tilings", "error",
          "mean regret", "worst regret");
  for (cost_model model = 0; model < COST_MODEL_COUNT; model++) {
    for (int math = 0; math < OP_COUNT(math_names); math++) {
      fit_quality old = fit_judge(all, model, math, before);
      fit_quality fitted = fit_judge(all, model, math, after);
      if (!old.products) continue;
      fprintf(file, "%-6s %s %8d %7d", cost_model_names[model], math_names[math], old.products,
              old.tilings);
      print_change(file, old.error, fitted.error);
      print_change(file, old.mean_regret, fitted.mean_regret);
      print_change(file, old.worst_regret, fitted.worst_regret);
      fputc('\n', file);
    }
  }
}

// Continues the macro after a line of `width` characters. Gives the new line's width.
static int print_constant(FILE *file, int width, const char *name, double value) {
  enum { BACKSLASH_COLUMN = 99 };
  fprintf(file, "%*s\n", BACKSLASH_COLUMN - width, "\\");
  return fprintf(file, "  X(%s, %.10g)", name, value);
}

void report_table(FILE *file, const gemm_costs *costs) {
  int width = fprintf(file, "#define GEMM_COSTS(X)");
#define PRINT(name, value) width = print_constant(file, width, #name, costs->name);
  GEMM_COSTS(PRINT)
#undef PRINT
  (void)width;
  fputc('\n', file);
}
