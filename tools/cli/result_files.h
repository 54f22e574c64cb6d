// The files that `pipit run` writes for --output-dir, --output-image and --output-audio.
#ifndef TOOLS_CLI_RESULT_FILES_H
#define TOOLS_CLI_RESULT_FILES_H

#include "tools/cli/results.h"

// Names the runs, and refuses before any work where a file would be lost or could not be written.
PIPIT_MUST_USE pipit_status result_files_plan(results *record, int output_count);
// Writes a run's files, and reports their paths in `report`.
PIPIT_MUST_USE pipit_status result_files_write(const results *record, const finished_run *run,
                                               json_t *report);
// Writes this picture as that of a run.
PIPIT_MUST_USE pipit_status result_files_write_picture(const results *record, size_t file,
                                                       const image *picture, json_t *report);
// For a file that failed: removes the arrays that an earlier run left in its subfolder.
PIPIT_MUST_USE pipit_status result_files_withdraw(const results *record, size_t file);

#endif  // TOOLS_CLI_RESULT_FILES_H
