// An input is several parts with a NUL after each: a text to encode, and then either a
// tokenizer.json or the contents of a folder's older files.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

#include "tools/text/tokenizer/tokenizer.h"

static const char *const older_files[] = {"tokenizer_config.json", "added_tokens.json", "vocab.txt",
                                          "vocab.json", "merges.txt"};
enum { FILE_COUNT = sizeof older_files / sizeof *older_files };

static char folder[] = "/tmp/pipit_fuzz_XXXXXX";

static tokenizer_text next_part(tokenizer_text *rest) {
  tokenizer_text part = {rest->data, strnlen(rest->data, rest->size)};
  size_t taken = part.size + (part.size < rest->size);
  *rest = (tokenizer_text){rest->data + taken, rest->size - taken};
  return part;
}

// An empty part leaves its file out.
static void write_files(tokenizer_text parts) {
  for (int i = 0; i < FILE_COUNT; i++) {
    tokenizer_text part = next_part(&parts);
    char path[100];
    snprintf(path, sizeof path, "%s/%s", folder, older_files[i]);
    unlink(path);
    if (!part.size) continue;
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(part.data, 1, part.size, file) != part.size || fclose(file)) abort();
  }
}

static void remove_folder(void) {
  write_files((tokenizer_text){"", 0});
  rmdir(folder);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  if (!mkdtemp(folder) || atexit(remove_folder)) abort();
  return 0;
}

static void require_utf8(tokenizer_text text) {
  if (utf8proc_decompose((const uint8_t *)text.data, (ptrdiff_t)text.size, NULL, 0, 0) < 0) abort();
}

static void exercise(const tokenizer *t, tokenizer_text text) {
  static tokenizer_output output;
  tokenizer_options cut = {text.size % 2, text.size % 3, 8};
  if (tokenizer_encode(t, text, &text, &cut, &output) == PIPIT_OK && output.count > 8) abort();
  if (tokenizer_encode(t, text, NULL, NULL, &output) != PIPIT_OK) return;
  if (tokenizer_decode(t, output.ids, output.count, text.size % 2, &output) != PIPIT_OK) return;
  require_utf8(output.text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  tokenizer_text rest = {(const char *)data, size}, text = next_part(&rest);
  bool is_folder = strnlen(rest.data, rest.size) < rest.size;
  if (is_folder) write_files(rest);
  tokenizer *t = NULL;
  if ((is_folder ? tokenizer_load(folder, &t) : tokenizer_load_memory(rest, &t)) == PIPIT_OK) {
    exercise(t, text);
  }
  tokenizer_destroy(t);
  return 0;
}
