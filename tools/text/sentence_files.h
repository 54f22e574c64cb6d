// The files in which sentence-transformers says how a model's tokens become one vector.
#ifndef TOOLS_TEXT_SENTENCE_FILES_H
#define TOOLS_TEXT_SENTENCE_FILES_H

#include "tools/text/encoder.h"

typedef enum similarity {
  SIMILARITY_COSINE,
  SIMILARITY_DOT,
  SIMILARITY_EUCLIDEAN,
  SIMILARITY_MANHATTAN,
} similarity;

// Zero is what a folder without the files means.
typedef struct sentence_settings {
  size_t max_length;
  bool lower_case;
  bool excludes_prompt;  // from pooling
  similarity measure;
  const char *prompts[PIPIT_TEXT_DOCUMENT + 1];  // for each role, or NULL
  json_t *config;                                // holds the prompts; the caller releases it
} sentence_settings;

// Chooses the encoder's output and pooling, and adds the folder's modules to the head.
PIPIT_MUST_USE pipit_status sentence_files_read(encoder *e, head *h, sentence_settings *settings);

#endif  // TOOLS_TEXT_SENTENCE_FILES_H
