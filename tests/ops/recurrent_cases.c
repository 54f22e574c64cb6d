#include <math.h>

#include "tests/ops/kernel_check.h"

// Weights shrink with the width, as trained ones do. Larger ones would magnify every rounding.
#define TYPED_LAYER(type, gates, steps, directions, batch, width)  \
  TYPED(type, -1, 1, steps, directions, batch, (gates) * (width)), \
      TYPED(type, -3.0 / ((width) + 4), 3.0 / ((width) + 4), directions, gates, width, width)
#define RNN(...) TYPED_LAYER(PIPIT_FLOAT32, 1, __VA_ARGS__)
#define GRU(...) TYPED_LAYER(PIPIT_FLOAT32, 3, __VA_ARGS__)
#define LSTM(...) TYPED_LAYER(PIPIT_FLOAT32, 4, __VA_ARGS__)
#define F64(...) TYPED(PIPIT_FLOAT64, -1, 1, __VA_ARGS__)
#define LENGTHS(...) LIST(PIPIT_INT32, __VA_ARGS__)
#define LINEAR OP_INT("linear_before_reset", 1)
#define REVERSE OP_STRING("direction", "reverse")
#define ACTIVATIONS(...)                                                                    \
  {                                                                                         \
    "activations", PIPIT_ATTRIBUTE_STRINGS, OP_COUNT(((const char *const[]){__VA_ARGS__})), \
        (const char *const[]) {                                                             \
      __VA_ARGS__                                                                           \
    }                                                                                       \
  }
// Two steps of three sequences of one unit. Only the second sequence meets a NaN.
#define SPECIALS(gates)                                                          \
  {                                                                              \
    PIPIT_FLOAT32, 4, {2, 1, 3, gates}, .values = (const double[6 * (gates)]) {  \
      INFINITY, [gates] = NAN, [3 * (gates)-1] = -INFINITY, [4 * (gates)-1] = 1, \
                [6 * (gates)-1] = 200                                            \
    }                                                                            \
  }

static const kernel_case cases[] = {
    // One block.
    {"pipit.RNN", {RNN(1, 1, 1, 1)}},
    {"pipit.RNN", {RNN(7, 2, 3, 19), ABSENT, LENGTHS(7, 0, 3), F32(2, 3, 19)}, .output_count = 2},
    {"pipit.GRU", {GRU(33, 2, 1, 4), F32(2, 1, 4), ABSENT, F32(2, 1, 4)}, {LINEAR}, 2},
    {"pipit.GRU", {GRU(1, 1, 33, 8), F32(1, 1, 8), ABSENT, F32(1, 33, 8)}, {LINEAR}, 2},
    {"pipit.GRU", {GRU(9, 2, 1, 32)}, {LINEAR}},
    {"pipit.GRU", {GRU(5, 1, 4, 21), ABSENT, LENGTHS(2, 9, -1, 5), F32(1, 4, 21)}, {REVERSE}, 2},
    {"pipit.LSTM",
     {LSTM(6, 2, 5, 37), F32(2, 1, 111), LENGTHS(6, 1, 0, 4, 5), F32(2, 5, 37), F32(2, 5, 37)},
     .output_count = 3},
    {"pipit.LSTM", {LSTM(4, 1, 53, 16)}, {OP_INT("input_forget", 1), OP_FLOAT("clip", 0.6f)}, 3},
    // A cluster; or on an older card, weights beyond the registers, or a launch a pass.
    {"pipit.LSTM", {LSTM(11, 2, 1, 128)}, .output_count = 3},
    {"pipit.LSTM", {LSTM(9, 1, 1, 256), ABSENT, ABSENT, F32(1, 1, 256)}, .output_count = 2},
    {"pipit.GRU", {GRU(6, 2, 3, 149), ABSENT, LENGTHS(6, 2, 5), F32(2, 3, 149)}, .output_count = 2},
    {"pipit.GRU", {GRU(8, 1, 41, 130), F32(1, 1, 130)}, {LINEAR, REVERSE}, 2},
    {"pipit.RNN", {RNN(20, 1, 1, 301)}},
    // Too wide for a cluster.
    {"pipit.LSTM",
     {LSTM(3, 1, 3, 514), F32(1, 1, 1542), LENGTHS(3, 0, 2), F32(1, 3, 514), F32(1, 3, 514)},
     .output_count = 3},
    {"pipit.GRU", {GRU(2, 2, 1, 523), ABSENT, ABSENT, F32(2, 1, 523)}, .output_count = 2},
    {"pipit.RNN", {RNN(2, 1, 2, 2100)}},
    // Every activation.
    {"pipit.LSTM",
     {LSTM(3, 2, 2, 9)},
     {ACTIVATIONS("HardSigmoid", "Elu", "Softsign", "Sigmoid", "LeakyRelu", "ScaledTanh")},
     3},
    {"pipit.GRU", {GRU(3, 2, 2, 9)}, {ACTIVATIONS("Softsign", "Softplus", "Sigmoid", "Affine")}},
    {"pipit.RNN",
     {RNN(1, 2, 2, 9)},
     {ACTIVATIONS("ThresholdedRelu", "Relu"), OP_FLOAT("activation_alpha", 0.1f)}},
    // Values that are not finite.
    {"pipit.RNN", {SPECIALS(1), F32(1, 1, 1, 1)}, .output_count = 2},
    {"pipit.GRU", {SPECIALS(3), F32(1, 3, 1, 1)}, {LINEAR}, 2},
    {"pipit.LSTM", {SPECIALS(4), F32(1, 4, 1, 1)}, .output_count = 3},
    {"pipit.LSTM",
     {SPECIALS(4), F32(1, 4, 1, 1), ABSENT, LENGTHS(2, 0, 1)},
     {OP_FLOAT("clip", 2)},
     3},
    // No steps, no sequences, and float64.
    {"pipit.LSTM", {LSTM(0, 2, 2, 5), ABSENT, ABSENT, F32(2, 2, 5)}, .output_count = 3},
    {"pipit.GRU", {GRU(3, 1, 0, 5)}, .output_count = 2},
    {"pipit.LSTM",
     {TYPED_LAYER(PIPIT_FLOAT64, 4, 4, 2, 2, 7), F64(2, 1, 21), LENGTHS(4, 2), F64(2, 2, 7)},
     .output_count = 3},
    {"pipit.GRU", {TYPED_LAYER(PIPIT_FLOAT64, 3, 3, 1, 2, 6)}, {REVERSE}, 2},
};

KERNEL_CASES(recurrent, cases);
