// What JSON cannot carry to the driver: broken UTF-8, threads, huge texts and NULL.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/support.h"
#include "tools/text/tokenizer/tokenizer.h"

#define JSON(...) #__VA_ARGS__

// clang-format off
static const char *const files[] = {
    JSON({"normalizer": {"type": "BertNormalizer"}, "pre_tokenizer": {"type": "BertPreTokenizer"},
          "model": {"vocab": {"?": 0, "a": 1, "aa": 2, "+a": 3, "+aa": 2}, "unk_token": "?",
                    "continuing_subword_prefix": "+", "max_input_chars_per_word": 1e9}}),
    JSON({"normalizer": {"type": "NFC"},
          "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
          "model": {"vocab": {"?": 0, "a": 1, "aa": 2}, "merges": ["a a"]}}),
    JSON({"added_tokens": [{"content": "\t", "rstrip": true, "lstrip": true}],
          "model": {"vocab": [["?", 0], ["a", -1], ["aa", -1]], "unk_id": 0}}),
};
// clang-format on

enum { WORDPIECE, BPE, UNIGRAM, MODELS };

static tokenizer_text text_of(const char *string) {
  return (tokenizer_text){string, strlen(string)};
}

static tokenizer *load(int model) {
  tokenizer *t = NULL;
  assert_ok(tokenizer_load_memory(text_of(files[model]), &t));
  return t;
}

static void invalid_utf8_gives_its_offset(void **state) {
  // A stray byte, an overlong form, a surrogate, past U+10FFFF, and cut off twice.
  static const char *const texts[] = {
      "é\x80", "é\xC0\x80", "é\xED\xA0\x80", "é\xF4\x90\x80\x80", "é\xE2\x82 ", "é\xE2\x82"};
  tokenizer *t = load(BPE);
  tokenizer_output output = {0};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
    tokenizer_text bad = text_of(texts[i]);
    assert_int_equal(tokenizer_encode(t, bad, NULL, NULL, &output), PIPIT_INVALID);
    assert_string_equal(pipit_last_error(), "invalid UTF-8 at byte 2");
    assert_int_equal(tokenizer_encode(t, text_of("a"), &bad, NULL, &output), PIPIT_INVALID);
    assert_string_equal(pipit_last_error(), "the second text: invalid UTF-8 at byte 2");
    assert_int_equal(output.count, 0);
  }
  tokenizer_output_free(&output);
  tokenizer_destroy(t);
}

static size_t count_ids(int model, const char *repeated, size_t times) {
  size_t width = strlen(repeated);
  char *text = malloc(width * times);
  for (size_t i = 0; i < width * times; i++) text[i] = repeated[i % width];
  tokenizer *t = load(model);
  tokenizer_output output = {0};
  assert_int_equal(tokenizer_encode(t, (tokenizer_text){text, width * times}, NULL, NULL, &output),
                   PIPIT_OK);
  size_t count = output.count;
  tokenizer_output_free(&output);
  tokenizer_destroy(t);
  free(text);
  return count;
}

// In quadratic time, each of these would outlast the test's time limit.
static void huge_words_finish(void **state) {
  enum { TIMES = 500000 };
  for (int model = 0; model < MODELS; model++)
    assert_int_equal(count_ids(model, "aa", TIMES), TIMES);
  assert_int_equal(count_ids(WORDPIECE, "\u0301\u0323", TIMES), 0);
  assert_int_equal(count_ids(BPE, "  ", TIMES), 0);
  assert_int_equal(count_ids(UNIGRAM, "\t\t", TIMES), 1);
}

// Returns NULL if all went right.
static void *encode_and_decode(void *t) {
  tokenizer_output output = {0};
  bool right = true;
  for (size_t i = 0; i < 2000 && right; i++) {
    tokenizer_text text = {"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", 2 * (1 + i % 20)};
    right = tokenizer_encode(t, text, NULL, NULL, &output) == PIPIT_OK &&
            output.count == text.size / 2 && output.ids[0] == 2 &&
            tokenizer_decode(t, output.ids, 1, false, &output) == PIPIT_OK &&
            strcmp(output.text.data, "aa") == 0;
  }
  tokenizer_output_free(&output);
  return right ? NULL : t;
}

static void threads_share_a_tokenizer(void **state) {
  for (int model = BPE; model < MODELS; model++) {
    tokenizer *t = load(model);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
      assert_int_equal(pthread_create(&threads[i], NULL, encode_and_decode, t), 0);
    }
    for (int i = 0; i < 4; i++) {
      void *wrong;
      pthread_join(threads[i], &wrong);
      assert_null(wrong);
    }
    tokenizer_destroy(t);
  }
}

static void null_is_an_error_or_nothing(void **state) {
  tokenizer *t = load(WORDPIECE), *other = t;
  tokenizer_output output = {0};
  assert_int_equal(tokenizer_load(NULL, &other), PIPIT_INVALID);
  assert_null(other);
  assert_int_equal(tokenizer_load(".", NULL), PIPIT_INVALID);
  assert_int_equal(tokenizer_encode(NULL, text_of("a"), NULL, NULL, &output), PIPIT_INVALID);
  assert_int_equal(tokenizer_encode(t, text_of("a"), NULL, NULL, NULL), PIPIT_INVALID);
  assert_int_equal(tokenizer_encode(t, (tokenizer_text){NULL, 1}, NULL, NULL, &output),
                   PIPIT_INVALID);
  assert_int_equal(tokenizer_encode(t, (tokenizer_text){0}, NULL, NULL, &output), PIPIT_OK);
  assert_int_equal(output.count, 0);
  assert_int_equal(tokenizer_decode(t, NULL, 0, false, &output), PIPIT_OK);
  assert_string_equal(output.text.data, "");
  tokenizer_output_free(&output);
  tokenizer_output_free(&output);
  tokenizer_destroy(t);
  tokenizer_destroy(NULL);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(invalid_utf8_gives_its_offset),
      cmocka_unit_test(huge_words_finish),
      cmocka_unit_test(threads_share_a_tokenizer),
      cmocka_unit_test(null_is_an_error_or_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
