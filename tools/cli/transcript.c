#include "tools/cli/transcript.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "tools/cli/print.h"

#define WORD_JOINER "\u2060"

const char *const transcript_format_names[] = {"text", "srt", "vtt", NULL};
const char *const transcript_extensions[] = {".txt", ".srt", ".vtt"};

pipit_text transcript_trim(pipit_text text) {
  while (text.length && isspace((unsigned char)text.data[text.length - 1])) text.length--;
  while (text.length && isspace((unsigned char)*text.data)) text.data++, text.length--;
  return text;
}

// The caller frees the result.
static char *on_one_line(pipit_text text) {
  char *spaced = must_have(calloc(text.length + 1, 1));
  for (size_t i = 0; i < text.length; i++) {
    spaced[i] = isspace((unsigned char)text.data[i]) ? ' ' : text.data[i];
  }
  char *line = text_for_terminal(spaced, text.length);
  free(spaced);
  return line;
}

static void write_time(FILE *stream, transcript_format format, double seconds) {
  long long ms = llround(seconds * 1000);
  fprintf(stream, "%02lld:%02lld:%02lld%c%03lld", ms / 3600000, ms / 60000 % 60, ms / 1000 % 60,
          format == TRANSCRIPT_SRT ? ',' : '.', ms % 1000);
}

static void write_vtt_text(FILE *stream, const char *line) {
  for (const char *at = line; *at; at++) {
    const char *entity = *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : NULL;
    entity ? fputs(entity, stream) : fputc(*at, stream);
  }
}

// SRT has no escapes. An invisible character breaks up what players would take for a tag, an
// override such as {\an8} or \N, or the arrow between two times.
static void write_srt_text(FILE *stream, const char *line) {
  for (const char *at = line; *at; at++) {
    fputc(*at, stream);
    if (strchr("<{\\", *at) || !strncmp(at, "->", 2)) fputs(WORD_JOINER, stream);
  }
}

void transcript_write_head(FILE *stream, transcript_format format) {
  if (format == TRANSCRIPT_VTT) fputs("WEBVTT\n\n", stream);
}

void transcript_write(FILE *stream, transcript_format format, size_t number,
                      const pipit_segment *segment) {
  char *line = on_one_line(transcript_trim(segment->text));
  if (format == TRANSCRIPT_TEXT) {
    fprintf(stream, "%s\n", line);
  } else {
    if (format == TRANSCRIPT_SRT) fprintf(stream, "%zu\n", number);
    write_time(stream, format, segment->start);
    fputs(" --> ", stream);
    write_time(stream, format, segment->end);
    fputc('\n', stream);
    (format == TRANSCRIPT_SRT ? write_srt_text : write_vtt_text)(stream, line);
    fputs("\n\n", stream);
  }
  free(line);
}
