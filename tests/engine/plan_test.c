// What the planner decides, seen with no GPU. Values are checked on one, if there is one.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/plan/stages.h"
#include "tests/engine/sketch.h"

static const inspect_step *step_for(const inspect_plan *plan, const char *tensor) {
  for (int i = 0; i < plan->kernels; i++) {
    if (plan->steps[i].tensor && !strcmp(plan->steps[i].tensor, tensor)) return &plan->steps[i];
  }
  fail_msg("no step makes %s", tensor);
  return plan->steps;
}

static void shape_arithmetic_and_views_cost_no_kernel(void **state) {
  (void)state;
  pipit_model *model = sketch_model(
      "input x 2x3x4; ints first 0; ints rest -1; Shape x s; Gather s,first n;"
      "Concat n,rest to axis=0; Reshape x,to flat; Transpose flat t; Transpose t back;"
      "Exp back y; output y");
  inspect_plan plan = sketch_plan(model, PIPIT_PRECISION_FP32);
  assert_int_equal(plan.kernels, 1);
  assert_int_equal(plan.steps[0].result.shape[1], 12);
  inspect_plan_free(&plan);
  pipit_model_destroy(model);
}

static void large_constants_are_computed_before_any_run(void **state) {
  (void)state;
  pipit_model *model = sketch_model(
      "input x 30x20; weight w 20x30; Transpose w t; Tanh t c; Concat c,c d axis=0;"
      "Split d e,f num_outputs=2; Sub x,f y; output y");
  sketch_assert_steps(model, "Sub");
  sketch_assert_right(model, PIPIT_DEVICE_CPU, PIPIT_PRECISION_FP32);
  pipit_model_destroy(model);
}

static void half_precision_keeps_wide_results_and_outputs_in_fp32(void **state) {
  (void)state;
  // The transposes keep the operators from joining a chain.
  pipit_model *model = sketch_model(
      "input x 8x32; weight w 32x32; number two 2; MatMul x,w p; Abs p a; Transpose a at;"
      "Pow at,two q; Transpose q qt; Sqrt qt r; Transpose r rt; Sub at,rt d; Transpose d dt;"
      "Neg dt y; output y");
  inspect_plan plan = sketch_plan(model, PIPIT_PRECISION_FP16);
  const char *halves[] = {"p", "a", "d"}, *singles[] = {"q", "r", "y"};
  for (int i = 0; i < 3; i++) {
    assert_int_equal(step_for(&plan, halves[i])->result.type, PIPIT_FLOAT16);
    assert_int_equal(step_for(&plan, singles[i])->result.type, PIPIT_FLOAT32);
  }
  inspect_plan_free(&plan);
  pipit_model_destroy(model);
}

static bool is_channels_last(const pipit_tensor *tensor) {
  pipit_tensor wanted = *tensor;
  op_layout_channels_last(&wanted, 1);
  return op_same_strides(tensor, &wanted);
}

static void convolutions_stay_channels_last(void **state) {
  (void)state;
  if (!inspect_built_with_cuda()) skip();
  pipit_model *model = sketch_model(
      "input x 1x16x9x9; weight w 16x16x3x3; Conv x,w a; Elu a b; MaxPool b c kernel_shape=2,2;"
      "Conv c,w d; GlobalAveragePool d y; output y");
  inspect_plan plan = sketch_plan(model, PIPIT_PRECISION_FP16);
  assert_int_equal(plan.kernels, 6);  // the five nodes, and a copy of the input
  assert_int_equal(plan.cpu_nodes + plan.vendor_kernels, 0);
  const char *tensors[] = {"a", "b", "c", "d"};
  for (int i = 0; i < 4; i++) assert_true(is_channels_last(&step_for(&plan, tensors[i])->result));
  inspect_plan_free(&plan);
  pipit_model_destroy(model);
}

static void a_chain_reuses_its_memory(void **state) {
  (void)state;
  pipit_model *model = sketch_model(
      "input x 1024; Sin x a; Softmax a b; Sin b c; Softmax c d; Sin d e; Softmax e y; output y");
  inspect_plan plan = sketch_plan(model, PIPIT_PRECISION_FP32);
  assert_int_equal(plan.arena_bytes, 3 * 4096);
  inspect_plan_free(&plan);
  pipit_model_destroy(model);
}

// Placed by size, the last would leave no gap for the one before it.
static void the_arena_is_no_larger_than_what_is_live(void **state) {
  plan_buffer buffers[] = {{PLAN_ARENA, 3 << 10, 0, 4},
                           {PLAN_ARENA, 4 << 10, 0, 1},
                           {PLAN_ARENA, 4 << 10, 1, 2},
                           {PLAN_ARENA, 2 << 10, 2, 3},
                           {PLAN_ARENA, 3 << 10, 3, 4}};
  plan p = {.buffers = buffers, .buffer_count = OP_COUNT(buffers)};
  assert_ok(plan_place_buffers(&p));
  assert_int_equal(p.arena_bytes, 11 << 10);
}

static void buffers_in_use_together_never_overlap(void **state) {
  (void)state;
  enum { COUNT = 300 };
  for (unsigned seed = 1; seed <= 20; seed++) {
    unsigned random = seed;
    plan_buffer buffers[COUNT];
    for (int i = 0; i < COUNT; i++) {
      int first = rand_r(&random) % 200, span = rand_r(&random) % (i % 10 ? 4 : 100);
      buffers[i] = (plan_buffer){PLAN_ARENA, 1 + rand_r(&random) % 9000, first, first + span};
    }
    plan p = {.buffers = buffers, .buffer_count = COUNT};
    assert_ok(plan_place_buffers(&p));
    for (const plan_buffer *a = buffers; a < buffers + COUNT; a++) {
      assert_true(a->offset % PLAN_ALIGNMENT == 0 && a->offset + a->bytes <= p.arena_bytes);
      for (const plan_buffer *b = buffers; b < a; b++) {
        if (a->last < b->first || b->last < a->first) continue;
        assert_true(a->offset + a->bytes <= b->offset || b->offset + b->bytes <= a->offset);
      }
    }
  }
}

static void assert_kernels(const char *text, int kernels) {
  pipit_model *model = sketch_model(text);
  inspect_plan plan = sketch_plan(model, PIPIT_PRECISION_FP32);
  assert_int_equal(plan.kernels, kernels);
  inspect_plan_free(&plan);
  sketch_assert_right(model, PIPIT_DEVICE_AUTO, PIPIT_PRECISION_FP32);
  pipit_model_destroy(model);
}

#define FOLDED_HEADS \
  "input x 2x5x3x4; ints three 6,5,4; Transpose x k perm=0,2,1,3; Reshape k,three f;"

static void heads_that_are_folded_and_unfolded_cost_no_copy(void **state) {
  (void)state;
  assert_kernels(FOLDED_HEADS
                 "ints four 2,3,4,5; Transpose f t perm=0,2,1; Reshape t,four u;"
                 "ReduceSum u y; output y",
                 1);
  assert_kernels(FOLDED_HEADS "ints four 2,3,5,4; Reshape f,four u; ReduceSum u y; output y", 1);
  assert_kernels(FOLDED_HEADS
                 "ints to 6,4,5; Transpose f t perm=1,0,2; Reshape t,to u;"
                 "ReduceSum u y; output y",
                 3);
}

static void results_are_made_in_their_part_of_a_concat(void **state) {
  (void)state;
  if (!inspect_built_with_cuda()) skip();
  assert_kernels(
      "input x 2x64; Sin x a; Cos x b; Tan x c; Concat a,b d axis=0;"
      "Concat c,d y axis=0; output y; output a",
      3);
  assert_kernels("input x 2x64; Sin x a; Cos x b; Concat a,b y axis=1; output y", 2);
  assert_kernels(
      "input x 5x6; ints to 5,6,1; Sin x a; Cos x b; Reshape a,to c; Reshape b,to d;"
      "Concat c,d y axis=2; output y",
      2);
  // An input and a repeated part are copied, in one launch.
  assert_kernels("input x 2x64; Sin x a; Concat x,a,a y axis=0; output y", 2);
  // So is a part that must also be dense, as an output.
  assert_kernels("input x 2x64; Sin x a; Cos x b; Concat a,b y axis=1; output y; output a", 3);
}

#define IMAGE "input x 2x16x6x8; weight w 16x16x1x1; Conv x,w a;"  // with a copy of the input
#define POOLED "GlobalAveragePool d y; output y;"

static void convolutions_write_their_channels_into_a_concat(void **state) {
  (void)state;
  if (!inspect_built_with_cuda()) skip();
  assert_kernels(IMAGE
                 "weight v 24x16x3x3; weight f 16x1x3x3; Conv x,v b pads=1,1,1,1;"
                 "Conv x,f c pads=1,1,1,1 group=16; Concat a,b,c d axis=1;" POOLED
                 "GlobalMaxPool a z; output z",
                 6);
  // Pixels that are not evenly spaced are copied, also where there is one channel.
  assert_kernels(
      IMAGE "weight v 1x16x1x1; Conv a,v b; Conv a,v c pads=0,2,0,2; Concat b,c d axis=3;" POOLED,
      6);
}

static void parts_with_other_readers_cost_no_copy(void **state) {
  (void)state;
  if (!inspect_built_with_cuda()) skip();
  // A U-Net's skip.
  assert_kernels(IMAGE
                 "ints size 2,16,6,8; weight none 0; MaxPool a b kernel_shape=2,2 strides=2,2;"
                 "Resize b,none,none,size c; Concat c,a d axis=1;" POOLED,
                 5);
  // DeepLab's pooled branch, whose Resize has no layout to follow.
  assert_kernels(
      "input x 1x16x140x140; weight w 16x16x1x1; ints size 1,16,140,140; weight none 0; Conv x,w a;"
      "GlobalMaxPool a b; Resize b,none,none,size c; Concat a,c e axis=1; Relu e d; output d",
      6);
  // YOLO's SPPF and C2f.
  assert_kernels(
      IMAGE
      "MaxPool a b kernel_shape=3,3 pads=1,1,1,1; MaxPool b c kernel_shape=3,3 pads=1,1,1,1;"
      "Concat a,b,c d axis=1;" POOLED,
      5);
  assert_kernels(
      IMAGE
      "weight v 8x8x1x1; Split a l,r axis=1 num_outputs=2; Conv r,v b; Tanh b c; Add r,c e;"
      "Concat l,r,e d axis=1;" POOLED,
      5);
  // DenseNet, whose lists grow at either end.
  assert_kernels(IMAGE
                 "weight u 8x24x1x1; weight v 8x32x1x1; weight t 8x16x1x1; Conv a,t b;"
                 "Concat a,b ab axis=1; Conv ab,u c; Concat a,b,c abc axis=1; Conv abc,v e;"
                 "Concat e,a,b,c d axis=1;" POOLED,
                 6);
}

static void a_reshape_is_copied_to_where_it_is_wanted(void **state) {
  (void)state;
  if (!inspect_built_with_cuda()) skip();
  assert_kernels(
      IMAGE "weight v 64x16x1x1; Conv a,v b; DepthToSpace b c blocksize=2; Conv c,w d;" POOLED, 6);
  assert_kernels(IMAGE
                 "weight v 64x16x2x2; Conv a,v b strides=2,2; DepthToSpace b c blocksize=2;"
                 "Concat c,a d axis=1;" POOLED,
                 5);
}

static void a_wide_part_keeps_a_concat_wide(void **state) {
  (void)state;
  pipit_model *model = sketch_model(
      "input x 8x32; weight w 32x32; MatMul x,w p; Exp p e; Concat e,p c axis=1; Sin c s;"
      "Softmax s y; output y");
  inspect_plan plan = sketch_plan(model, PIPIT_PRECISION_FP16);
  assert_int_equal(step_for(&plan, "e")->result.type, PIPIT_FLOAT32);
  assert_int_equal(step_for(&plan, "s")->result.type, PIPIT_FLOAT32);
  inspect_plan_free(&plan);
  pipit_model_destroy(model);
}

static bool waits_for(const plan *p, int step, int earlier) {
  const plan_step *own = &p->run.items[step];
  bool found = step == earlier;
  for (int i = 0; !found && i < own->after_count; i++) {
    found = own->after[i] >= earlier && waits_for(p, own->after[i], earlier);
  }
  return found;
}

static bool conflict(const plan *p, const plan_step *a, const plan_step *b) {
  for (int i = 0; i < a->operand_count; i++) {
    for (int j = 0; j < b->operand_count; j++) {
      if (!op_present(&a->call.inputs[i]) || !op_present(&b->call.inputs[j])) continue;
      if (i < a->call.input_count && j < b->call.input_count) continue;  // both only read
      const plan_buffer *x = &p->buffers[a->places[i].buffer],
                        *y = &p->buffers[b->places[j].buffer];
      if (x->offset < y->offset + y->bytes && y->offset < x->offset + x->bytes) return true;
    }
  }
  return false;
}

static void steps_that_run_side_by_side_share_no_memory(void **state) {
  (void)state;
  if (!inspect_built_with_cuda()) skip();
  for (unsigned seed = 1; seed <= 30; seed++) {
    unsigned random = seed;
    char text[2048] = "input v0 64;";
    for (int i = 1; i <= 40; i++) {
      int reach = OP_MIN(i, 9), a = i - 1 - rand_r(&random) % reach,
          b = i - 1 - rand_r(&random) % reach;
      size_t used = strlen(text);
      snprintf(text + used, sizeof text - used, "Sub v%d,v%d v%d;%s", a, b, i,
               i == 40 ? "output v40; output v39; output v38" : "");
    }
    pipit_model *model = sketch_model(text);
    pipit_tensor values[41];
    values[model->main.inputs.ids[0]] = op_tensor(PIPIT_FLOAT32, 1, &(int64_t){64});
    plan p;
    plan_options options = {.target = {true, true, true, 132, 227 * 1024, 8, 4096}};
    assert_ok(plan_make(model, &model->main, 0, &(plan_source){values}, &options, &p));
    bool side_by_side = false;
    for (int later = 0; later < p.run.count; later++) {
      for (int i = 0; i < later; i++) {
        side_by_side |= !waits_for(&p, later, i);
        assert_true(waits_for(&p, later, i) || !conflict(&p, &p.run.items[i], &p.run.items[later]));
      }
    }
    assert_true(side_by_side);
    plan_destroy(&p);
    sketch_assert_right(model, PIPIT_DEVICE_AUTO, PIPIT_PRECISION_FP32);
    pipit_model_destroy(model);
  }
}

static void a_plan_ends_with_the_search_that_decides_a_size(void **state) {
  (void)state;
  if (!inspect_built_with_cuda()) skip();
  pipit_model *model =
      sketch_model("input x 9x32; weight w 32x32; MatMul x,w a; Relu a r; NonZero r y; output y");
  inspect_plan plan = sketch_plan(model, PIPIT_PRECISION_FP16);
  assert_true(plan.partial);
  assert_int_equal(plan.cpu_nodes, 0);
  assert_string_equal(plan.steps[plan.kernels - 1].op, "NonZero");
  assert_int_equal(step_for(&plan, "r")->result.type, PIPIT_FLOAT32);
  inspect_plan_free(&plan);
  pipit_model_destroy(model);
}

static void only_a_large_call_falls_back_to_a_vendor(void **state) {
  (void)state;
  int version = 0;
  if (inspect_vendor_library("cuDNN", &version) != PIPIT_OK) skip();
  const char *models[] = {
      "input x 1x64x9x9; weight w 128x1x7x7; Conv x,w y group=64; output y",
      "input x 4x64x150x150; weight w 128x1x7x7; Conv x,w y group=64; output y"};
  for (int large = 0; large < 2; large++) {
    pipit_model *model = sketch_model(models[large]);
    inspect_plan plan = sketch_plan(model, PIPIT_PRECISION_FP32);
    assert_int_equal(plan.vendor_kernels, large);
    inspect_plan_free(&plan);
    pipit_model_destroy(model);
  }
}

static void the_search_of_a_constant_is_folded(void **state) {
  (void)state;
  pipit_model *model = sketch_model(
      "input x 200; positive ones 200; NonZero ones places; Gather x,places y; output y");
  sketch_assert_steps(model, "pipit.Gather");
  sketch_assert_right(model, PIPIT_DEVICE_AUTO, PIPIT_PRECISION_FP32);
  pipit_model_destroy(model);
}

static void a_large_result_overwrites_a_residual_that_is_spent(void **state) {
  (void)state;
  if (!inspect_built_with_cuda()) skip();
  const char *endings[] = {"Add p,r s; MatMul s,v y",
                           "Add p,r s; MatMul s,v t; MatMul r,v u; Mul t,u y"};
  for (int kept = 0; kept < 2; kept++) {
    char text[256];
    snprintf(text, sizeof text,
             "input x 12000x8; weight w 8x256; weight z 8x256; weight v 256x8; Sin x a; MatMul a,w "
             "r; MatMul x,z p; %s; output y",
             endings[kept]);
    pipit_model *model = sketch_model(text);
    inspect_plan plan = sketch_plan(model, PIPIT_PRECISION_FP32);
    assert_int_equal(plan.arena_bytes / (12000 * 256 * sizeof(float)), 1 + kept);
    inspect_plan_free(&plan);
    sketch_assert_right(model, PIPIT_DEVICE_AUTO, PIPIT_PRECISION_FP32);
    sketch_assert_right(model, PIPIT_DEVICE_AUTO, PIPIT_PRECISION_FP16);
    pipit_model_destroy(model);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(shape_arithmetic_and_views_cost_no_kernel),
      cmocka_unit_test(large_constants_are_computed_before_any_run),
      cmocka_unit_test(half_precision_keeps_wide_results_and_outputs_in_fp32),
      cmocka_unit_test(convolutions_stay_channels_last),
      cmocka_unit_test(only_a_large_call_falls_back_to_a_vendor),
      cmocka_unit_test(a_large_result_overwrites_a_residual_that_is_spent),
      cmocka_unit_test(a_chain_reuses_its_memory),
      cmocka_unit_test(the_arena_is_no_larger_than_what_is_live),
      cmocka_unit_test(buffers_in_use_together_never_overlap),
      cmocka_unit_test(heads_that_are_folded_and_unfolded_cost_no_copy),
      cmocka_unit_test(results_are_made_in_their_part_of_a_concat),
      cmocka_unit_test(convolutions_write_their_channels_into_a_concat),
      cmocka_unit_test(parts_with_other_readers_cost_no_copy),
      cmocka_unit_test(a_reshape_is_copied_to_where_it_is_wanted),
      cmocka_unit_test(a_wide_part_keeps_a_concat_wide),
      cmocka_unit_test(steps_that_run_side_by_side_share_no_memory),
      cmocka_unit_test(a_plan_ends_with_the_search_that_decides_a_size),
      cmocka_unit_test(the_search_of_a_constant_is_folded),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
