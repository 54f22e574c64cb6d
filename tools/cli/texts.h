// A command's texts, from its arguments or from --lines, a bounded chunk at a time.
#ifndef TOOLS_CLI_TEXTS_H
#define TOOLS_CLI_TEXTS_H

#include <pipit_tasks.h>
#include <stdio.h>

#include "tools/cli/hub_name.h"
#include "tools/cli/job.h"

typedef struct text_reader {
  // The current chunk. A NUL follows each text, and all are valid UTF-8.
  pipit_text *texts;
  size_t first, count;  // `first` counts the texts before it

  const options *given;
  FILE *file;  // NULL without --lines
  const char *name;
  size_t total;  // 0 if it is not known
  size_t lines_read;
  char *line, *block;
  size_t line_room, block_room;
  bool told_of_nul, told_of_return;
  double next_progress_ms;
} text_reader;

// Fails for a command line that gives no texts, or gives them in ways that contradict each other.
PIPIT_MUST_USE pipit_status texts_check_usage(const char *command, const options *given);

// Calls `take` for each chunk. A file is checked to its end first, so that a bad line costs no
// work. Afterwards, `reader->first` is the number of texts.
typedef pipit_status text_taker(const text_reader *chunk, void *context);
PIPIT_MUST_USE pipit_status texts_read(text_reader *reader, const options *given, text_taker *take,
                                       void *context);
// Fails, naming `what`, unless an argument is UTF-8.
PIPIT_MUST_USE pipit_status text_check(pipit_text text, const char *what);

// As job_do(), after downloading the files of `need` where MODEL is a hub name.
PIPIT_MUST_USE pipit_status texts_job_do(const options *given, hub_need need, json_t *report,
                                         pipit_status (*work)(job *, json_t *report));
// Gives MODEL's local path, which the caller frees.
PIPIT_MUST_USE pipit_status texts_find_model(const options *given, hub_need need, char **path);

// Takes a text_reader, and never fails.
pipit_status texts_show_progress(void *reader, size_t done_in_chunk);
// Options for a task that runs the job's model on its runner's device, and shows the reader's
// progress. They point into `runner`.
pipit_task_options texts_task_options(const job *task, text_reader *reader,
                                      pipit_runner_options *runner);
// Says how many texts were cut, if any were, and reports it.
void texts_report_cuts(size_t cut, size_t count, size_t max_length, json_t *report);

#endif  // TOOLS_CLI_TEXTS_H
