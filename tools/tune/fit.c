// Levenberg-Marquardt. The unknowns are the logarithms of each constant's ratio to its start, so
// constants stay positive and their units do not matter.
#include "tools/tune/fit.h"

enum { UNKNOWNS = sizeof(gemm_costs) / sizeof(double) };

// Doubling a constant costs as much as missing one time by 7%.
#define PULL 0.1
// Wide enough to see past the models' corners, where one limit takes over from another.
#define SLOPE_STEP 0.01
#define MOST_ITERATIONS 200
#define MOST_DAMPING 1e9
#define LEAST_GAIN 1e-7

typedef union constants {
  gemm_costs named;
  double values[UNKNOWNS];
} constants;

typedef struct vector {
  double at[UNKNOWNS];
} vector;

// The normal equations: curvature * step = descent.
typedef struct equations {
  double curvature[UNKNOWNS][UNKNOWNS];
  vector descent;
} equations;

static constants constants_at(const gemm_costs *start, const vector *x) {
  constants c = {*start};
  for (int i = 0; i < UNKNOWNS; i++) c.values[i] *= exp(x->at[i]);
  return c;
}

static double log_error(const timings *all, const timed_product *product, int tiling,
                        const gemm_costs *costs) {
  return log(expected_ns(&all->card, product, tiling, costs) / product->tilings[tiling].ns);
}

static double loss_at(const timings *all, const gemm_costs *start, const vector *x) {
  constants c = constants_at(start, x);
  double loss = 0;
  for (int i = 0; i < UNKNOWNS; i++) loss += pow(PULL * x->at[i], 2);
  for (const timed_product *p = all->products; p < all->products + all->count; p++) {
    for (int tiling = 0; tiling < p->count; tiling++) {
      loss += pow(log_error(all, p, tiling, &c.named), 2);
    }
  }
  return loss;
}

static void add_time(equations *e, const timings *all, const timed_product *product, int tiling,
                     const constants *c) {
  double error = log_error(all, product, tiling, &c->named), slopes[UNKNOWNS];
  for (int i = 0; i < UNKNOWNS; i++) {
    constants more = *c, less = *c;
    more.values[i] *= exp(SLOPE_STEP);
    less.values[i] /= exp(SLOPE_STEP);
    slopes[i] = (log_error(all, product, tiling, &more.named) -
                 log_error(all, product, tiling, &less.named)) /
                (2 * SLOPE_STEP);
  }
  for (int i = 0; i < UNKNOWNS; i++) {
    e->descent.at[i] -= slopes[i] * error;
    for (int j = 0; j < UNKNOWNS; j++) e->curvature[i][j] += slopes[i] * slopes[j];
  }
}

static equations linearise(const timings *all, const gemm_costs *start, const vector *x) {
  constants c = constants_at(start, x);
  equations e = {0};
  for (int i = 0; i < UNKNOWNS; i++) {
    e.curvature[i][i] = PULL * PULL;
    e.descent.at[i] = -PULL * PULL * x->at[i];
  }
  for (const timed_product *p = all->products; p < all->products + all->count; p++) {
    for (int tiling = 0; tiling < p->count; tiling++) add_time(&e, all, p, tiling, &c);
  }
  return e;
}

// Gaussian elimination. The pull makes the matrix positive definite, so it needs no pivoting.
static vector step_from(vector x, equations e, double damping) {
  double *step = e.descent.at;
  for (int i = 0; i < UNKNOWNS; i++) e.curvature[i][i] += damping;
  for (int i = 0; i < UNKNOWNS; i++) {
    for (int row = i + 1; row < UNKNOWNS; row++) {
      double factor = e.curvature[row][i] / e.curvature[i][i];
      for (int j = i; j < UNKNOWNS; j++) e.curvature[row][j] -= factor * e.curvature[i][j];
      step[row] -= factor * step[i];
    }
  }
  for (int i = UNKNOWNS - 1; i >= 0; i--) {
    for (int j = i + 1; j < UNKNOWNS; j++) step[i] -= e.curvature[i][j] * step[j];
    step[i] /= e.curvature[i][i];
    x.at[i] += step[i];
  }
  return x;
}

static vector minimise(const timings *all, const gemm_costs *start) {
  vector x = {0};
  double loss = loss_at(all, start, &x), damping = 1;
  for (int iteration = 0; iteration < MOST_ITERATIONS; iteration++) {
    equations e = linearise(all, start, &x);
    double before = loss;
    while (loss == before && damping < MOST_DAMPING) {
      vector next = step_from(x, e, damping);
      double next_loss = loss_at(all, start, &next);
      damping *= next_loss < loss ? 0.3 : 4;
      if (next_loss < loss) {
        x = next;
        loss = next_loss;
      }
    }
    if (before - loss <= LEAST_GAIN * before) break;
  }
  return x;
}

static double three_digits(double value) {
  double unit = pow(10, floor(log10(value)) - 2);
  return round(value / unit) * unit;
}

gemm_costs fit_costs(const timings *all, const gemm_costs *start) {
  vector x = minimise(all, start);
  constants c = constants_at(start, &x);
  for (int i = 0; i < UNKNOWNS; i++) {
    if (x.at[i] != 0) c.values[i] = three_digits(c.values[i]);
  }
  return c.named;
}

static double log_regret(const timings *all, const timed_product *product,
                         const gemm_costs *costs) {
  double least_expected = INFINITY, chosen_ns = 0, best_ns = INFINITY;
  for (int i = 0; i < product->count; i++) {
    double expected = expected_ns(&all->card, product, i, costs), ns = product->tilings[i].ns;
    if (expected < least_expected) chosen_ns = ns;
    least_expected = fmin(least_expected, expected);
    best_ns = fmin(best_ns, ns);
  }
  return log(chosen_ns / best_ns);
}

fit_quality fit_judge(const timings *all, cost_model model, op_math math, const gemm_costs *costs) {
  fit_quality quality = {0};
  double squares = 0, regrets = 0;
  for (const timed_product *p = all->products; p < all->products + all->count; p++) {
    if (p->model != model || p->work.math != math || !p->count) continue;
    quality.products++;
    quality.tilings += p->count;
    for (int i = 0; i < p->count; i++) squares += pow(log_error(all, p, i, costs), 2);
    double regret = log_regret(all, p, costs);
    regrets += regret;
    quality.worst_regret = fmax(quality.worst_regret, expm1(regret));
  }
  if (!quality.products) return quality;
  quality.error = expm1(sqrt(squares / quality.tilings));
  quality.mean_regret = expm1(regrets / quality.products);
  return quality;
}
