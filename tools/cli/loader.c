#include "tools/cli/loader.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/inputs.h"
#include "tools/cli/tensors.h"

#define MOST_THREADS 32
#define MOST_WAITING_BYTES ((size_t)256 << 20)

typedef struct slot {
  bool ready;
  pipit_status status;
  char *error;
  pipit_tensor tensor;
  image picture;
} slot;

struct loader {
  job *task;
  const pipit_port *port;
  bool keeps_pictures;
  pthread_t threads[MOST_THREADS];
  int thread_count;
  pthread_mutex_t lock;  // for all that follows
  pthread_cond_t has_room, has_file;
  size_t claimed, taken, waiting_bytes;
  bool stopping;
  size_t slot_count;
  slot slots[];  // a ring
};

static size_t bytes_of(const slot *read) {
  const image *picture = &read->picture;
  return picture->pixels ? (size_t)picture->width * picture->height * picture->channels
                         : op_tensor_bytes(&read->tensor);
}

static void *read_files(void *context) {
  loader *files = context;
  const text_list *paths = &files->task->files;
  pthread_mutex_lock(&files->lock);
  while (!files->stopping && files->claimed < paths->count) {
    if (files->claimed - files->taken == files->slot_count ||
        files->waiting_bytes > MOST_WAITING_BYTES) {
      pthread_cond_wait(&files->has_room, &files->lock);
      continue;
    }
    size_t index = files->claimed++;
    pthread_mutex_unlock(&files->lock);
    slot read = {.ready = true};
    read.status = input_read(files->task, files->port, paths->items[index], &read.tensor,
                             files->keeps_pictures ? &read.picture : NULL);
    if (read.status != PIPIT_OK) {
      read.error = format_text("%s", pipit_last_error());
      tensor_free(&read.tensor);
    }
    pthread_mutex_lock(&files->lock);
    files->slots[index % files->slot_count] = read;
    files->waiting_bytes += bytes_of(&read);
    pthread_cond_signal(&files->has_file);
  }
  pthread_mutex_unlock(&files->lock);
  return NULL;
}

static int usable_cpus(void) {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

pipit_status loader_start(job *task, const pipit_port *port, size_t ahead, bool keeps_pictures,
                          loader **started) {
  size_t threads = task->given->runner.threads ? task->given->runner.threads : usable_cpus();
  threads = OP_MIN(OP_MIN(threads, MOST_THREADS), task->files.count);
  size_t slot_count = ahead + threads;
  loader *files = must_have(calloc(1, sizeof *files + slot_count * sizeof(slot)));
  *files = (loader){.task = task,
                    .port = port,
                    .keeps_pictures = keeps_pictures,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .has_room = PTHREAD_COND_INITIALIZER,
                    .has_file = PTHREAD_COND_INITIALIZER,
                    .slot_count = slot_count};
  int error = 0;
  while (!error && (size_t)files->thread_count < threads) {
    error = pthread_create(&files->threads[files->thread_count], NULL, read_files, files);
    files->thread_count += !error;
  }
  if (!files->thread_count) {
    free(files);
    return OP_FAIL(PIPIT_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error));
  }
  *started = files;
  return PIPIT_OK;
}

pipit_status loader_next(loader *files, pipit_tensor *tensor, image *picture) {
  pthread_mutex_lock(&files->lock);
  slot *next = &files->slots[files->taken % files->slot_count];
  while (!next->ready) pthread_cond_wait(&files->has_file, &files->lock);
  slot read = *next;
  *next = (slot){0};
  files->taken++;
  files->waiting_bytes -= bytes_of(&read);
  pthread_cond_broadcast(&files->has_room);
  pthread_mutex_unlock(&files->lock);
  *tensor = read.tensor;
  *picture = read.picture;
  if (read.error) op_message_set("%s", read.error);
  free(read.error);
  return read.status;
}

void loader_stop(loader *files) {
  pthread_mutex_lock(&files->lock);
  files->stopping = true;
  pthread_cond_broadcast(&files->has_room);
  pthread_mutex_unlock(&files->lock);
  for (int i = 0; i < files->thread_count; i++) pthread_join(files->threads[i], NULL);
  for (size_t i = 0; i < files->slot_count; i++) {
    free(files->slots[i].error);
    free(files->slots[i].tensor.data);
    free(files->slots[i].picture.pixels);
  }
  free(files);
}
