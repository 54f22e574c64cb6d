#include "tools/cli/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "ops/core/element.h"
#include "tools/cli/tensors.h"

#define SIGNATURE "\x93NUMPY"
#define SIGNATURE_SIZE 6
#define DAMAGED "the .npy header is damaged"

static const char *const type_codes[] = {
    [PIPIT_FLOAT16] = "f2", [PIPIT_FLOAT32] = "f4", [PIPIT_FLOAT64] = "f8", [PIPIT_BOOL] = "b1",
    [PIPIT_INT8] = "i1",    [PIPIT_INT16] = "i2",   [PIPIT_INT32] = "i4",   [PIPIT_INT64] = "i8",
    [PIPIT_UINT8] = "u1",   [PIPIT_UINT16] = "u2",  [PIPIT_UINT32] = "u4",  [PIPIT_UINT64] = "u8",
};

bool npy_has_signature(bytes file) {
  return file.size >= SIGNATURE_SIZE && !memcmp(file.data, SIGNATURE, SIGNATURE_SIZE);
}

// The header is a Python dictionary. Gives the text from a key's value on, or "".
static const char *value_of(const char *header, const char *key) {
  const char *at = strstr(header, key);
  at = at ? strchr(at, ':') : NULL;
  return at ? at + 1 + strspn(at + 1, " ") : "";
}

static pipit_status parse_type(const char *text, pipit_type *type, bool *big_endian) {
  OP_SUPPORT(*text != '[', "structured arrays are not supported; save one field as an array");
  OP_REQUIRE(*text == '\'' || *text == '"', DAMAGED);
  text++;
  *big_endian = *text == '>';
  text += strspn(text, "<>|=");
  int length = (int)strcspn(text, "'\"");
  for (int i = 0; i < OP_COUNT(type_codes); i++) {
    *type = (pipit_type)i;
    if (type_codes[i] && length == 2 && !strncmp(text, type_codes[i], 2)) return PIPIT_OK;
  }
  OP_SUPPORT(*text != 'O', "object arrays are not supported; save an array of numbers");
  return OP_FAIL(PIPIT_UNSUPPORTED,
                 "NumPy's type '%.*s' is not supported; save real numbers or booleans", length,
                 text);
}

static pipit_status parse_shape(const char *text, pipit_tensor *tensor) {
  OP_REQUIRE(*text == '(', DAMAGED);
  for (text += 1 + strspn(text + 1, " "); *text != ')'; text += strspn(text, "L, ")) {
    OP_REQUIRE(isdigit((uint8_t)*text), DAMAGED);
    OP_SUPPORT(tensor->rank < PIPIT_MAX_RANK, "the array has more than %d axes", PIPIT_MAX_RANK);
    char *end;
    tensor->shape[tensor->rank++] = strtoll(text, &end, 10);
    text = end;
  }
  return op_tensor_check(tensor);
}

// `stored` is a view of the file's data, which may not be aligned.
static void copy_elements(const pipit_tensor *stored, bool big_endian, const pipit_tensor *dense) {
  size_t size = pipit_type_size(dense->type);
  if (op_is_dense(stored) && !big_endian && dense->type != PIPIT_BOOL) {
    memcpy(dense->data, stored->data, op_tensor_bytes(dense));
    return;
  }
  for (int64_t i = 0, count = pipit_tensor_count(dense); i < count; i++) {
    const uint8_t *from = (const uint8_t *)stored->data + op_offset(stored, i) * size;
    uint8_t *to = (uint8_t *)dense->data + i * size;
    for (size_t byte = 0; byte < size; byte++) to[byte] = from[big_endian ? size - 1 - byte : byte];
    if (dense->type == PIPIT_BOOL) *to = *from != 0;
  }
}

pipit_status npy_parse(bytes file, pipit_tensor *tensor) {
  *tensor = (pipit_tensor){0};
  OP_REQUIRE(npy_has_signature(file), "this is not a .npy file");
  OP_REQUIRE(file.size >= 12, "the .npy file is cut off in its header");
  int version = file.data[SIGNATURE_SIZE];
  OP_SUPPORT(version >= 1 && version <= 3, ".npy version %d is not supported", version);
  size_t start = version == 1 ? 10 : 12;
  uint32_t length = 0;
  memcpy(&length, file.data + 8, start - 8);
  OP_REQUIRE(length <= file.size - start, "the .npy file is cut off in its header");
  char header[1024] = "";  // any more is padding
  memcpy(header, file.data + start, OP_MIN(length, sizeof header - 1));

  pipit_tensor stored = {0};
  bool big_endian;
  OP_TRY(parse_type(value_of(header, "descr"), &stored.type, &big_endian));
  OP_TRY(parse_shape(value_of(header, "shape"), &stored));
  const char *fortran = value_of(header, "fortran_order");
  OP_REQUIRE(*fortran == 'T' || *fortran == 'F', DAMAGED);
  int order[PIPIT_MAX_RANK];
  for (int i = 0; i < stored.rank; i++) order[i] = *fortran == 'T' ? stored.rank - 1 - i : i;
  op_layout_ordered(&stored, order, 1);
  stored.data = file.data + start + length;
  size_t present = file.size - start - length;
  OP_REQUIRE(op_tensor_bytes(&stored) <= present,
             "the .npy file is cut off: %s %s takes %zu bytes, and it has %zu",
             pipit_type_name(stored.type), op_shape_text(&stored).text, op_tensor_bytes(&stored),
             present);
  *tensor = stored;
  OP_TRY(tensor_allocate(tensor));
  copy_elements(&stored, big_endian, tensor);
  return PIPIT_OK;
}

#define LONGEST_HEADER 320

// NumPy has no bfloat16, and float32 holds each of its values.
static pipit_status write_widened(const char *path, const pipit_tensor *dense) {
  pipit_tensor wide = op_tensor(PIPIT_FLOAT32, dense->rank, dense->shape);
  OP_TRY(tensor_allocate(&wide));
  for (int64_t i = 0, count = pipit_tensor_count(dense); i < count; i++) {
    ((float *)wide.data)[i] = op_bfloat_to_float(((const uint16_t *)dense->data)[i]);
  }
  pipit_status status = npy_write(path, &wide);
  tensor_free(&wide);
  return status;
}

// A matrix's header takes 128 bytes whatever its sizes, so it can be rewritten in place.
static bytes make_header(const pipit_tensor *dense, char header[LONGEST_HEADER]) {
  int size = 10;
  memcpy(header, SIGNATURE "\x01", 8);
  size += sprintf(header + size, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                  pipit_type_size(dense->type) == 1 ? '|' : '<', type_codes[dense->type]);
  for (int axis = 0; axis < dense->rank; axis++) {
    size += sprintf(header + size, "%" PRId64 ",", dense->shape[axis]);
  }
  size += sprintf(header + size, ")}");
  while (size % 64 != 63) header[size++] = ' ';
  header[size++] = '\n';
  uint16_t length = size - 10;
  memcpy(header + 8, &length, sizeof length);
  return (bytes){(uint8_t *)header, size};
}

static bytes data_of(const pipit_tensor *dense) {
  return (bytes){dense->data, pipit_tensor_count(dense) * pipit_type_size(dense->type)};
}

pipit_status npy_write(const char *path, const pipit_tensor *dense) {
  if (dense->type == PIPIT_BFLOAT16) return write_widened(path, dense);
  char header[LONGEST_HEADER];
  return file_write(path, (bytes[]){make_header(dense, header), data_of(dense)}, 2);
}

pipit_status npy_append_rows(npy_matrix *matrix, const pipit_tensor *rows) {
  FILE *stream = matrix->file.stream;
  pipit_tensor whole = *rows;
  whole.shape[0] = matrix->rows += rows->shape[0];
  char header[LONGEST_HEADER];
  bool placed = fseeko(stream, 0, SEEK_SET) == 0;
  if (placed) OP_TRY(new_file_append(&matrix->file, make_header(&whole, header)));
  if (!placed || fseeko(stream, 0, SEEK_END) != 0) {
    return OP_FAIL(PIPIT_IO_ERROR, "cannot write %s: %m", matrix->file.path);
  }
  return new_file_append(&matrix->file, data_of(rows));
}

bool npy_is_from_pipit(const char *path) {
  char header[LONGEST_HEADER + 1] = "";
  FILE *file = fopen(path, "rbe");
  if (!file) return false;
  size_t size = fread(header, 1, LONGEST_HEADER, file);
  fclose(file);
  if (!npy_has_signature((bytes){(uint8_t *)header, size})) return false;
  const char *shape = value_of(header + 10, "shape");
  if (*shape != '(') return false;
  const char *end = shape + 1 + strspn(shape + 1, "0123456789,");
  return (end[-1] == ',' || end[-1] == '(') && !strncmp(end, ")}", 2);
}
