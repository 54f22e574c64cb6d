// The first byte chooses a file, and the rest replace it: the lines of --lines, or one of the files
// of sentence-transformers in the folder $FUZZ_EMBEDDER.
#include <stdlib.h>
#include <unistd.h>

#include "tools/cli/texts.h"
#include "tools/text/sentence_files.h"

static const char *const names[] = {"lines.txt",
                                    "modules.json",
                                    "1_Pooling/config.json",
                                    "2_Dense/config.json",
                                    "sentence_bert_config.json",
                                    "config_sentence_transformers.json"};
static encoder opened;

int LLVMFuzzerInitialize(int *count, char ***arguments) {
  if (encoder_open(&opened, getenv("FUZZ_EMBEDDER"), NULL) != PIPIT_OK) abort();
  return 0;
}

static pipit_status check_lines(const text_reader *chunk, void *context) {
  for (const pipit_text *line = chunk->texts; line < chunk->texts + chunk->count; line++) {
    if (memchr(line->data, '\n', line->length) || line->data[line->length]) abort();
  }
  return PIPIT_OK;
}

static void read_folder(void) {
  sentence_settings settings = {0};
  pipit_model *model = NULL;
  head h = head_start();
  opened.mode_count = 0;
  if (sentence_files_read(&opened, &h, &settings) != PIPIT_OK) h.status = PIPIT_INVALID;
  if (head_finish(&h, &model) == PIPIT_OK) pipit_model_destroy(model);
  json_decref(settings.config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size == 0) return 0;
  int chosen = *data % OP_COUNT(names);
  models_path path = models_path_join(opened.folder.text, names[chosen]);
  models_path original = models_path_join(opened.folder.text, "original");
  FILE *file = rename(path.text, original.text) == 0 ? fopen(path.text, "we") : NULL;
  if (!file || fwrite(data + 1, 1, size - 1, file) != size - 1 || fclose(file) != 0) abort();
  if (chosen == 0) {
    (void)!texts_read(&(text_reader){0}, &(options){.lines = path.text}, check_lines, NULL);
  } else {
    read_folder();
  }
  if (unlink(path.text) != 0 || rename(original.text, path.text) != 0) abort();
  return 0;
}
