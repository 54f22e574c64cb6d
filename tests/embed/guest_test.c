// pipit inside a busy process: one that forks, passes NULL, waits for the whole GPU and captures.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/engine/runners.h"

#define NETWORK                                                                       \
  "input x 1x16x-1x-1; weight u 64x16x3x3; weight v 96x64x3x3; weight w 96x96x1x1;"   \
  "Conv x,u a pads=1,1,1,1; Relu a b; Conv b,v c strides=2,2; Conv c,w d; Add c,d e;" \
  "GlobalAveragePool e y; output y"

typedef struct crowd {
  pipit_model *model;
  pipit_runner_options options;
  pipit_tensor pixels;
  atomic_int working, next_seed, failures;
  atomic_bool stopping;
} crowd;

static pipit_status run_once(crowd *c, pipit_runner *runner, int height, int width, float *first) {
  pipit_tensor x = {c->pixels.data, PIPIT_FLOAT32, .rank = 4, {1, 16, height, width}}, y;
  OP_TRY(pipit_runner_set_input(runner, "x", &x));
  OP_TRY(pipit_runner_run(runner));
  OP_TRY(pipit_runner_get_output(runner, "y", &y));
  *first = *(float *)y.data;
  return PIPIT_OK;
}

static pipit_status live_briefly(crowd *c) {
  pipit_runner *runner = NULL;
  OP_TRY(pipit_runner_create(c->model, &c->options, &runner));
  pipit_status status = run_once(c, runner, 3, 3, &(float){0});
  pipit_runner_destroy(runner);
  return status;
}

// One thread mostly holds the weight store's lock, and the other the host pool's.
static void *hold_locks(void *context) {
  crowd *c = context;
  for (bool loads = c->next_seed++ % 2; !c->stopping;) {
    pipit_pool_stats stats = {sizeof stats};
    c->failures +=
        (loads ? live_briefly(c) : pipit_pool_get_stats(PIPIT_HOST, 0, &stats)) != PIPIT_OK;
  }
  return NULL;
}

static void a_child_finds_no_lock_held(void **state) {
#ifdef __SANITIZE_ADDRESS__
  skip();  // ASan's own malloc keeps its locks through a fork
#endif
  crowd c = {sketch_model(NETWORK),
             {sizeof c.options, PIPIT_DEVICE_CPU, .threads = 1},
             sketch_tensor("16x3x3", 1)};
  pthread_t threads[2];
  for (int i = 0; i < 2; i++)
    assert_int_equal(pthread_create(&threads[i], NULL, hold_locks, &c), 0);
  int status = 0;
  for (int i = 0; i < 40 && status == 0; i++) {
    pid_t child = fork();
    if (child == 0) {
      alarm(20);
      _exit(live_briefly(&c));
    }
    waitpid(child, &status, 0);
  }
  c.stopping = true;
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  assert_int_equal(status, 0);
  assert_int_equal(c.failures, 0);
  pipit_model_destroy(c.model);
  pipit_tensor_destroy(&c.pixels);
}

static void null_is_refused_or_ignored_everywhere(void **state) {
  assert_int_equal(pipit_runner_device_index(NULL), -1);
  assert_null(pipit_runner_stream(NULL));
  assert_string_equal(pipit_runner_device_name(NULL), "");
  assert_int_equal(pipit_tensor_count(NULL), 0);
  assert_int_equal(pipit_model_input_count(NULL) + pipit_model_output_count(NULL), 0);
  assert_true(!pipit_model_input(NULL, 0) && !pipit_model_output(NULL, 0));
  assert_true(!pipit_model_metadata(NULL, 0) && !pipit_model_find_metadata(NULL, NULL));
  pipit_runner_cancel(NULL);
  pipit_runner_destroy(NULL);
  pipit_model_destroy(NULL);
  pipit_builder_destroy(NULL);
  pipit_tensor_destroy(NULL);
  const pipit_status statuses[] = {
      pipit_model_load(NULL, NULL),
      pipit_model_load_memory(NULL, 1, NULL),
      pipit_builder_create(0, NULL),
      pipit_builder_add_input(NULL, NULL, PIPIT_FLOAT32, 1, NULL),
      pipit_builder_add_constant(NULL, NULL, NULL),
      pipit_builder_add_node(NULL, NULL, NULL, 1, NULL, 1, NULL, 1),
      pipit_builder_add_output(NULL, NULL),
      pipit_builder_declare(NULL, NULL, PIPIT_FLOAT32, 1, NULL, NULL),
      pipit_builder_finish(NULL, NULL),
      pipit_register_operator(NULL),
      pipit_fail(PIPIT_INVALID, NULL),
      pipit_runner_create(NULL, NULL, NULL),
      pipit_runner_set_input(NULL, NULL, NULL),
      pipit_runner_set_output(NULL, NULL, NULL),
      pipit_runner_run(NULL),
      pipit_runner_wait(NULL),
      pipit_runner_get_output(NULL, NULL, NULL),
      pipit_runner_peek_output(NULL, NULL, NULL),
      pipit_tensor_create(PIPIT_FLOAT32, 1, NULL, PIPIT_HOST, 0, NULL),
      pipit_tensor_copy(NULL, NULL),
      pipit_pool_get_stats(PIPIT_HOST, 0, NULL),
  };
  for (int i = 0; i < OP_COUNT(statuses); i++) assert_int_equal(statuses[i], PIPIT_INVALID);
}

#if PIPIT_WITH_CUDA
#include <cuda_runtime_api.h>

enum { THREADS = 12, SIZES = 30, LARGEST = 200 };

// Each size runs launch by launch, then as a new graph, then as an old one, to the same bits.
static void *meet_new_sizes(void *context) {
  crowd *c = context;
  unsigned seed = (unsigned)c->next_seed++;
  pipit_runner *runner = NULL;
  pipit_status status = pipit_runner_create(c->model, &c->options, &runner);
  for (int size = 0; size < SIZES && status == PIPIT_OK; size++) {
    int height = 3 + rand_r(&seed) % (LARGEST - 2), width = 3 + rand_r(&seed) % (LARGEST - 2);
    float results[3] = {0};
    for (int run = 0; run < 3 && status == PIPIT_OK; run++) {
      status = run_once(c, runner, height, width, &results[run]);
      c->failures += status != PIPIT_OK || results[run] != results[0];
    }
  }
  if (status != PIPIT_OK) fprintf(stderr, "%s\n", pipit_last_error());
  c->failures += status != PIPIT_OK;
  pipit_runner_destroy(runner);
  c->working--;
  return NULL;
}

// Returns how many of the host's own calls failed.
static int run_beside(const char *network, cudaError_t (*hosts_work)(void), bool never_capture) {
  require_gpu();
  crowd c = {sketch_model(network),
             {sizeof c.options, PIPIT_DEVICE_CUDA, 0, PIPIT_PRECISION_FP16,
              .never_capture = never_capture},
             sketch_tensor("16x200x200", 1),
             THREADS};
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    assert_int_equal(pthread_create(&threads[i], NULL, meet_new_sizes, &c), 0);
  }
  int host_failures = 0;
  while (c.working > 0) host_failures += hosts_work() != cudaSuccess;
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  assert_int_equal(c.failures, 0);
  pipit_model_destroy(c.model);
  pipit_tensor_destroy(&c.pixels);
  return host_failures;
}

// In the global mode, which is PyTorch's default, another thread's cudaMalloc would break it.
static cudaError_t capture_for_a_while(void) {
  cudaStream_t stream = NULL;
  cudaGraph_t graph = NULL;
  cudaError_t error = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  if (!error) error = cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  usleep(5000);
  if (!error) error = cudaStreamEndCapture(stream, &graph);
  if (!error) error = cudaGraphDestroy(graph);
  return error ? error : cudaStreamDestroy(stream);
}

static pipit_status copy_on_stream(const pipit_call *call) {
  cudaError_t error =
      cudaMemcpyAsync(call->outputs[0].data, call->inputs[0].data, op_tensor_bytes(call->inputs),
                      cudaMemcpyDefault, call->stream);
  return error ? pipit_fail(PIPIT_DEVICE_ERROR, cudaGetErrorString(cudaGetLastError())) : PIPIT_OK;
}
#else
#define run_beside(network, ...) ((void)(network), require_gpu(), 0)
#define copy_on_stream NULL
#endif

static void threads_meet_new_sizes_while_the_host_waits_for_the_gpu(void **state) {
  assert_int_equal(run_beside(NETWORK, cudaDeviceSynchronize, false), 0);
}

static void threads_meet_new_sizes_while_the_host_captures(void **state) {
  assert_int_equal(run_beside(NETWORK, capture_for_a_while, false), 0);
}

static pipit_status same_shape(pipit_call *call) {
  call->outputs[0] = call->inputs[0];
  return PIPIT_OK;
}

static pipit_status not_on_the_cpu(const pipit_call *call) { return PIPIT_UNSUPPORTED; }

static void a_custom_operator_can_do_without_capture(void **state) {
  pipit_operator op = {sizeof op, "test.Copy", NULL, same_shape, not_on_the_cpu, copy_on_stream};
  assert_ok(pipit_register_operator(&op));
  const char *network =
      "input x 1x16x-1x-1; Neg x a; test.Copy a b; GlobalAveragePool b y; output y";
  assert_int_equal(run_beside(network, cudaDeviceSynchronize, true), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_child_finds_no_lock_held),
      cmocka_unit_test(null_is_refused_or_ignored_everywhere),
      cmocka_unit_test(threads_meet_new_sizes_while_the_host_waits_for_the_gpu),
      cmocka_unit_test(threads_meet_new_sizes_while_the_host_captures),
      cmocka_unit_test(a_custom_operator_can_do_without_capture),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
