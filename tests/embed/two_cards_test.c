// pipit on a stand-in for CUDA that has two cards and runs no kernel. It notes which card each call
// reaches, and what pipit does to the state that it shares with its host. BUILD puts it in place.
#include <stdlib.h>
#include <string.h>

#include "tests/engine/runners.h"

#if PIPIT_WITH_CUDA
#include <cuda.h>
#include <cuda_runtime_api.h>

#define CARD_SHARED_BYTES (163 << 10)

static struct {
  int stack[8], depth;  // of current contexts
  bool has_context[2];
  int calls[2], waits[2], launches, graph_launches, captures;
  enum cudaStreamCaptureMode mode;
  bool breaks_captures;
  int shared_limits_set, other_shared_limits;
  int major;
} cuda = {.major = 9};  // Every configuration has code for sm_90.

// As the runtime does, a thread with no context gets that of card 0.
static int use_card(void) {
  int card = cuda.depth ? cuda.stack[cuda.depth - 1] : 0;
  cuda.has_context[card] = true;
  cuda.calls[card]++;
  return card;
}

static CUresult get_device(CUdevice *card, int index) { return *card = index, CUDA_SUCCESS; }
static CUresult get_state(CUdevice card, unsigned *flags, int *active) {
  return *active = cuda.has_context[card], CUDA_SUCCESS;
}
static CUresult retain(CUcontext *context, CUdevice card) {
  cuda.has_context[card] = true;
  return *context = (CUcontext)&cuda.has_context[card], CUDA_SUCCESS;
}
static CUresult push(CUcontext context) {
  return cuda.stack[cuda.depth++] = (int)((bool *)context - cuda.has_context), CUDA_SUCCESS;
}
static CUresult pop(CUcontext *context) { return cuda.depth--, CUDA_SUCCESS; }

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#define STAND_IN(name, parameters, ...)      \
  cudaError_t __wrap_cuda##name parameters { \
    __VA_ARGS__;                             \
    return cudaSuccess;                      \
  }
#define ON_CARD(name, parameters, ...) STAND_IN(name, parameters, use_card(); __VA_ARGS__)

STAND_IN(GetLastError, (void))
STAND_IN(DriverGetVersion, (int *version), *version = CUDART_VERSION)
STAND_IN(GetDeviceCount, (int *count), *count = 2)
STAND_IN(GetDeviceProperties, (struct cudaDeviceProp * card, int index),
         *card = (struct cudaDeviceProp){"Stand-in", .major = cuda.major,
                                         .multiProcessorCount = 108,
                                         .sharedMemPerBlockOptin = CARD_SHARED_BYTES})
STAND_IN(DeviceGetAttribute, (int *value, enum cudaDeviceAttr attribute),
         *value = attribute == cudaDevAttrComputeCapabilityMajor   ? cuda.major
                  : attribute == cudaDevAttrComputeCapabilityMinor ? 0
                                                                   : CARD_SHARED_BYTES)
STAND_IN(GetDevice, (int *card), *card = cuda.depth ? cuda.stack[cuda.depth - 1] : 0)
STAND_IN(SetDevice, (int card), fail_msg("cudaSetDevice replaces the application's context"))
STAND_IN(GetDriverEntryPointByVersion, (const char *name, void **function),
         *function = !strcmp(name, "cuDeviceGet") ? (void *)get_device
                     : strstr(name, "GetState")   ? (void *)get_state
                     : strstr(name, "Retain")     ? (void *)retain
                     : strstr(name, "Push")       ? (void *)push
                                                  : (void *)pop)
ON_CARD(ThreadExchangeStreamCaptureMode, (enum cudaStreamCaptureMode * mode),
        enum cudaStreamCaptureMode old = cuda.mode;
        cuda.mode = *mode; *mode = old)
ON_CARD(Malloc, (void **data, size_t bytes), *data = aligned_alloc(256, bytes);
        assert_int_equal(cuda.mode, cudaStreamCaptureModeRelaxed))
ON_CARD(HostAlloc, (void **data, size_t bytes), *data = aligned_alloc(256, bytes))
ON_CARD(Free, (void *data), free(data))
ON_CARD(FreeHost, (void *data), free(data))
ON_CARD(MemcpyAsync, (void *to, const void *from, size_t bytes), memmove(to, from, bytes))
ON_CARD(MemcpyFromSymbolAsync, (void))
ON_CARD(StreamCreateWithFlags, (void **stream), *stream = &cuda)
ON_CARD(StreamDestroy, (void))
STAND_IN(StreamSynchronize, (void), cuda.waits[use_card()]++)
ON_CARD(EventCreateWithFlags, (void **event), *event = &cuda)
ON_CARD(EventRecord, (void))
ON_CARD(EventSynchronize, (void))
ON_CARD(EventDestroy, (void))
ON_CARD(FuncGetAttributes, (struct cudaFuncAttributes * known),
        *known = (struct cudaFuncAttributes){0})
ON_CARD(FuncSetAttribute, (void *kernel, int attribute, int bytes), cuda.shared_limits_set++;
        cuda.other_shared_limits += bytes != CARD_SHARED_BYTES)
ON_CARD(LaunchKernelExC, (void), cuda.launches++)
ON_CARD(GraphCreate, (void **graph), *graph = &cuda)
ON_CARD(GraphAddNode, (void **node), *node = &cuda)
ON_CARD(GraphInstantiate, (void **graph), *graph = &cuda)
ON_CARD(GraphLaunch, (void), cuda.graph_launches++)
ON_CARD(GraphDestroy, (void))
ON_CARD(GraphExecDestroy, (void))
ON_CARD(StreamBeginCapture, (void), cuda.captures++)
ON_CARD(StreamEndCapture, (void *stream, void **graph),
        *graph = cuda.breaks_captures ? NULL : &cuda;
        if (cuda.breaks_captures) return cudaErrorStreamCaptureInvalidated)
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

static void run_on_second_card(const char *text, const char *shape, int runs) {
  pipit_runner_options options = {sizeof options, PIPIT_DEVICE_CUDA, 1, PIPIT_PRECISION_FP16,
                                  .stream = cudaStreamLegacy};
  pipit_runner *runner = runner_with(&options, text);
  pipit_tensor x = sketch_tensor(shape, 1);
  cuda.launches = cuda.graph_launches = cuda.captures = 0;
  for (int run = 0; run < runs; run++) {
    int waits = cuda.waits[1];
    run_on(runner, &x);
    assert_true(cuda.waits[1] > waits);
  }
  pipit_runner_destroy(runner);
  pipit_tensor_destroy(&x);
}

// It comes first, while card 0 has no context.
static void the_second_card_leaves_the_first_alone(void **state) {
  pipit_runner_options options = {sizeof options, PIPIT_DEVICE_CUDA, 1, .stream = cudaStreamLegacy};
  pipit_runner *runner = runner_with(&options, "input x -1; Concat x,x y axis=0; output y");
  pipit_tensor x, on_card;
  assert_ok(pipit_tensor_create(PIPIT_FLOAT32, 1, &(int64_t){1 << 20}, PIPIT_PINNED, 0, &x));
  assert_ok(pipit_tensor_create(PIPIT_FLOAT32, 1, x.shape, PIPIT_DEVICE, 1, &on_card));
  assert_ok(pipit_tensor_copy(&on_card, &x));
  pipit_tensor y = run_on(runner, &on_card);
  assert_ok(pipit_runner_set_input(runner, "x", &y));
  assert_ok(pipit_runner_run(runner));
  assert_ok(pipit_runner_set_input(runner, "x", &x));  // waits, to free its copy of `y`
  assert_ok(pipit_runner_run(runner));
  int waits = cuda.waits[1];
  assert_ok(pipit_runner_wait(runner));
  assert_int_equal(cuda.waits[1], waits + 1);
  pipit_runner_destroy(runner);
  pipit_tensor_destroy(&x);
  pipit_tensor_destroy(&on_card);
  assert_ok(pipit_pool_trim(PIPIT_PINNED, 0));
  assert_ok(pipit_pool_trim(PIPIT_DEVICE, 1));
  assert_false(cuda.has_context[0]);
  assert_int_equal(cuda.depth, 0);
}

static void the_applications_context_and_capture_mode_come_back(void **state) {
  push((CUcontext)&cuda.has_context[0]);
  cuda.has_context[0] = true;
  cuda.mode = cudaStreamCaptureModeThreadLocal;
  run_on_second_card("input x 8; Neg x y; output y", "8", 3);
  assert_int_equal(cuda.waits[0], 0);
  assert_true(cuda.depth == 1 && cuda.stack[0] == 0);
  assert_int_equal(cuda.mode, cudaStreamCaptureModeThreadLocal);
  pop(NULL);
}

static void our_kernels_need_no_capture_and_one_limit_on_shared_memory(void **state) {
  const char *shapes[] = {"4096x128", "4096x1024"};
  for (int i = 0; i < OP_COUNT(shapes); i++) {
    run_on_second_card("input x -1x-1; Transpose x t; MatMul x,t y; output y", shapes[i], 3);
    assert_int_equal(cuda.graph_launches, 2);
    assert_int_equal(cuda.captures, 0);
  }
  assert_true(cuda.shared_limits_set > 0);
  assert_int_equal(cuda.other_shared_limits, 0);
}

static pipit_status same_shape(pipit_call *call) {
  call->outputs[0] = call->inputs[0];
  return PIPIT_OK;
}

static pipit_status count_call(const pipit_call *call) { return ++*(int *)call->context, PIPIT_OK; }

static void a_failed_capture_falls_back_to_launches(void **state) {
  static int calls;
  pipit_operator op = {sizeof op, "test.Count", &calls, same_shape, count_call, count_call};
  assert_ok(pipit_register_operator(&op));
  for (int broken = 0; broken < 2; broken++) {
    cuda.breaks_captures = broken;
    calls = 0;
    run_on_second_card("input x 8; test.Count x a; Neg a y; output y", "8", 5);
    assert_int_equal(cuda.captures, 1);
    assert_int_equal(cuda.graph_launches, broken ? 0 : 4);
    assert_int_equal(calls, broken ? 1 + 5 : 2);
  }
}

static void keep_notices(void *text, const char *message) {
  strncat(text, message, 1023 - strlen(text));
}

static const char *notices_on(int major) {
  static char text[1024];
  text[0] = 0;
  cuda.major = major;
  pipit_runner_options options = {sizeof options, .log = keep_notices, .log_context = text};
  pipit_runner_destroy(runner_with(&options, "input x 8; Neg x y; output y"));
  cuda.major = 9;
  return text;
}

static void a_card_without_machine_code_gets_a_notice(void **state) {
  assert_non_null(strstr(notices_on(7), "taking the CPU: GPU 0 (Stand-in) is sm_70: pipit needs"));
  if (device_choose_code(inspect_compiled_for, &(inspect_card){.major = 99}) != PIPIT_OK) {
    assert_non_null(strstr(notices_on(99), "build pipit with --config=all_cards"));
    return;
  }
  assert_non_null(strstr(notices_on(99), "compiles the kernels for cuda:0 (Stand-in) from PTX"));
  assert_string_equal(notices_on(99), "");
}
#else
static void the_stand_in_needs_a_build_with_cuda(void **state) { skip(); }
#endif

int main(void) {
  const struct CMUnitTest tests[] = {
#if PIPIT_WITH_CUDA
    cmocka_unit_test(the_second_card_leaves_the_first_alone),
    cmocka_unit_test(the_applications_context_and_capture_mode_come_back),
    cmocka_unit_test(our_kernels_need_no_capture_and_one_limit_on_shared_memory),
    cmocka_unit_test(a_failed_capture_falls_back_to_launches),
    cmocka_unit_test(a_card_without_machine_code_gets_a_notice),
#else
    cmocka_unit_test(the_stand_in_needs_a_build_with_cuda),
#endif
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
