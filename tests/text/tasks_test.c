// pipit_tasks.h, on the folders that folders.py writes, and the shapes of its batches.
#include <math.h>
#include <pipit_tasks.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/support.h"
#include "tools/text/batches.h"
#include "tools/text/window.h"

#define EMBEDDER "tests/text/embedder"
#define CLASSIFIER "tests/text/classifier"
#define MAX_LENGTH 20

// Text i has i % 23 words, so some are too long.
static pipit_text *make_texts(size_t count) {
  static const char words[] =
      "w1 w2 w3 w4 w5 w6 w7 w8 w9 w0 w2 w4 w6 w8 w1 w3 w5 w7 w9 w3 w6 w9 w2 w5 w8 w1 w4 w7 w0 ";
  pipit_text *texts = calloc(count, sizeof *texts);
  for (size_t i = 0; i < count; i++) texts[i] = (pipit_text){words + 3 * (i % 7), 3 * (i % 23)};
  return texts;
}

static void assert_rows_near(const pipit_tensor *got, const pipit_tensor *expected, double limit) {
  assert_int_equal(got->shape[1], expected->shape[1]);
  const float *a = got->data, *b = expected->data;
  // The texts repeat, so the expected rows may.
  for (int64_t i = 0, period = pipit_tensor_count(expected); i < pipit_tensor_count(got); i++) {
    if (!(fabsf(a[i] - b[i % period]) <= limit)) fail_msg("%g is not %g", a[i], b[i % period]);
  }
}

static pipit_tensor run_task(const char *name, pipit_runner_options runner, size_t batch,
                             size_t count, int repeats) {
  runner.size = sizeof runner;
  pipit_task_options options = {sizeof options, &runner, .batch = batch};
  pipit_embedder *embedder = NULL;
  pipit_classifier *classifier = NULL;
  if (!strcmp(name, EMBEDDER)) assert_ok(pipit_embedder_create(name, &options, &embedder));
  if (!embedder) assert_ok(pipit_classifier_create(name, &options, &classifier));
  pipit_text *texts = make_texts(count);
  pipit_tensor rows = {0};
  while (repeats--) {
    pipit_tensor_destroy(&rows);
    assert_ok(embedder ? pipit_embedder_run(embedder, texts, count, NULL, &rows)
                       : pipit_classifier_run(classifier, texts, texts, count, &rows));
  }
  assert_int_equal(rows.shape[0], count);
  free(texts);
  pipit_embedder_destroy(embedder);
  pipit_classifier_destroy(classifier);
  return rows;
}

static void check_batches(const char *name, pipit_runner_options runner, size_t count, int repeats,
                          double limit) {
  pipit_tensor alone =
      run_task(name, (pipit_runner_options){.device = PIPIT_DEVICE_CPU}, 1, 7 * 23, 1);
  pipit_tensor batched = run_task(name, runner, 0, count, repeats);
  assert_rows_near(&batched, &alone, limit);
  pipit_tensor_destroy(&alone);
  pipit_tensor_destroy(&batched);
}

static void batches_equal_texts_alone(void **state) {
  pipit_runner_options cpu = {.device = PIPIT_DEVICE_CPU, .threads = 2};
  check_batches(EMBEDDER, cpu, WINDOW_TEXTS + 50, 1, 1e-5);
  check_batches(CLASSIFIER, cpu, 300, 2, 1e-4);
}

// The third run of a shape replays its CUDA graph.
static void a_gpu_equals_the_cpu(void **state) {
  require_gpu();
  pipit_runner_options fp32 = {.device = PIPIT_DEVICE_CUDA}, fp16 = fp32;
  fp16.precision = PIPIT_PRECISION_FP16;
  check_batches(EMBEDDER, fp32, 2 * WINDOW_TEXTS + 50, 3, 1e-4);
  check_batches(EMBEDDER, fp32, 3, 3, 1e-4);
  check_batches(EMBEDDER, fp16, 5000, 3, 1e-2);
  check_batches(CLASSIFIER, fp32, 5000, 3, 1e-3);
}

static void check_shapes(batch_rules rules, int most_shapes, double most_padding) {
  enum { COUNT = WINDOW_TEXTS };
  static pipit_tokens texts[COUNT];
  double tokens = 0, padded = 0;
  for (int i = 0; i < COUNT; i++) {
    double rank = (double)(COUNT - i) / COUNT;
    texts[i].count = (size_t)(4 + 40 * rank + 468 * pow(rank, 30));
    tokens += (double)texts[i].count;
  }
  int shapes = 0;
  batch_shape last = {0};
  for (size_t first = 0; first < COUNT; first += last.count) {
    batch_shape next = batch_next(&rules, texts + first, COUNT - first);
    assert_in_range(next.count, 1, OP_MIN(next.rows, COUNT - first));
    assert_in_range(next.length, texts[first].count, rules.max_length);
    shapes += next.length != last.length || (rules.gpu && next.rows != last.rows);
    padded += (double)(next.rows * next.length);
    last = next;
  }
  assert_in_range(shapes, 1, most_shapes);
  assert_true(padded <= most_padding * tokens);
}

static void shapes_are_few_and_pad_little(void **state) {
  check_shapes((batch_rules){.gpu = true, .may_pad = true, .max_length = 512}, 13, 1.35);
  check_shapes((batch_rules){.threads = 2, .may_pad = true, .max_length = 512}, 96, 1.02);
  check_shapes((batch_rules){.threads = 2, .max_length = 512}, 512, 1);
}

static void tokens_and_back(void **state) {
  pipit_tokenizer *tokenizer;
  const pipit_tokens *tokens;
  pipit_text text, pair = pipit_text_of("w1 w2 w3");
  assert_ok(pipit_tokenizer_load(EMBEDDER, &tokenizer));
  assert_int_equal(pipit_tokenizer_max_length(tokenizer), MAX_LENGTH);
  pipit_tokenizer_options options = {sizeof options, .max_length = 7};
  assert_ok(pipit_tokenizer_encode(tokenizer, pipit_text_of("boats"), &pair, &options, &tokens));
  assert_true(tokens->truncated);
  assert_int_equal(tokens->count, 7);
  assert_memory_equal(tokens->type_ids, ((int32_t[]){0, 0, 0, 0, 1, 1, 1}), 7 * sizeof(int32_t));
  assert_string_equal(pipit_tokenizer_token(tokenizer, tokens->ids[2]).data, "##s");
  assert_null(pipit_tokenizer_token(tokenizer, -1).data);
  assert_ok(pipit_tokenizer_decode(tokenizer, tokens->ids, tokens->count, NULL, &text));
  assert_string_equal(text.data, "[CLS] boats [SEP] w1 w2 [SEP]");
  options.omit_special_tokens = 1;
  assert_ok(pipit_tokenizer_decode(tokenizer, tokens->ids, tokens->count, &options, &text));
  assert_string_equal(text.data, "boats w1 w2");

  pipit_tensor mask;
  pipit_port port = {"attention_mask", PIPIT_BOOL, 2, {1, 8}};
  assert_ok(pipit_tokenizer_prepare(tokenizer, tokens, &port, &mask));
  assert_memory_equal(mask.data, "\1\1\1\1\1\1\1\0", 8);
  pipit_tensor_destroy(&mask);
  port.shape[1] = 6;
  assert_refused(pipit_tokenizer_prepare(tokenizer, tokens, &port, &mask), PIPIT_INVALID,
                 "7 tokens");
  pipit_tokenizer_destroy(tokenizer);
}

static pipit_status count_down(void *context, size_t done) {
  size_t *calls = context;
  return --*calls ? PIPIT_OK : PIPIT_CANCELLED;
}

static void a_task_works_after_a_failure(void **state) {
  pipit_model *model;
  pipit_classifier *classifier;
  size_t calls = 2;
  assert_ok(pipit_model_load_pretrained(CLASSIFIER, &model));
  pipit_task_options options = {sizeof options, NULL, model, 4, count_down, &calls};
  assert_ok(pipit_classifier_create(CLASSIFIER, &options, &classifier));
  pipit_model_destroy(model);
  assert_string_equal(pipit_classifier_label(classifier, 1), "birch");
  assert_null(pipit_classifier_label(classifier, 3));

  pipit_text *texts = make_texts(46);
  pipit_tensor logits;
  assert_refused(pipit_classifier_run(classifier, texts, NULL, 46, &logits), PIPIT_CANCELLED,
                 "progress");
  assert_null(logits.data);
  texts[45] = pipit_text_of("a\xff");
  assert_refused(pipit_classifier_run(classifier, texts, NULL, 46, &logits), PIPIT_INVALID,
                 "text 45: invalid UTF-8 at byte 1");
  assert_ok(pipit_classifier_run(classifier, texts, NULL, 23, &logits));
  assert_int_equal(logits.shape[1], 3);
  assert_int_equal(pipit_classifier_info(classifier)->truncated, 4);
  assert_int_equal(pipit_classifier_info(classifier)->max_length, MAX_LENGTH);
  pipit_tensor_destroy(&logits);
  pipit_classifier_destroy(classifier);
  free(texts);
}

static void wrong_use_is_refused(void **state) {
  pipit_embedder *embedder;
  pipit_classifier *classifier;
  pipit_tensor rows;
  setenv("HF_HUB_CACHE", "tests/text/no_cache", 1);
  assert_refused(pipit_embedder_create("owner/absent", NULL, &embedder), PIPIT_IO_ERROR,
                 "owner/absent");
  assert_refused(pipit_embedder_create(NULL, NULL, &embedder), PIPIT_INVALID, "NULL");
  assert_refused(pipit_embedder_create(CLASSIFIER, NULL, &embedder), PIPIT_UNSUPPORTED,
                 "no embeddings");
  assert_refused(pipit_classifier_create(EMBEDDER, NULL, &classifier), PIPIT_UNSUPPORTED, "logits");
  assert_refused(pipit_embedder_create(EMBEDDER, &(pipit_task_options){0}, &embedder),
                 PIPIT_INVALID, "size");
  assert_null(embedder);
  assert_refused(pipit_embedder_run(NULL, NULL, 0, NULL, &rows), PIPIT_INVALID, "an embedder");
  assert_null(pipit_embedder_info(NULL));

  assert_ok(pipit_embedder_create(EMBEDDER, NULL, &embedder));
  assert_refused(pipit_embedder_run(embedder, NULL, 1, NULL, &rows), PIPIT_INVALID, "NULL");
  assert_refused(pipit_embedder_run(embedder, &(pipit_text){NULL, 1}, 1, NULL, &rows),
                 PIPIT_INVALID, "NULL");
  pipit_embed_options options = {sizeof options, .role = 3};
  assert_refused(pipit_embedder_run(embedder, NULL, 0, &options, &rows), PIPIT_INVALID, "role");
  assert_ok(pipit_embedder_run(embedder, NULL, 0, NULL, &rows));
  assert_true(rows.shape[0] == 0 && rows.shape[1] == 32);
  pipit_tensor_destroy(&rows);
  pipit_embedder_destroy(embedder);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(batches_equal_texts_alone),     cmocka_unit_test(a_gpu_equals_the_cpu),
      cmocka_unit_test(shapes_are_few_and_pad_little), cmocka_unit_test(tokens_and_back),
      cmocka_unit_test(a_task_works_after_a_failure),  cmocka_unit_test(wrong_use_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
