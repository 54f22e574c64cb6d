// The problems that kernels are compared on. They are plain data, and making them needs no GPU.
#ifndef TOOLS_COMPARE_PROBLEMS_H
#define TOOLS_COMPARE_PROBLEMS_H

#include "ops/core/epilogue.h"
#include "ops/core/op.h"

OP_BEGIN_C

#define PROBLEM_SLOTS 12

typedef struct problem {
  char name[192];
  const char *group;
  const op_def *op;
  // Every kernel is given these types and layouts. Only the first output is used.
  pipit_tensor inputs[PROBLEM_SLOTS], outputs[PROBLEM_SLOTS];
  float ranges[PROBLEM_SLOTS];          // an input's values lie within plus or minus this
  const double *values[PROBLEM_SLOTS];  // or are these few, where it is not NULL
  int input_count;
  unsigned char params[512] __attribute__((aligned(16)));
  op_math math;
  unsigned constants;  // a bit set of inputs
  bool cold;           // each launch finds its weights outside the cache, as at batch 1
} problem;

// The first failure sticks, and later additions do nothing. Free `items`.
typedef struct problem_list {
  op_math math;
  const char *group;  // these two are given to new problems
  bool cold;
  problem *items;
  int count;
  pipit_status status;
} problem_list;

// What follows a product.
typedef struct problem_tail {
  bool bias, residual;
  op_epilogue epilogue;
} problem_tail;

typedef struct problem_family {
  const char *name;
  void (*list)(problem_list *list);  // NULL for "memory", which runs no operator
} problem_family;

extern const problem_family problem_families[];  // ends with a NULL name

// The call points into the problem.
op_call problem_call(const problem *p);
// A dense float of the list's precision.
pipit_tensor problem_tensor(const problem_list *list, int rank, const int64_t *shape);

// Each of these does nothing if the group has a problem of that name already.
// Runs the shape rule; the name is `label` and the first input's shape. NULL if nothing was added.
problem *problems_add(problem_list *list, const char *label, const char *op, op_attrs attrs,
                      const pipit_tensor *inputs, int input_count);
void problems_add_gemm(problem_list *list, int64_t m, int64_t n, int64_t k, problem_tail tail);
// A pipit.Linear whose weights have 4 or 8 bits in blocks of 32, or with 0 `bits` are floats.
typedef struct problem_linear {
  int64_t m, n, k;
  int bits;
  bool normalises, gated;
  bool has_zeros, wide_scales;  // of packed weights; scales that are not wide are float16
} problem_linear;
void problems_add_linear(problem_list *list, problem_linear form, problem_tail tail);
// If `p` is a pipit.Linear, adds the plain MatMul of floats that has its size. For weights of 8
// bits, it adds the bare product of two int8 matrices too.
void problems_add_twins(problem_list *list, const problem *p);
void problems_add_conv(problem_list *list, pipit_tensor x, pipit_tensor w, op_attrs attrs,
                       problem_tail tail);
// Attention of `q`, which is [1, tokens, heads, head_size]. `position` must outlive the problem.
void problems_add_cached(problem_list *list, pipit_tensor q, int64_t key_heads, int64_t capacity,
                         const double *position);
// So must `sampling`, which is a next_sampling.
void problems_add_choice(problem_list *list, const char *label, int64_t vocabulary,
                         const double *sampling);
// A 2-D ConvTranspose that multiplies the picture's size by `stride`, which divides `kernel`.
void problems_add_transposed(problem_list *list, pipit_tensor x, int64_t filters, int64_t kernel,
                             int64_t stride, problem_tail tail);
// If `p` is one of those, adds the convolution of its phases and the copy that interleaves them.
void problems_add_phases(problem_list *list, const problem *p);
// A step of a model's plan, if it is a product, attention, a norm or a softmax.
void problems_add_step(problem_list *list, const op_call *step);

OP_END_C

#endif  // TOOLS_COMPARE_PROBLEMS_H
