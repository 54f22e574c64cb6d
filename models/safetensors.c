#include "models/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "models/status.h"

enum { SIZE_FIELD_BYTES = 8 };

typedef struct element_type {
  const char *name;
  size_t size;
  pipit_type type;  // PIPIT_NO_TYPE if weights cannot have it
} element_type;

// NULL for a newer type. Its tensors are harmless as long as nothing reads them.
static const element_type *find_type(const char *name) {
  static const element_type types[] = {
      {"F32", 4, PIPIT_FLOAT32},
      {"F16", 2, PIPIT_FLOAT16},
      {"BF16", 2, PIPIT_BFLOAT16},
      {"F64", 8},
      {"F8_E4M3", 1},
      {"F8_E5M2", 1},
      {"BOOL", 1},
      {"I8", 1},
      {"U8", 1},
      {"I16", 2},
      {"U16", 2},
      {"I32", 4},
      {"U32", 4},
      {"I64", 8},
      {"U64", 8},
  };
  for (int i = 0; i < MODELS_COUNT(types); i++) {
    if (!strcmp(types[i].name, name)) return &types[i];
  }
  return NULL;
}

typedef struct entry {
  const char *name, *dtype;
  const json_t *shape;
  json_int_t begin, end;
} entry;

static pipit_status read_entry(const char *name, json_t *fields, entry *tensor) {
  *tensor = (entry){name};
  MODELS_REQUIRE(json_unpack(fields, "{ss so s[II!]}", "dtype", &tensor->dtype, "shape",
                             &tensor->shape, "data_offsets", &tensor->begin, &tensor->end) == 0 &&
                     json_is_array(tensor->shape),
                 "the tensor '%s' needs a dtype, a shape and two data_offsets", name);
  return PIPIT_OK;
}

static pipit_status check_entry(const entry *tensor, size_t data_size) {
  MODELS_REQUIRE(tensor->begin >= 0 && tensor->begin <= tensor->end,
                 "the tensor '%s' has the impossible data_offsets %lld and %lld", tensor->name,
                 tensor->begin, tensor->end);
  MODELS_REQUIRE((uint64_t)tensor->end <= data_size,
                 "the file is cut off or damaged: the tensor '%s' ends at byte %lld of the data, "
                 "which has %zu bytes; download it again",
                 tensor->name, tensor->end, data_size);
  const element_type *type = find_type(tensor->dtype);
  int64_t bytes = type ? (int64_t)type->size : 1;
  size_t axis;
  const json_t *size;
  json_array_foreach(tensor->shape, axis, size) {
    MODELS_REQUIRE(json_is_integer(size) && json_integer_value(size) >= 0 &&
                       !__builtin_mul_overflow(bytes, json_integer_value(size), &bytes),
                   "the tensor '%s' has an impossible shape", tensor->name);
  }
  MODELS_REQUIRE(!type || bytes == tensor->end - tensor->begin,
                 "the tensor '%s' has %lld bytes, but its shape and the type %s take %" PRId64,
                 tensor->name, tensor->end - tensor->begin, tensor->dtype, bytes);
  return PIPIT_OK;
}

static int in_file_order(const void *first, const void *second) {
  const entry *a = first, *b = second;
  if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
  return (a->end > b->end) - (a->end < b->end);
}

// `tensors` has room for all of them.
static pipit_status check_layout(const safetensors *parsed, entry *tensors) {
  size_t count = 0;
  const char *name;
  json_t *fields;
  json_object_foreach(parsed->header, name, fields) {
    MODELS_TRY(read_entry(name, fields, &tensors[count]));
    MODELS_TRY(check_entry(&tensors[count++], parsed->data.size));
  }
  qsort(tensors, count, sizeof *tensors, in_file_order);
  json_int_t end = 0;
  for (size_t i = 0; i < count; end = tensors[i++].end) {
    MODELS_REQUIRE(i == 0 || tensors[i].begin >= end, "the tensors '%s' and '%s' overlap",
                   tensors[i - 1].name, tensors[i].name);
    MODELS_REQUIRE(tensors[i].begin == end, "the %lld bytes before the tensor '%s' belong to none",
                   tensors[i].begin - end, tensors[i].name);
  }
  MODELS_REQUIRE((size_t)end == parsed->data.size, "the last %zu bytes belong to no tensor",
                 parsed->data.size - (size_t)end);
  return PIPIT_OK;
}

pipit_status safetensors_parse(models_bytes file, safetensors *parsed) {
  *parsed = (safetensors){0};
  MODELS_REQUIRE(file.size > SIZE_FIELD_BYTES,
                 "the file is cut off before its header; download it again");
  const char *header = file.data + SIZE_FIELD_BYTES;
  MODELS_REQUIRE(*header == '{', "this is not a safetensors file: it has no JSON header");
  uint64_t size;
  memcpy(&size, file.data, sizeof size);
  size_t rest = file.size - SIZE_FIELD_BYTES;
  MODELS_REQUIRE(size <= rest,
                 "the file is cut off or damaged: its header claims %" PRIu64
                 " bytes, and %zu follow; download it again",
                 size, rest);
  MODELS_REQUIRE(size <= MODELS_MOST_JSON_BYTES, "its header is over the limit of %zu MiB",
                 MODELS_MOST_JSON_BYTES >> 20);
  json_error_t error;
  *parsed = (safetensors){
      json_loadb(header, size, JSON_REJECT_DUPLICATES, &error), size, {header + size, rest - size}};
  MODELS_REQUIRE(parsed->header, "its header is not valid JSON: %s", error.text);
  json_object_del(parsed->header, "__metadata__");
  entry *tensors = calloc(json_object_size(parsed->header) + 1, sizeof *tensors);
  if (!tensors) return MODELS_NO_MEMORY();
  pipit_status status = check_layout(parsed, tensors);
  free(tensors);
  return status;
}

pipit_status safetensors_get(const safetensors *parsed, const char *name, pipit_tensor *tensor) {
  json_t *fields = json_object_get(parsed->header, name);
  MODELS_REQUIRE(fields, "the tensor '%s' is missing", name);
  entry found;
  MODELS_TRY(read_entry(name, fields, &found));
  const element_type *type = find_type(found.dtype);
  if (!type || !type->type) {
    return MODELS_FAIL(PIPIT_UNSUPPORTED,
                       "the tensor '%s' has the type %s; pipit reads F32, F16 and BF16 weights",
                       name, found.dtype);
  }
  size_t rank = json_array_size(found.shape);
  MODELS_REQUIRE(rank <= PIPIT_MAX_RANK, "the tensor '%s' has %zu axes; the limit is %d", name,
                 rank, PIPIT_MAX_RANK);
  *tensor =
      (pipit_tensor){(void *)(parsed->data.data + found.begin), type->type, .rank = (int)rank};
  for (size_t axis = 0; axis < rank; axis++) {
    tensor->shape[axis] = json_integer_value(json_array_get(found.shape, axis));
  }
  return PIPIT_OK;
}
