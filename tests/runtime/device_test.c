// The layer over CUDA.
#include "engine/runtime/device.h"

#include <stdlib.h>
#include <string.h>

#include "engine/runtime/pool.h"
#include "tests/support/support.h"

static void refuses_what_is_not_there(void **state) {
  op_target target;
  char name[DEVICE_NAME_SIZE];
  inspect_card card;
  int number;
  assert_refused(device_describe(999, &target, name), PIPIT_DEVICE_ERROR, "GPU");
  assert_refused(inspect_card_at(-1, &card), PIPIT_DEVICE_ERROR, "GPU");
  assert_refused(device_enter(999, &number), PIPIT_DEVICE_ERROR, "GPU");
  assert_refused(inspect_vendor_library("cuFFT", &number), PIPIT_INVALID, "cuFFT");
}

static void describes_the_card(void **state) {
  require_gpu();
  op_target target;
  char name[DEVICE_NAME_SIZE];
  inspect_card card;
  int version, count;
  assert_ok(inspect_driver(&version, &count));
  assert_true(version >= 12000 && count >= 1);
  assert_ok(inspect_card_at(0, &card));
  assert_ok(device_describe(0, &target, name));
  assert_string_equal(name, card.name);
  assert_true(card.usable && target.cuda && target.shared_memory >= 64 << 10);
  assert_int_equal(device_needs_compiling(0), card.needs_compiling);

  // The driver loaded the code that pipit expected.
  long generation = strtol(strchr(card.code, '_') + 1, NULL, 10);
  op_target expected = {.sm90a = !strcmp(card.code, "sm_90a"),
                        .multiprocessors = card.multiprocessors};
  assert_ok(device_impose_limits(&expected));
  assert_int_equal(target.multiprocessors, expected.multiprocessors);
  assert_int_equal(target.sm75, generation == 75);
  assert_int_equal(target.sm90, generation >= 90);
  assert_int_equal(target.sm90a, expected.sm90a);
  assert_in_range(target.largest_cluster, 1, target.sm90 ? 8 : 1);
}

typedef struct round_trip {
  void *stream;
  int *host, *device;
  bool fails;
} round_trip;

static pipit_status record_round_trip(void *context) {
  const round_trip *trip = context;
  OP_TRY(device_copy(trip->device, &trip->host[0], sizeof(int), trip->stream));
  OP_REQUIRE(!trip->fails, "the recording gave up");
  return device_copy(&trip->host[1], trip->device, sizeof(int), trip->stream);
}

static void replays_a_graph_after_a_failed_capture(void **state) {
  require_gpu();
  round_trip trip = {.fails = true};
  void *graph, *done;
  assert_ok(device_stream_create(&trip.stream));
  assert_ok(device_event_create(false, &done));
  assert_ok(device_event_wait(done));
  assert_ok(pool_alloc(PIPIT_PINNED, 0, 2 * sizeof(int), (void **)&trip.host));
  assert_ok(pool_alloc(PIPIT_DEVICE, 0, sizeof(int), (void **)&trip.device));
  assert_refused(device_graph_capture(trip.stream, record_round_trip, &trip, &graph), PIPIT_INVALID,
                 "the recording gave up");
  assert_null(graph);

  trip.fails = false;
  assert_ok(device_graph_capture(trip.stream, record_round_trip, &trip, &graph));
  for (int value = 5; value < 8; value++) {
    trip.host[0] = value;
    assert_ok(device_graph_launch(graph, trip.stream));
    assert_ok(device_event_record(done, trip.stream));
    assert_ok(device_event_wait(done));
    assert_int_equal(trip.host[1], value);
  }
  device_graph_destroy(graph);
  device_event_destroy(done);
  device_stream_destroy(trip.stream);
  pool_free(PIPIT_PINNED, 0, trip.host);
  pool_free(PIPIT_DEVICE, 0, trip.device);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(refuses_what_is_not_there),
      cmocka_unit_test(describes_the_card),
      cmocka_unit_test(replays_a_graph_after_a_failed_capture),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
