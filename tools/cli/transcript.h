// A recording's segments as plain lines or as subtitles.
#ifndef TOOLS_CLI_TRANSCRIPT_H
#define TOOLS_CLI_TRANSCRIPT_H

#include <pipit_tasks.h>
#include <stdio.h>

typedef enum transcript_format {
  TRANSCRIPT_TEXT,
  TRANSCRIPT_SRT,
  TRANSCRIPT_VTT
} transcript_format;

// In that order. NULL ends the names.
extern const char *const transcript_format_names[];
extern const char *const transcript_extensions[];

// Without the spaces at its ends.
pipit_text transcript_trim(pipit_text text);

void transcript_write_head(FILE *stream, transcript_format format);
// `number` counts from 1. Whatever the text holds, it stays one line of text.
void transcript_write(FILE *stream, transcript_format format, size_t number,
                      const pipit_segment *segment);

#endif  // TOOLS_CLI_TRANSCRIPT_H
