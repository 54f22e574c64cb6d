// "pipit.RNN", "pipit.GRU" and "pipit.LSTM": a layer over all its time steps, once a MatMul has
// projected the inputs. The attributes, and the order of the gates, are ONNX's.
//
// A pass multiplies each sequence's state by the recurrent weights, and then updates its cells. A
// step is one pass, or two in a GRU that applies its reset gate before the product.
#ifndef OPS_RECURRENT_RECURRENT_H
#define OPS_RECURRENT_RECURRENT_H

#include "ops/core/epilogue.h"
#include "ops/core/op.h"

OP_BEGIN_C

#define RECURRENT_MAX_GATES 4

// Each kind's value is its number of gates.
typedef enum recurrent_kind { RECURRENT_RNN = 1, RECURRENT_GRU = 3, RECURRENT_LSTM } recurrent_kind;

// The inputs, of which all but two are optional, and then the outputs.
enum {
  RECURRENT_X,         // [steps, directions, batch, gates * width], with the biases added
  RECURRENT_WEIGHTS,   // [directions, gates, width, width]
  RECURRENT_DIAGONAL,  // an LSTM's peepholes [directions, 1, 3 * width], or the bias that a GRU's
                       // reset gate scales [directions, 1, width]
  RECURRENT_LENGTHS,   // int32 [batch]
  RECURRENT_FIRST_HIDDEN,  // each state is [directions, batch, width]
  RECURRENT_FIRST_CELL,
  RECURRENT_Y,  // [steps, directions, batch, width]
  RECURRENT_LAST_HIDDEN,
  RECURRENT_LAST_CELL,
  RECURRENT_OPERANDS,
};

typedef enum recurrent_function {
  RECURRENT_SIGMOID,
  RECURRENT_TANH,
  RECURRENT_RELU,
  RECURRENT_HARD_SIGMOID,
  RECURRENT_AFFINE,
  RECURRENT_ELU,
  RECURRENT_LEAKY_RELU,
  RECURRENT_SCALED_TANH,
  RECURRENT_SOFTPLUS,
  RECURRENT_SOFTSIGN,
  RECURRENT_THRESHOLDED_RELU,
} recurrent_function;

typedef struct recurrent_activation {
  recurrent_function function;
  float alpha, beta, clip;
} recurrent_activation;

typedef struct recurrent_params {
  recurrent_kind kind;
  int reverse, input_forget, peepholes;
  int resets_first;                        // a step is two passes
  int standard;                            // the activations are ONNX's defaults, and clip nothing
  recurrent_activation activations[2][3];  // f, g and h of each direction
} recurrent_params;

// Its last axis is dense. The others' strides count elements.
typedef struct recurrent_operand {
  void *data;
  pipit_type type;
  int64_t step, direction, row;
} recurrent_operand;

typedef struct recurrent_job {
  recurrent_params params;
  int64_t steps, batch;
  int directions, width;
  recurrent_operand operands[RECURRENT_OPERANDS];
} recurrent_job;

// Lays out all but the weights as recurrent_operand needs them.
void recurrent_arrange(op_call *call);
recurrent_job recurrent_job_make(const op_call *call);
recurrent_operand recurrent_operand_make(const pipit_tensor *tensor);

// What a GPU keeps between launches. The cells' states are dense, in double for float64 and else in
// float. `factor` is what the next pass multiplies, and `products` is what a MatMul made of it.
typedef struct recurrent_scratch {
  void *states;
  recurrent_operand factor, products;
} recurrent_scratch;

// Updates every cell for the passes in [first, end), which are one, or none to start the layer.
PIPIT_MUST_USE pipit_status recurrent_launch_cells(const op_context *context,
                                                   const recurrent_job *job,
                                                   const recurrent_scratch *scratch, int first,
                                                   int end);

bool recurrent_owns(const op_def *op);

extern const op_kernel recurrent_fused, recurrent_matmul;

OP_END_C

OP_INLINE int64_t recurrent_passes(const recurrent_job *job) {
  return job->steps << job->params.resets_first;
}

// The time step that a pass works on.
OP_INLINE int64_t recurrent_step(const recurrent_job *job, int direction, int64_t pass) {
  int64_t done = pass >> job->params.resets_first;
  return direction || job->params.reverse ? job->steps - 1 - done : done;
}

OP_INLINE int64_t recurrent_offset(const recurrent_operand *operand, int64_t step, int direction,
                                   int64_t row) {
  return step * operand->step + direction * operand->direction + row * operand->row;
}

// From this step on, a sequence keeps its state and gives zeros. One of no length also ends in
// zeros, as in onnxruntime.
OP_INLINE int64_t recurrent_length(const recurrent_job *job, int64_t row) {
  const recurrent_operand *lengths = &job->operands[RECURRENT_LENGTHS];
  return lengths->type ? ((const int32_t *)lengths->data)[row] : INT64_MAX;
}

// Defines name(activation, x) for the type `real`, whose <math.h> functions end in `f`.
#define RECURRENT_DEFINE_ACTIVATE(name, real, f)                              \
  real name(const recurrent_activation *a, real x) {                          \
    x = x < -a->clip ? -a->clip : x > a->clip ? a->clip : x;                  \
    real line = a->alpha * x + a->beta;                                       \
    switch (a->function) {                                                    \
      case RECURRENT_SIGMOID: return 1 / (1 + exp##f(-x));                    \
      case RECURRENT_TANH: return tanh##f(x);                                 \
      case RECURRENT_RELU: return x < 0 ? 0 : x;                              \
      case RECURRENT_HARD_SIGMOID: return line < 0 ? 0 : line > 1 ? 1 : line; \
      case RECURRENT_AFFINE: return line;                                     \
      case RECURRENT_ELU: return x < 0 ? a->alpha * expm1##f(x) : x;          \
      case RECURRENT_LEAKY_RELU: return x < 0 ? a->alpha * x : x;             \
      case RECURRENT_SCALED_TANH: return a->alpha * tanh##f(a->beta * x);     \
      case RECURRENT_SOFTSIGN: return x / (1 + fabs##f(x));                   \
      case RECURRENT_THRESHOLDED_RELU: return x > a->alpha ? x : 0;           \
      default: return (x > 0 ? x : 0) + log1p##f(exp##f(-fabs##f(x)));        \
    }                                                                         \
  }

// Defines one pass of a cell, for numbers or vectors. It returns what the next pass multiplies.
// By default `gate` is the sigmoid and `squash` is tanh. A GRU keeps its update gate in `cell`.
#define RECURRENT_DEFINE_UPDATE(name, real, gate, squash)                                 \
  real name(const recurrent_params *p, int direction, int64_t pass, const real x[],       \
            const real products[], const real diagonal[], real hidden[1], real cell[1]) { \
    const recurrent_activation *f = p->activations[direction], *g = f + 1, *h = f + 2;    \
    real first = x[0] + products[0];                                                      \
    if (p->kind == RECURRENT_LSTM) {                                                      \
      real output = x[1] + products[1], forget = x[2] + products[2];                      \
      real input = gate(f, p->peepholes ? first + diagonal[0] * *cell : first);           \
      forget = gate(f, p->peepholes ? forget + diagonal[2] * *cell : forget);             \
      if (p->input_forget) forget = 1 - input;                                            \
      *cell = *cell * forget + input * squash(g, x[3] + products[3]);                     \
      output = gate(f, p->peepholes ? output + diagonal[1] * *cell : output);             \
      return *hidden = output * squash(h, *cell);                                         \
    }                                                                                     \
    if (p->kind == RECURRENT_RNN) return *hidden = squash(f, first);                      \
    real candidate = products[2];                                                         \
    if (!(pass & p->resets_first)) {                                                      \
      real reset = gate(f, x[1] + products[1]);                                           \
      *cell = gate(f, first);                                                             \
      if (p->resets_first) return reset * *hidden;                                        \
      candidate = (candidate + diagonal[0]) * reset;                                      \
    }                                                                                     \
    candidate = squash(g, x[2] + candidate);                                              \
    return *hidden = (*hidden - candidate) * *cell + candidate;                           \
  }

#endif  // OPS_RECURRENT_RECURRENT_H
