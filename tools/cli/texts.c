#include "tools/cli/texts.h"
#include "engine/timing.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK_TEXTS 16384
#define CHUNK_BYTES ((size_t)16 << 20)  // and the line that crosses this limit
#define BAR_INTERVAL_MS 200
#define NOTICE_INTERVAL_MS 5000

pipit_status texts_check_usage(const char *command, const options *given) {
  size_t texts = given->texts.count, pairs = given->pairs.count;
  if (strcmp(command, "run") != 0) {
    OP_REQUIRE(texts || given->lines, "%s takes a TEXT, or --lines FILE", command);
    OP_REQUIRE(!texts || !given->lines, "%s takes TEXT or --lines, but not both", command);
    return PIPIT_OK;
  }
  OP_REQUIRE(texts || given->lines || !pairs, "--text-pair needs --text or --lines");
  OP_REQUIRE(!given->lines || texts + pairs <= 1,
             "--lines goes with one --text, which comes before each line, or with one --text-pair");
  OP_REQUIRE(given->lines || pairs <= 1 || pairs == texts,
             "give one --text-pair, or one for each --text");
  OP_REQUIRE(!(texts || given->lines) || given->operands.count == 1,
             "unexpected argument '%s'; put a text in quotes, and give a file as --input NAME=FILE",
             given->operands.items[1]);
  return PIPIT_OK;
}

static bool is_utf8(pipit_text text) {
  json_t *valid = json_stringn(text.data, text.length);
  json_decref(valid);
  return valid;
}

pipit_status text_check(pipit_text text, const char *what) {
  OP_REQUIRE(is_utf8(text), "%s is not UTF-8", what);
  return PIPIT_OK;
}

// Both are part of the text, but more often a sign that the file was saved in an odd way.
static void tell_of_odd_bytes(text_reader *r, pipit_text line) {
  if (!r->told_of_nul && memchr(line.data, '\0', line.length)) {
    notice("warning: line %zu of %s holds a NUL; if the file is UTF-16, save it as UTF-8",
           r->lines_read, r->name);
    r->told_of_nul = true;
  }
  if (!r->told_of_return && memchr(line.data, '\r', line.length)) {
    notice("warning: line %zu of %s holds a carriage return; only LF and CRLF end a line",
           r->lines_read, r->name);
    r->told_of_return = true;
  }
}

// After the last line, `line->data` is NULL.
static pipit_status read_line(text_reader *r, pipit_text *line) {
  *line = (pipit_text){0};
  ssize_t size = getline(&r->line, &r->line_room, r->file);
  if (size < 0) {
    return feof(r->file) ? PIPIT_OK : OP_FAIL(PIPIT_IO_ERROR, "cannot read %s: %m", r->name);
  }
  const char *start = r->line, *end = start + size;
  if (r->lines_read == 0 && !strncmp(start, "\xef\xbb\xbf", 3)) start += 3;
  if (start == end) return PIPIT_OK;  // an empty file, saved with a byte order mark
  if (end[-1] == '\n') end--;
  if (end > start && end[-1] == '\r') end--;
  *line = (pipit_text){start, (size_t)(end - start)};
  r->lines_read++;
  OP_REQUIRE(is_utf8(*line), "%s: line %zu is not UTF-8; save the file as UTF-8", r->name,
             r->lines_read);
  tell_of_odd_bytes(r, *line);
  return PIPIT_OK;
}

static pipit_status count_lines(text_reader *r) {
  off_t start = ftello(r->file);
  for (pipit_text line = {""}; line.data;) OP_TRY(read_line(r, &line));
  r->total = r->lines_read;
  r->lines_read = 0;
  if (fseeko(r->file, start, SEEK_SET) == 0) return PIPIT_OK;
  return OP_FAIL(PIPIT_IO_ERROR, "cannot read %s: %m", r->name);
}

static pipit_status open_lines(text_reader *r, const char *path) {
  bool standard = !strcmp(path, "-");
  r->name = standard ? "standard input" : path;
  r->file = standard ? stdin : fopen(path, "re");
  struct stat about;
  if (!r->file || fstat(fileno(r->file), &about) != 0) {
    return OP_FAIL(PIPIT_IO_ERROR, "cannot open %s: %m", r->name);
  }
  if (isatty(fileno(r->file))) notice("type one text on each line, and end with Ctrl-D");
  return S_ISREG(about.st_mode) ? count_lines(r) : PIPIT_OK;
}

static pipit_status next_lines(text_reader *r) {
  size_t most = isatty(fileno(r->file)) ? 1 : CHUNK_TEXTS;
  for (size_t used = 0; r->count < most && used < CHUNK_BYTES;) {
    pipit_text line;
    OP_TRY(read_line(r, &line));
    if (!line.data) break;
    if (used + line.length >= r->block_room) {
      r->block_room = 2 * used + line.length + 1;
      r->block = must_have(realloc(r->block, r->block_room));
    }
    *(char *)mempcpy(r->block + used, line.data, line.length) = '\0';
    used += line.length + 1;
    r->texts[r->count++].length = line.length;
  }
  const char *at = r->block;
  for (size_t i = 0; i < r->count; at += r->texts[i++].length + 1) r->texts[i].data = at;
  return PIPIT_OK;
}

static pipit_status next_arguments(text_reader *r) {
  for (; r->count < CHUNK_TEXTS && r->first + r->count < r->total; r->count++) {
    r->texts[r->count] = pipit_text_of(r->given->texts.items[r->first + r->count]);
    OP_REQUIRE(is_utf8(r->texts[r->count]), "text %zu is not UTF-8", r->first + r->count + 1);
  }
  return PIPIT_OK;
}

// A bar needs a terminal and a total. Without them, a notice now and then does its job.
pipit_status texts_show_progress(void *reader, size_t done_in_chunk) {
  text_reader *r = reader;
  size_t done = r->first + done_in_chunk;
  bool bar = r->total && isatty(STDERR_FILENO), due = r->next_progress_ms != 0;
  if (clock_ms() < r->next_progress_ms) return PIPIT_OK;
  r->next_progress_ms = clock_ms() + (bar ? BAR_INTERVAL_MS : NOTICE_INTERVAL_MS);
  if (!due || (r->file && isatty(fileno(r->file)))) return PIPIT_OK;
  if (bar) {
    print_progress(done, r->total);
  } else if (r->total) {
    notice("%zu of %zu texts are done", done, r->total);
  } else {
    notice("%zu texts are done", done);
  }
  return PIPIT_OK;
}

static pipit_status read_chunks(text_reader *r, text_taker *take, void *context) {
  if (r->given->lines) OP_TRY(open_lines(r, r->given->lines));
  for (;; r->first += r->count) {
    r->count = 0;
    OP_TRY(texts_show_progress(r, 0));
    OP_TRY(r->file ? next_lines(r) : next_arguments(r));
    if (!r->count) return PIPIT_OK;
    OP_TRY(take(r, context));
    OP_TRY(print_flush());
  }
}

pipit_status texts_read(text_reader *reader, const options *given, text_taker *take,
                        void *context) {
  *reader = (text_reader){.given = given, .total = given->lines ? 0 : given->texts.count};
  reader->texts = must_have(calloc(CHUNK_TEXTS, sizeof *reader->texts));
  pipit_status status = read_chunks(reader, take, context);
  print_progress(0, 0);
  if (status == PIPIT_OK && reader->first == 0) notice("warning: %s has no lines", reader->name);
  if (reader->file && reader->file != stdin) fclose(reader->file);
  free(reader->texts);
  free(reader->line);
  free(reader->block);
  *reader = (text_reader){.first = reader->first};
  return status;
}

pipit_status texts_find_model(const options *given, hub_need need, char **path) {
  *path = NULL;
  OP_REQUIRE(strcmp(given->operands.items[0], "builtin"),
             "the builtin model takes pictures; name a text model, such as "
             "sentence-transformers/all-MiniLM-L6-v2");
  // A mistyped file should not cost a download.
  if (given->lines && strcmp(given->lines, "-") && access(given->lines, R_OK) != 0) {
    return OP_FAIL(PIPIT_IO_ERROR, "cannot open %s: %m", given->lines);
  }
  return hub_resolve(given->operands.items[0], need, path);
}

pipit_status texts_job_do(const options *given, hub_need need, json_t *report,
                          pipit_status (*work)(job *, json_t *report)) {
  options local = *given;
  char *path;
  OP_TRY(texts_find_model(given, need, &path));
  local.operands = (text_list){&path, 1};
  pipit_status status = job_do(&local, report, work);
  free(path);
  return status;
}

static void print_notice(void *context, const char *message) { notice("%s", message); }

pipit_task_options texts_task_options(const job *task, text_reader *reader,
                                      pipit_runner_options *runner) {
  *runner = task->given->runner;
  runner->log = print_notice;
  size_t batch = (size_t)task->given->batch;
  return (pipit_task_options){sizeof(pipit_task_options), runner, task->model, batch,
                              texts_show_progress,        reader};
}

void texts_report_cuts(size_t cut, size_t count, size_t max_length, json_t *report) {
  json_object_set_new(report, "truncated", json_integer((json_int_t)cut));
  if (!cut) return;
  notice("%zu of %zu text%s %s cut to the model's %zu tokens", cut, count, plural(count),
         cut == 1 ? "was" : "were", max_length);
}
