// Reading, writing and listing files. Errors name the path.
#ifndef TOOLS_CLI_FILES_H
#define TOOLS_CLI_FILES_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

#include "ops/core/status.h"

// A growing list of strings that it owns.
typedef struct text_list {
  char **items;
  size_t count, room;
} text_list;

void text_list_take(text_list *list, char *text);
void text_list_free(text_list *list);

typedef struct bytes {
  uint8_t *data;
  size_t size;
} bytes;

bool is_folder(const char *path);
bool is_file_in(const char *folder, const char *name);
// The caller frees the result.
char *path_join(const char *folder, const char *name);
// Points into `path`.
const char *path_name(const char *path);

// What `path` leads to once its missing folders are made, as "new/../a.png" does to "a.png". The
// caller frees the result.
char *path_once_made(const char *path);

// Reads a file or a pipe. The caller frees the data, also after a failure.
PIPIT_MUST_USE pipit_status file_read(const char *path, bytes *content);
// A text file's content without the byte order mark that Windows programs put first.
PIPIT_MUST_USE pipit_status file_text(bytes content, bytes *text);
// Writes the parts as one file, which appears whole or not at all. For the main thread alone.
PIPIT_MUST_USE pipit_status file_write(const char *path, const bytes *parts, int part_count);
// The same in steps, for one file at a time. Nothing has the file's name until it is finished.
typedef struct new_file {
  FILE *stream;
  const char *path;
  char target[PATH_MAX];
} new_file;
PIPIT_MUST_USE pipit_status new_file_start(const char *path, new_file *file);
PIPIT_MUST_USE pipit_status new_file_append(new_file *file, bytes part);
// Keeps the file if `status` is PIPIT_OK, and else drops it and returns `status`. A file that is
// zeroed, or that did not start, may be dropped too.
PIPIT_MUST_USE pipit_status new_file_finish(new_file *file, pipit_status status);

// Makes the folder and its parents, where they are missing.
PIPIT_MUST_USE pipit_status folder_create(const char *path);
// Appends the paths of the folder's subfolders, or else of its files, in natural order. Hidden
// ones are left out.
PIPIT_MUST_USE pipit_status folder_list(const char *path, bool subfolders, text_list *paths);

#endif  // TOOLS_CLI_FILES_H
