#include "tools/cli/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/print.h"

#define FAIL_WITH_ERRNO(verb, path) OP_FAIL(PIPIT_IO_ERROR, "cannot " verb " %s: %m", path)

void text_list_take(text_list *list, char *text) {
  if (list->count == list->room) {
    list->room = 2 * list->room + 8;
    list->items = must_have(reallocarray(list->items, list->room, sizeof *list->items));
  }
  list->items[list->count++] = text;
}

void text_list_free(text_list *list) {
  for (size_t i = 0; i < list->count; i++) free(list->items[i]);
  free(list->items);
  *list = (text_list){0};
}

bool is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_file_in(const char *folder, const char *name) {
  char *path = path_join(folder, name);
  bool found = access(path, F_OK) == 0;
  free(path);
  return found;
}

char *path_join(const char *folder, const char *name) {
  bool slash = *folder && folder[strlen(folder) - 1] != '/';
  return format_text("%s%s%s", folder, slash ? "/" : "", name);
}

const char *path_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

char *path_once_made(const char *path) {
  char *parts = format_text("%s", path), *rest = parts;
  char *resolved = format_text("%s", *path == '/' ? "/" : ".");
  for (int missing = 0; rest;) {
    const char *part = strsep(&rest, "/");
    if (!*part || !strcmp(part, ".")) continue;
    if (missing && !strcmp(part, "..")) {
      char *slash = strrchr(resolved, '/');
      slash[slash == resolved] = '\0';
      missing--;
      continue;
    }
    char *longer = path_join(resolved, part);
    free(resolved);
    resolved = longer;
    if (missing || access(resolved, F_OK) != 0) missing++;
  }
  free(parts);
  return resolved;
}

static pipit_status read_all(int file, const char *path, bytes *content) {
  struct stat status;
  if (fstat(file, &status) != 0) return FAIL_WITH_ERRNO("read", path);
  OP_REQUIRE(!S_ISCHR(status.st_mode) && !S_ISBLK(status.st_mode), "%s is a device, not a file",
             path);
  for (size_t room = 0;;) {
    if (content->size == room) {
      room = OP_MAX(2 * room, (size_t)status.st_size + 4096);
      uint8_t *grown = realloc(content->data, room);
      if (!grown) return OP_FAIL(PIPIT_OUT_OF_MEMORY, "out of host memory for %s", path);
      content->data = grown;
    }
    ssize_t count = read(file, content->data + content->size, room - content->size);
    if (count <= 0) return count ? FAIL_WITH_ERRNO("read", path) : PIPIT_OK;
    content->size += count;
  }
}

pipit_status file_read(const char *path, bytes *content) {
  *content = (bytes){0};
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return FAIL_WITH_ERRNO("open", path);
  pipit_status status = read_all(file, path, content);
  close(file);
  return status;
}

pipit_status file_text(bytes content, bytes *text) {
  OP_REQUIRE(!memchr(content.data, 0, content.size),
             "the file is UTF-16 or not text at all; save it as UTF-8");
  size_t mark = content.size >= 3 && !memcmp(content.data, "\xef\xbb\xbf", 3) ? 3 : 0;
  *text = (bytes){content.data + mark, content.size - mark};
  return PIPIT_OK;
}

// The file being written, under the name that it has until it is whole.
static char unfinished[PATH_MAX];

static void remove_unfinished(int signal_number) {
  unlink(unfinished);
  raise(signal_number);
}

static void clean_up_on_signals(void) {
  static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
  for (int i = 0; i < OP_COUNT(signals); i++) {
    struct sigaction action;
    if (sigaction(signals[i], NULL, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action = (struct sigaction){.sa_handler = remove_unfinished, .sa_flags = SA_RESETHAND};
    sigaction(signals[i], &action, NULL);
  }
  signal(SIGXFSZ, SIG_IGN);  // so that a limit on file sizes is an error like a full disk
}

pipit_status new_file_start(const char *path, new_file *file) {
  *file = (new_file){.path = path};
  // Renaming must replace what a link points to, and never a device.
  struct stat status;
  OP_REQUIRE(stat(path, &status) != 0 || S_ISREG(status.st_mode),
             "cannot write %s: it is not an ordinary file", path);
  char *target = file->target;
  bool fits = realpath(path, target) || snprintf(target, PATH_MAX, "%s", path) < PATH_MAX;
  int length = snprintf(unfinished, sizeof unfinished, "%.*s.pipit-%d.part",
                        (int)(path_name(target) - target), target, (int)getpid());
  if (!fits || length >= PATH_MAX) *unfinished = '\0';
  OP_REQUIRE(*unfinished, "cannot write %s: the path is too long", path);
  clean_up_on_signals();
  unlink(unfinished);  // a killed process with this id may have left it
  file->stream = fopen(unfinished, "wxe");
  return file->stream ? PIPIT_OK : FAIL_WITH_ERRNO("write", path);
}

pipit_status new_file_append(new_file *file, bytes part) {
  bool written = !part.size || fwrite(part.data, part.size, 1, file->stream) == 1;
  return written ? PIPIT_OK : FAIL_WITH_ERRNO("write", file->path);
}

pipit_status new_file_finish(new_file *file, pipit_status status) {
  if (!file->stream) return status;
  bool closed = fclose(file->stream) == 0;
  file->stream = NULL;
  if (status == PIPIT_OK && closed && rename(unfinished, file->target) == 0) return PIPIT_OK;
  if (status == PIPIT_OK) status = FAIL_WITH_ERRNO("write", file->path);
  unlink(unfinished);
  return status;
}

pipit_status file_write(const char *path, const bytes *parts, int part_count) {
  new_file file;
  pipit_status status = new_file_start(path, &file);
  for (int i = 0; i < part_count && status == PIPIT_OK; i++) {
    status = new_file_append(&file, parts[i]);
  }
  return new_file_finish(&file, status);
}

pipit_status folder_create(const char *path) {
  char *partial = path_join(path, "");
  pipit_status status = PIPIT_OK;
  for (char *slash = partial; status == PIPIT_OK && *slash && (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    if (mkdir(partial, 0777) != 0 && !is_folder(partial)) {
      status = FAIL_WITH_ERRNO("make the folder", partial);
    }
    *slash = '/';
  }
  free(partial);
  return status;
}

static int in_natural_order(const void *a, const void *b) {
  return strverscmp(*(char *const *)a, *(char *const *)b);
}

pipit_status folder_list(const char *path, bool subfolders, text_list *paths) {
  DIR *folder = opendir(path);
  if (!folder) return FAIL_WITH_ERRNO("open the folder", path);
  size_t first = paths->count;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    char *inner = path_join(path, entry->d_name);
    // A broken link counts as a file, so that it is reported. A pipe would block.
    struct stat status;
    mode_t kind = stat(inner, &status) == 0 ? status.st_mode & S_IFMT : S_IFREG;
    if (entry->d_name[0] != '.' && kind == (subfolders ? S_IFDIR : S_IFREG)) {
      text_list_take(paths, inner);
    } else {
      free(inner);
    }
  }
  closedir(folder);
  if (paths->count > first) {
    qsort(paths->items + first, paths->count - first, sizeof *paths->items, in_natural_order);
  }
  return PIPIT_OK;
}
