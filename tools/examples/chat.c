// A chat: each line of standard input is a turn, and the reply is printed as it comes.
#include <pipit_tasks.h>

#include "check.h"

enum { MOST_MESSAGES = 200 };

static pipit_status print_piece(void *context, pipit_text piece) {
  (void)context;
  fwrite(piece.data, 1, piece.length, stdout);
  return fflush(stdout) == 0 ? PIPIT_OK : PIPIT_IO_ERROR;
}

static pipit_message copy_message(const char *role, const char *data, size_t length) {
  char *copy = (char *)malloc(length + 1);
  require(copy != NULL, "out of memory");
  memcpy(copy, data, length);
  pipit_message message = {role, {copy, length}};
  return message;
}

int main(int argc, char **argv) {
  require(argc == 2, "usage: chat MODEL");
  pipit_generator *generator;
  check(pipit_generator_create(argv[1], NULL, &generator));

  // Each request has the whole chat. The generator computes only what is new in it.
  pipit_message messages[MOST_MESSAGES];
  pipit_request request;
  memset(&request, 0, sizeof request);
  request.size = sizeof request;
  request.messages = messages;
  request.on_text = print_piece;
  size_t count = 0;
  char line[4096];
  while (count < MOST_MESSAGES && fgets(line, sizeof line, stdin)) {
    messages[count++] = copy_message("user", line, strcspn(line, "\r\n"));
    request.message_count = count;
    const pipit_reply *reply;
    check(pipit_generator_run(generator, &request, &reply));
    putchar('\n');
    messages[count++] = copy_message("assistant", reply->text.data, reply->text.length);
  }

  for (size_t i = 0; i < count; i++) free((void *)messages[i].content.data);
  pipit_generator_destroy(generator);
  return 0;
}
