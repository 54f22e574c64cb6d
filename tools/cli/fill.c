#include "tools/cli/fill.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "ops/core/element.h"
#include "tools/cli/sizes.h"
#include "tools/cli/tensors.h"

// Gives a scalar of the type that holds the number exactly, with its data in `bits`.
static bool parse_number(const char *text, uint64_t *bits, pipit_tensor *number) {
  *number = (pipit_tensor){.data = bits, .type = *text == '-' ? PIPIT_INT64 : PIPIT_UINT64};
  *bits = !strcasecmp(text, "true");
  if (*bits || !strcasecmp(text, "false")) return true;
  if (!*text || isspace((uint8_t)*text)) return false;
  char *end;
  errno = 0;
  *bits = *text == '-' ? (uint64_t)strtoll(text, &end, 10) : strtoull(text, &end, 10);
  if (!*end && !errno) return true;
  double value = strtod(text, &end);
  memcpy(bits, &value, sizeof value);
  number->type = PIPIT_FLOAT64;
  return !*end;
}

static bool is_number(const char *text, size_t length) {
  char *item = must_have(strndup(text, length));
  uint64_t bits;
  pipit_tensor number;
  bool parsed = parse_number(item, &bits, &number);
  free(item);
  return parsed;
}

source_kind source_kind_of(const char *source) {
  if (!source) return SOURCE_NONE;
  size_t first = strcspn(source, ",");
  if (!is_number(source, first)) return SOURCE_FILE;
  return !source[first] ? SOURCE_NUMBER : access(source, F_OK) == 0 ? SOURCE_FILE : SOURCE_LIST;
}

static pipit_tensor declared_form(const pipit_port *port, const json_t *sizes) {
  pipit_tensor form = {.type = port->type ? port->type : PIPIT_FLOAT32};
  for (; form.rank < port->rank; form.rank++) {
    form.shape[form.rank] = size_of_axis(sizes, port, form.rank);
  }
  return form;
}

static pipit_status allocate_input(job_input *input, pipit_tensor form) {
  OP_TRY(tensor_allocate(&form));
  input->tensor = form;
  return PIPIT_OK;
}

// Stores the number in `count` elements from `first` on.
static pipit_status store_number(const char *text, const pipit_tensor *tensor, int64_t first,
                                 int64_t count) {
  uint64_t *bits = must_have(malloc(sizeof *bits));
  pipit_tensor number;
  pipit_status status = parse_number(text, bits, &number)
                            ? tensor_convert(&number, tensor->type)
                            : OP_FAIL(PIPIT_INVALID, "'%s' is not a number", text);
  size_t size = pipit_type_size(tensor->type);
  for (int64_t i = first; status == PIPIT_OK && i < first + count; i++) {
    memcpy((char *)tensor->data + i * size, number.data, size);
  }
  free(number.data);
  return status;
}

pipit_status fill_with_number(job_input *input, const json_t *sizes) {
  OP_TRY(allocate_input(input, declared_form(&input->port, sizes)));
  return store_number(input->source, &input->tensor, 0, pipit_tensor_count(&input->tensor));
}

// The last dynamic axis takes whatever length the list needs.
static pipit_status form_for_list(const pipit_port *port, const json_t *sizes, int64_t count,
                                  pipit_tensor *form) {
  *form = declared_form(port, sizes);
  if (port->rank < 0) form->rank = 1;
  int open = -1;
  for (int axis = 0; axis < form->rank; axis++) {
    if (port->rank >= 0 && port->shape[axis] > 0) continue;
    form->shape[axis] = OP_MAX(form->shape[axis], 1);
    open = axis;
  }
  if (open >= 0) form->shape[open] = 1;
  OP_TRY(op_tensor_check(form));
  int64_t room = pipit_tensor_count(form);
  OP_REQUIRE(open >= 0 ? count % room == 0 : count == room,
             "the list has %" PRId64 " values, and needs %s%" PRId64, count,
             open >= 0 ? "a multiple of " : "", room);
  if (open >= 0) form->shape[open] = count / room;
  return PIPIT_OK;
}

pipit_status fill_with_list(job_input *input, const json_t *sizes) {
  int64_t count = 1;
  for (const char *at = input->source; *at; at++) count += *at == ',';
  pipit_tensor form;
  OP_TRY(form_for_list(&input->port, sizes, count, &form));
  OP_TRY(allocate_input(input, form));
  char *items = format_text("%s", input->source), *rest = items;
  pipit_status status = PIPIT_OK;
  for (int64_t i = 0; rest && status == PIPIT_OK; i++) {
    const char *item = strsep(&rest, ",");
    status = store_number(item + strspn(item, " "), &input->tensor, i, 1);
    if (status != PIPIT_OK) op_message_prefix("item %" PRId64 " of the list", i + 1);
  }
  free(items);
  return status;
}

// Floats lie in -1..1 and bytes take any value. Other integers are 0 or 1, valid both as an index
// and as a mask, and start with 1.
pipit_status fill_seeded(job_input *input, const json_t *sizes, uint64_t seed) {
  OP_TRY(allocate_input(input, declared_form(&input->port, sizes)));
  const pipit_tensor *tensor = &input->tensor;
  uint64_t state = seed;
  for (int64_t i = 0, count = pipit_tensor_count(tensor); i < count; i++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    if (OP_TYPE_IN(tensor->type, OP_FLOATS)) {
      op_store_double(tensor->data, tensor->type, i, (double)(state >> 40) * 0x1p-23 - 1);
    } else if (tensor->type == PIPIT_UINT8 || tensor->type == PIPIT_INT8) {
      op_store_int(tensor->data, tensor->type, i, (int64_t)(state >> 56));
    } else {
      op_store_int(tensor->data, tensor->type, i, i == 0 || state >> 63);
    }
  }
  bool dynamic = input->port.rank < 0;
  for (int axis = 0; axis < input->port.rank; axis++) dynamic |= input->port.shape[axis] < 0;
  notice("input '%s': seeded %s %s%s", input->port.name, pipit_type_name(tensor->type),
         op_shape_text(tensor).text, dynamic ? "; --shape sets another size" : "");
  return PIPIT_OK;
}
