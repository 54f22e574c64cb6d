// The generators of pipit_tasks.h, on the folders that folders.py writes.
#include <malloc.h>
#include <pipit_tasks.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/support.h"

#define SEEDED "tests/generate/seeded"
#define SCRIPTED "tests/generate/scripted"
#define SCRIPT "Té猫\x1b[\n🐦 ok"
#define CONTEXT 256

// Each test's state is its device.
static pipit_generator *create(void **state, const char *name, size_t context) {
  pipit_runner_options runner = {sizeof runner, *(pipit_device *)*state, .threads = 1};
  if (runner.device == PIPIT_DEVICE_CUDA) require_gpu();
  pipit_generator_options options = {sizeof options, &runner, context};
  pipit_generator *generator;
  assert_ok(pipit_generator_create(name, &options, &generator));
  return generator;
}

static pipit_device cpu = PIPIT_DEVICE_CPU, gpu = PIPIT_DEVICE_CUDA;

static const pipit_reply *run(pipit_generator *generator, pipit_request request) {
  request.size = sizeof request;
  const pipit_reply *reply;
  assert_ok(pipit_generator_run(generator, &request, &reply));
  return reply;
}

static pipit_request continuing(const char *text, size_t max_tokens) {
  return (pipit_request){sizeof(pipit_request), .text = pipit_text_of(text),
                         .max_tokens = max_tokens};
}

typedef struct listener {
  char heard[64];  // with a bar after each piece
  int pieces_left;
  pipit_generator *to_cancel;
} listener;

static pipit_status listen(void *context, pipit_text piece) {
  listener *l = context;
  size_t used = strlen(l->heard);
  assert_int_equal(strlen(piece.data), piece.length);
  snprintf(l->heard + used, sizeof l->heard - used, "%s|", piece.data);
  if (--l->pieces_left != 0) return PIPIT_OK;
  pipit_generator_cancel(l->to_cancel);
  return l->to_cancel ? PIPIT_OK : PIPIT_IO_ERROR;
}

static void pieces_come_until_the_reply_ends(void **state) {
  pipit_generator *generator = create(state, SCRIPTED, 0);
  listener l = {.pieces_left = 2, .to_cancel = generator};
  pipit_request request = continuing("x", 0);
  request.on_text = listen;
  request.on_text_context = &l;
  const pipit_reply *reply;
  assert_refused(pipit_generator_run(generator, &request, &reply), PIPIT_CANCELLED, "cancelled");
  assert_string_equal(reply->text.data, "Té");
  assert_int_equal(reply->stop_reason, PIPIT_STOP_CANCELLED);

  l = (listener){.pieces_left = 3};
  assert_refused(pipit_generator_run(generator, &request, &reply), PIPIT_IO_ERROR, "on_text");
  assert_string_equal(l.heard, "T|é|猫|");

  l = (listener){0};
  pipit_generator_cancel(generator);
  request.stops = &(pipit_text){"[\n!", 3};
  request.stop_count = 1;
  reply = run(generator, request);
  assert_string_equal(l.heard, "T|é|猫|\x1b|[\n🐦| |o|k|");
  assert_string_equal(reply->text.data, SCRIPT);
  assert_int_equal(reply->stop_reason, PIPIT_STOP_TOKEN);
  assert_refused(pipit_generator_next(generator, &(pipit_text){0}), PIPIT_INVALID, "no reply");
  pipit_generator_destroy(generator);
}

// The other generator is on the CPU, and computes each prompt whole.
static void a_chat_keeps_its_cache(void **state) {
  pipit_generator *generator = create(state, SEEDED, 0);
  pipit_generator *other = create(&(void *){&cpu}, SEEDED, 0);
  pipit_message messages[8];
  char said[4][32];
  for (size_t turn = 0, computed = 0; turn < 4; turn++) {
    messages[2 * turn] = (pipit_message){"user", pipit_text_of(&"what next?"[turn])};
    pipit_request request = {.messages = messages, .message_count = 2 * turn + 1, .max_tokens = 20};
    const pipit_reply *reply = run(generator, request);
    assert_int_equal(reply->cached_count, computed);
    computed = reply->prompt_count + reply->id_count - 1;
    run(other, continuing("forget", 1));
    const pipit_reply *expected = run(other, request);
    assert_int_equal(expected->cached_count, 0);
    assert_string_equal(reply->text.data, expected->text.data);
    snprintf(said[turn], sizeof said[turn], "%s", reply->text.data);
    messages[2 * turn + 1] = (pipit_message){"assistant", pipit_text_of(said[turn])};
  }
  pipit_generator_destroy(generator);
  pipit_generator_destroy(other);
}

static void a_full_context_stops_the_reply(void **state) {
  pipit_generator *generator = create(state, SEEDED, CONTEXT);
  pipit_generator *other = create(&(void *){&cpu}, SEEDED, CONTEXT);
  int32_t ids[CONTEXT + 1];
  for (int i = 0; i <= CONTEXT; i++) ids[i] = i * 7 % 251;
  for (size_t room = 0; room < 40; room = 3 * room + 1) {
    pipit_request request = {.ids = ids, .id_count = CONTEXT - room};
    const pipit_reply *reply = run(generator, request);
    assert_int_equal(reply->stop_reason, PIPIT_STOP_CONTEXT);
    assert_int_equal(reply->id_count, room);
    assert_string_equal(reply->text.data, run(other, request)->text.data);
  }
  pipit_request request = {sizeof request, .ids = ids, .id_count = CONTEXT + 1};
  const pipit_reply *reply;
  assert_refused(pipit_generator_run(generator, &request, &reply), PIPIT_INVALID,
                 "257 tokens, and the context holds 256");
  assert_int_equal(reply->id_count, 0);
  pipit_generator_destroy(generator);
  pipit_generator_destroy(other);
}

static pipit_status count_progress(void *context, size_t done, size_t total) {
  size_t *calls_left = context;
  assert_true(done == total || done % 512 == 0);
  return --*calls_left ? PIPIT_OK : PIPIT_CANCELLED;
}

static void a_long_prompt_shows_its_progress(void **state) {
  pipit_generator *generator = create(state, SEEDED, 0);
  int32_t ids[1110];
  for (int i = 0; i < 1100; i++) ids[i] = i * i % 251;
  size_t calls_left = 2;
  pipit_request request = {sizeof request,
                           .ids = ids,
                           .id_count = 1100,
                           .max_tokens = 10,
                           .progress = count_progress,
                           .progress_context = &calls_left};
  const pipit_reply *reply;
  assert_refused(pipit_generator_run(generator, &request, &reply), PIPIT_CANCELLED, "progress");
  calls_left = 10;
  memcpy(ids + 1100, run(generator, request)->ids, 10 * sizeof *ids);
  assert_int_equal(calls_left, 7);
  // The same tokens follow when the chunks fall elsewhere.
  run(generator, (pipit_request){.ids = ids, .id_count = 600, .max_tokens = 1});
  reply = run(generator, request);
  assert_true(reply->cached_count >= 600 && calls_left == 7);
  assert_memory_equal(reply->ids, ids + 1100, 10 * sizeof *ids);
  pipit_generator_destroy(generator);
}

typedef struct worker {
  pthread_t thread;
  pipit_generator *generator;
  pipit_status status;
  const pipit_reply *reply;
} worker;

static void *draw_reply(void *context) {
  worker *w = context;
  pipit_request request = continuing("one seed", 60);
  request.sampling = &(pipit_sampling){sizeof(pipit_sampling), .temperature = 2, .top_p = 0.9};
  request.seed = 7;
  w->status = pipit_generator_run(w->generator, &request, &w->reply);
  return NULL;
}

static size_t pooled_bytes(void **state) {
  pipit_pool_stats stats = {sizeof stats};
  assert_ok(pipit_pool_get_stats(*state == &gpu ? PIPIT_DEVICE : PIPIT_HOST, 0, &stats));
  return stats.used_bytes;
}

static void clones_share_weights_and_one_seed_gives_one_text(void **state) {
  enum { CLONES = 3, WEIGHT_BYTES = 300000 };
  worker first = {.generator = create(state, SEEDED, 70)}, clones[CLONES];
  run(first.generator, continuing("one seed, or another", 5));
  draw_reply(&first);
  assert_ok(first.status);
  char *expected = strdup(first.reply->text.data);
  size_t before = pooled_bytes(state);
  for (int i = 0; i < CLONES; i++) {
    assert_ok(pipit_generator_clone(first.generator, &clones[i].generator));
    assert_int_equal(pthread_create(&clones[i].thread, NULL, draw_reply, &clones[i]), 0);
  }
  pipit_generator_destroy(first.generator);
  for (int i = 0; i < CLONES; i++) {
    pthread_join(clones[i].thread, NULL);
    assert_int_equal(clones[i].status, PIPIT_OK);
    assert_string_equal(clones[i].reply->text.data, expected);
  }
  assert_in_range(pooled_bytes(state), 0, before + (CLONES - 1) * WEIGHT_BYTES / 2);
  for (int i = 0; i < CLONES; i++) pipit_generator_destroy(clones[i].generator);
  free(expected);
}

static void memory_is_flat(void **state) {
  const char *asked = getenv("GENERATOR_TOKENS");
  long tokens = asked ? strtol(asked, NULL, 10) : 2000;
  pipit_generator *generator = create(state, SEEDED, 64);
  size_t pooled = 0, heap = 0;
  for (int round = 0; tokens > 0; round++) {
    for (size_t length = 1; length <= 40; length += 13) {
      char prompt[48] = "";
      memset(prompt, 'a' + round % 26, length);
      tokens -= (long)run(generator, continuing(prompt, 0))->id_count;
    }
    if (round != 3) continue;
    pooled = pooled_bytes(state);
    heap = mallinfo2().uordblks;
  }
  assert_int_equal(pooled_bytes(state), pooled);
  assert_in_range(mallinfo2().uordblks, 0, heap + 16384);  // malloc's own caches vary
  pipit_generator_destroy(generator);
}

static void wrong_use_is_refused(void **state) {
  pipit_generator *generator;
  pipit_generator_options options = {sizeof options, .weights = 3};
  assert_refused(pipit_generator_create(SEEDED, &options, &generator), PIPIT_INVALID, "weights");
  assert_refused(pipit_generator_create(NULL, NULL, &generator), PIPIT_INVALID, "NULL");
  assert_refused(pipit_generator_clone(NULL, &generator), PIPIT_INVALID, "needs a generator");
  assert_null(generator);
  assert_null(pipit_generator_info(NULL));
  pipit_generator_cancel(NULL);

  generator = create(state, SEEDED, 0);
  const pipit_text a = {"a", 1};
  const struct {
    pipit_request request;
    const char *words;
  } cases[] = {
      {{0}, "exactly one"},
      {{.text = a, .ids = &(int32_t){1}}, "exactly one"},
      {{.text = {"\xff", 1}}, "UTF-8"},
      {{.ids = &(int32_t){264}, .id_count = 1}, "the id 264"},
      {{.messages = &(pipit_message){"user", a}}, "needs a message"},
      {{.messages = &(pipit_message){NULL, a}, .message_count = 1}, "message 1: its role"},
      {{.messages = &(pipit_message){"user", {"\xc3", 1}}, .message_count = 1}, "UTF-8"},
      {{.text = a, .stops = &(pipit_text){"", 0}, .stop_count = 1}, "stop string is empty"},
      {{.text = a, .stop_count = 1}, "NULL"},
      {{.text = a, .sampling = &(pipit_sampling){0}}, "size"},
      {{.text = a, .sampling = &(pipit_sampling){sizeof(pipit_sampling), -1}}, "temperature"},
  };
  for (int i = 0; i < OP_COUNT(cases); i++) {
    pipit_request request = cases[i].request;
    request.size = sizeof request;
    const pipit_reply *reply;
    assert_refused(pipit_generator_run(generator, &request, &reply), PIPIT_INVALID, cases[i].words);
    assert_int_equal(reply->stop_reason, PIPIT_STOP_CANCELLED);
  }
  assert_int_equal(run(generator, continuing("a", 3))->text.length, 3);
  pipit_generator_destroy(generator);
}

#define ON(device, test) \
  { #test " on the " #device, test, .initial_state = &(device) }
#define ON_BOTH(test) ON(cpu, test), ON(gpu, test)

int main(void) {
  const struct CMUnitTest tests[] = {
      ON_BOTH(pieces_come_until_the_reply_ends),
      ON_BOTH(a_chat_keeps_its_cache),
      ON_BOTH(a_full_context_stops_the_reply),
      ON_BOTH(clones_share_weights_and_one_seed_gives_one_text),
      ON_BOTH(memory_is_flat),
      ON(cpu, a_long_prompt_shows_its_progress),
      ON(cpu, wrong_use_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
