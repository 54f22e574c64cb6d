// Operators at the edges of their types and shapes, with the right values written out, and what
// they must refuse. Inputs are constants, so the trace computes the results.
#include "engine/trace/trace.h"
#include "ops/core/element.h"
#include "tests/ops/kernel_check.h"
#include "tests/support/support.h"

#define FLOATS(...) LIST(PIPIT_FLOAT32, __VA_ARGS__)
#define BOOLS(...) LIST(PIPIT_BOOL, __VA_ARGS__)
#define INT(value) SCALAR(PIPIT_INT64, value)
#define LINE(...)                                                                                  \
  {                                                                                                \
    PIPIT_FLOAT32, 3, {1, 1, KERNEL_RANK(__VA_ARGS__)}, .values = (const double[]) { __VA_ARGS__ } \
  }
#define MOST 0x1p63  // stored as INT64_MAX
#define LEAST (-0x1p63)

// An input without values counts 0, 1, 2 and so on.
static trace_value *constant(trace *t, const kernel_input *input) {
  if (input->type == PIPIT_NO_TYPE) return NULL;
  pipit_tensor tensor = op_tensor(input->type, input->rank, input->shape);
  tensor.data = trace_alloc(t, 1, op_tensor_bytes(&tensor));
  for (int64_t i = 0; i < pipit_tensor_count(&tensor); i++) {
    op_store_double(tensor.data, tensor.type, i, input->values ? input->values[i] : (double)i);
  }
  return trace_constant(t, &tensor);
}

static const pipit_tensor *evaluate(trace *t, const kernel_case *test) {
  trace_value *inputs[OP_COUNT(test->inputs)], *outputs[4];
  for (int i = 0; i < OP_COUNT(inputs); i++) inputs[i] = constant(t, &test->inputs[i]);
  op_attrs attrs = {test->attrs, 0};
  while (test->attrs[attrs.count].name) attrs.count++;
  int count = OP_MAX(test->output_count, 1);
  trace_apply(t, test->op, attrs, inputs, OP_COUNT(inputs), outputs, count);
  return trace_read(t, outputs[count - 1]);
}

static const struct {
  kernel_case call;
  kernel_input last_output;
} answers[] = {
    {{"Div", {INTS(LEAST, 7, -7), INTS(-1, 0, 2)}}, INTS(LEAST, 0, -3)},
    {{"Div", {LIST(PIPIT_INT32, -0x1p31), LIST(PIPIT_INT32, -1)}}, LIST(PIPIT_INT32, -0x1p31)},
    {{"Div", {LIST(PIPIT_UINT64, 0x1p63), LIST(PIPIT_UINT64, 2)}}, LIST(PIPIT_UINT64, 0x1p62)},
    {{"Mod", {INTS(LEAST, 7, -7, 7), INTS(-1, 0, 3, -3)}}, INTS(0, 0, 2, -2)},
    {{"Mod", {INTS(-7, 7), INTS(3, -3)}, {OP_INT("fmod", 1)}}, INTS(-1, 1)},
    {{"Add", {INTS(MOST), INTS(1)}}, INTS(LEAST)},
    {{"Pow", {INTS(2, -1, -1, 2), INTS(62, -3, -2, -1)}}, INTS(0x1p62, -1, 1, 0)},
    {{"Less", {LIST(PIPIT_UINT64, 1, 0x1p63), LIST(PIPIT_UINT64, 2)}}, BOOLS(1, 0)},
    {{"BitShift",
      {LIST(PIPIT_UINT8, 255), LIST(PIPIT_UINT8, 1, 8, 64)},
      {OP_STRING("direction", "LEFT")}},
     LIST(PIPIT_UINT8, 254, 0, 0)},
    {{"Max", {FLOATS(NAN, 1, 1), FLOATS(2, NAN, 2), FLOATS(0)}}, FLOATS(NAN, NAN, 2)},
    {{"Clip", {FLOATS(NAN, 0, 9), FLOATS(5), FLOATS(3)}}, FLOATS(NAN, 3, 3)},
    {{"Softplus", {FLOATS(1000, -1000)}}, FLOATS(1000, 0)},
    {{"Mean", {LIST(PIPIT_FLOAT16, 60000), LIST(PIPIT_FLOAT16, 60000)}},
     LIST(PIPIT_FLOAT16, 60000)},
    {{"Cast", {FLOATS(1e9, -1e9)}, {OP_INT("to", PIPIT_FLOAT16)}},
     LIST(PIPIT_FLOAT16, INFINITY, -INFINITY)},
    {{"pipit.Copy", {FLOATS(-1e9, INFINITY)}, {OP_INT("to", PIPIT_FLOAT16)}},
     LIST(PIPIT_FLOAT16, -65504, INFINITY)},
    {{"Cast", {FLOATS(257, 259, 3.4e38, NAN)}, {OP_INT("to", PIPIT_BFLOAT16)}},
     LIST(PIPIT_BFLOAT16, 256, 260, INFINITY, NAN)},
    {{"Cast", {FLOATS(NAN, 1e30, -2.5)}, {OP_INT("to", PIPIT_INT64)}}, INTS(0, MOST, -2)},

    {{"Range", {INT(LEAST), INT(MOST), INT(0x1p62)}}, INTS(LEAST, -0x1p62, 0, 0x1p62)},
    {{"Slice", {F32(0), INTS(-1), INTS(LEAST), INTS(0), INTS(-1)}}, F32(0)},
    {{"Reshape", {F32(0, 3, 4), INTS(0, -1)}}, F32(0, 12)},
    {{"Split", {F32(5)}, {OP_INT("num_outputs", 3)}, 3}, FLOATS(4)},
    {{"Tile", {F32(1, 1, 1, 1, 1, 1, 1, 2), INTS(2, 1, 1, 1, 2, 1, 1, 2)}},
     {PIPIT_FLOAT32,
      8,
      {2, 1, 1, 1, 2, 1, 1, 4},
      .values = (const double[]){0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1}}},
    {{"Tile", {F32(2, 3), INTS(0, 2)}}, F32(0, 6)},
    {{"Trilu", {F32(2, 3), INT(MOST)}, {OP_INT("upper", 0)}}, F32(2, 3)},
    {{"Trilu", {F32(2, 3), INT(LEAST)}}, F32(2, 3)},
    {{"Pad", {F32(3), INTS(5, 1)}, {OP_STRING("mode", "reflect")}},
     FLOATS(1, 0, 1, 2, 1, 0, 1, 2, 1)},
    {{"Pad", {F32(3), INTS(-1, 3)}, {OP_STRING("mode", "wrap")}}, FLOATS(1, 2, 1, 2, 1)},
    {{"ScatterElements", {F32(3), INTS(1, -2, 1), FLOATS(7, 8, 9)}}, FLOATS(0, 9, 2)},

    {{"MatMul", {INTS(0x1p60, 1, -0x1p60), INTS(1, 1, 1)}}, INT(1)},
    {{"MatMul", {F32(2, 0), F32(0)}}, FLOATS(0, 0)},
    {{"Conv", {LINE(1, 2, 3), LINE(1, 1)}, {OP_STRING("auto_pad", "SAME_UPPER")}}, LINE(3, 5, 3)},
    {{"Conv", {LINE(1, 2, 3), LINE(1, 1)}, {OP_STRING("auto_pad", "SAME_LOWER")}}, LINE(1, 3, 5)},
    {{"ConvTranspose",
      {LINE(1, 2), LINE(1, 10, 100)},
      {ATTR_INTS("strides", 2), OP_STRING("auto_pad", "SAME_UPPER")}},
     LINE(1, 10, 102, 20)},
    {{"ConvTranspose",
      {LINE(1, 2), LINE(1, 10, 100)},
      {ATTR_INTS("strides", 2), OP_STRING("auto_pad", "SAME_LOWER")}},
     LINE(10, 102, 20, 200)},
};

static const struct {
  kernel_case call;
  pipit_status status;
  const char *words;
} refusals[] = {
    {{"Add", {F32(2, 3), F32(2)}}, PIPIT_INVALID, "2x3 and 2 do not broadcast"},
    {{"Add", {F32(2), INTS(1)}}, PIPIT_INVALID, "float32 and int64"},
    {{"PRelu", {F32(3), F32(2, 3)}}, PIPIT_INVALID, "broadcast to the first"},
    {{"Cast", {F32(2)}, {OP_INT("to", 17)}}, PIPIT_UNSUPPORTED, "float8e4m3fn"},
    {{"Dropout", {F32(2), ABSENT, SCALAR(PIPIT_BOOL, 1)}}, PIPIT_UNSUPPORTED, "training"},
    {{"Gather", {F32(3), INT(3)}}, PIPIT_INVALID, "index 3 is out of range for an axis of size 3"},
    {{"Gather", {F32(3), INTS(0, -4)}}, PIPIT_INVALID, "index -4 is out of range"},
    {{"Gather", {F32(1, 1, 1, 1, 1), TYPED(PIPIT_INT64, 0, 0, 1, 1, 1, 1, 1)}},
     PIPIT_UNSUPPORTED,
     "9 axes"},
    {{"GatherND", {F32(3), INTS(0, 0)}}, PIPIT_INVALID, "do not fit"},
    {{"ScatterElements", {F32(3), INTS(0, 1), F32(3)}}, PIPIT_INVALID, "updates must be float32 2"},
    {{"ScatterElements", {F32(3), INTS(3), F32(1)}}, PIPIT_INVALID, "index 3 is out of range"},
    {{"Reshape", {F32(2, 3), INTS(4, -1)}}, PIPIT_INVALID, "cannot be reshaped to 4x-1"},
    {{"Reshape", {F32(2), INTS(MOST, MOST)}}, PIPIT_INVALID, "too large"},
    {{"Unsqueeze", {F32(2), INTS(0, 1, 2, 3, 4, 5, 6, 7)}}, PIPIT_UNSUPPORTED, "9 axes"},
    {{"Squeeze", {F32(2, 1), INTS(0)}}, PIPIT_INVALID, "does not have size 1"},
    {{"Transpose", {F32(2, 3)}, {ATTR_INTS("perm", 1, 1)}}, PIPIT_INVALID, "given twice"},
    {{"Slice", {F32(3), INTS(0), INTS(3), INTS(0), INTS(0)}},
     PIPIT_INVALID,
     "step along axis 0 is 0"},
    {{"Concat", {F32(2, 3), F32(2, 4)}, {OP_INT("axis", 0)}},
     PIPIT_INVALID,
     "differ outside axis 0"},
    {{"Split", {F32(5), INTS(MOST, 2)}, .output_count = 2}, PIPIT_INVALID, "do not add up to 5"},
    {{"Tile", {F32(3), INTS(MOST)}}, PIPIT_INVALID, "cannot be repeated"},
    {{"Pad", {F32(3), INTS(MOST, MOST)}}, PIPIT_INVALID, "do not fit axis 0"},
    {{"Pad", {F32(0), INTS(1, 1)}, {OP_STRING("mode", "edge")}}, PIPIT_INVALID, "no elements"},
    {{"Range", {INT(0), INT(1), INT(0)}}, PIPIT_INVALID, "delta is 0"},
    {{"Range", {INT(0), INT(MOST), INT(1)}}, PIPIT_INVALID, "the limit is 2^40"},
    {{"DepthToSpace", {F32(1, 3, 2, 2)}, {OP_INT("blocksize", 2)}}, PIPIT_INVALID, "blocksize 2"},

    {{"MatMul", {F32(2, 3), F32(4, 5)}}, PIPIT_INVALID, "cannot multiply the shapes 2x3 and 4x5"},
    {{"MatMul", {F32(2, 1, 3), F32(3, 3, 1)}}, PIPIT_INVALID, "the batches of 2x1x3 and 3x3x1"},
    {{"MatMul", {F32(2), INTS(1, 2)}}, PIPIT_INVALID, "input 1 is int64"},
    {{"Gemm", {F32(2, 3), F32(3)}}, PIPIT_INVALID, "B exactly 2"},
    {{"Gemm", {F32(1, 2), F32(2, 2), F32(3, 2)}}, PIPIT_INVALID, "C is 3x2"},
    {{"Conv", {F32(1, 4, 5), F32(2, 3, 1)}}, PIPIT_INVALID, "do not fit the channels"},
    {{"Conv", {F32(1, 4, 5), F32(2, 4, 1)}, {OP_INT("group", 0)}}, PIPIT_INVALID, "group is 0"},
    {{"Conv", {F32(1, 1, 5), F32(2, 1, 1), F32(3)}}, PIPIT_INVALID, "the bias 3"},
    {{"Conv", {F32(1, 1, 5), F32(1, 1, 2)}, {ATTR_INTS("kernel_shape", 3)}},
     PIPIT_INVALID,
     "kernel_shape"},
    {{"ConvTranspose", {F32(1, 1, 2), F32(1, 1, 2)}, {ATTR_INTS("pads", 2, 2)}},
     PIPIT_INVALID,
     "size -1"},
};

static bool same_values(const pipit_tensor *a, const pipit_tensor *b) {
  bool same = a->type == b->type && op_same_shape(a, b);
  for (int64_t i = 0; same && i < pipit_tensor_count(a); i++) {
    double x = op_get_double(a, i), y = op_get_double(b, i);
    same = (x == y || (isnan(x) && isnan(y))) && op_get_int(a, i) == op_get_int(b, i);
  }
  return same;
}

static void edge_values_are_right(void **state) {
  for (int i = 0; i < OP_COUNT(answers); i++) {
    region memory = {0};
    trace t = {&memory};
    const pipit_tensor *got = evaluate(&t, &answers[i].call);
    assert_ok(trace_status(&t));
    if (!same_values(got, &constant(&t, &answers[i].last_output)->tensor)) {
      fail_msg("answer %d, of %s, is wrong", i, answers[i].call.op);
    }
    region_free(&memory);
  }
}

static void bad_operands_are_refused(void **state) {
  for (int i = 0; i < OP_COUNT(refusals); i++) {
    region memory = {0};
    trace t = {&memory};
    evaluate(&t, &refusals[i].call);
    assert_refused(trace_status(&t), refusals[i].status, refusals[i].words);
    region_free(&memory);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(edge_values_are_right),
      cmocka_unit_test(bad_operands_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
