// A detector's run: prepare the frame, run the model, choose among its boxes, and map them back.
#include "tools/image/detect/detector.h"

#include "engine/runtime/device.h"
#include "tools/image/preparer.h"

static int64_t batch_of(const pipit_detector *d) {
  return d->layout.batch_axis && d->picture->rank > 0 ? OP_MAX(d->picture->shape[0], 1) : 1;
}

static image_size size_of_input(const pipit_detector *d, const pipit_tensor *input) {
  const int64_t *sides = input->shape + input->rank - 2 - d->layout.channels_last;
  return (image_size){sides[1], sides[0]};
}

// DETR's mask hides nothing. RT-DETR scales its boxes to the size that it is told.
static pipit_status fill_side_input(const pipit_detector *d, const pipit_port *port,
                                    image_size size, pipit_tensor *values) {
  bool is_mask = !strcmp(port->name, "pixel_mask");
  int rank = is_mask ? 3 : 2;
  int64_t shape[] = {batch_of(d), is_mask ? size.height : 2, size.width};
  for (int axis = 1; is_mask && port->rank == rank && axis < rank; axis++) {
    if (port->shape[axis] > 0) shape[axis] = port->shape[axis];
  }
  OP_TRY(pipit_tensor_create(port->type ? port->type : PIPIT_INT64, rank, shape, PIPIT_HOST, 0,
                             values));
  for (int64_t i = 0, count = pipit_tensor_count(values); i < count; i++) {
    op_store_double(values->data, values->type, i,
                    is_mask ? 1 : (double)(i % 2 ? size.height : size.width));
  }
  return PIPIT_OK;
}

static pipit_status bind_side_input(pipit_detector *d, int index, const pipit_tensor *picture) {
  const pipit_port *port = d->side_ports[index];
  pipit_tensor values = {0}, *bound = &d->side_inputs[index];
  pipit_tensor_destroy(bound);
  pipit_status status = fill_side_input(d, port, size_of_input(d, picture), &values);
  if (status == PIPIT_OK) {
    status = pipit_tensor_create(values.type, values.rank, values.shape, picture->memory,
                                 picture->device, bound);
  }
  if (status == PIPIT_OK) status = pipit_tensor_copy(bound, &values);
  pipit_tensor_destroy(&values);
  return status == PIPIT_OK ? pipit_runner_set_input(d->runner, port->name, bound) : status;
}

// The inputs stay where they are while their size does, so a GPU's graph reads them in place.
static pipit_status bind_inputs(pipit_detector *d, const pipit_region *region) {
  pipit_tensor input;
  OP_TRY(preparer_measure(&d->layout, &d->recipe, (image_size){region->width, region->height},
                          &input));
  input.shape[0] *= batch_of(d);
  if (d->input.data && op_same_shape(&input, &d->input)) return PIPIT_OK;
  d->input = (pipit_tensor){0};
  OP_TRY(op_tensor_check(&input));
  int device = pipit_runner_device_index(d->runner);
  input.memory = device < 0 ? PIPIT_HOST : PIPIT_DEVICE;
  input.device = OP_MAX(device, 0);
  OP_TRY(buffer_reserve(&d->input_buffer, input.memory, input.device, op_tensor_bytes(&input)));
  input.data = d->input_buffer.data;
  OP_TRY(pipit_runner_set_input(d->runner, d->picture->name, &input));
  for (int i = 0; i < MOST_SIDE_INPUTS && d->side_ports[i]; i++)
    OP_TRY(bind_side_input(d, i, &input));
  d->input = input;
  return PIPIT_OK;
}

static pipit_status check_label_count(const pipit_detector *d) {
  int given = d->options.label_count, classes = d->found.classes;
  // DETR's background is its last class, so no name is shifted if it is left out.
  bool may_lack_one = d->found.has_background && d->head.form == FORM_QUERIES;
  OP_REQUIRE(!given || !classes || given == classes || given == classes - may_lack_one,
             "there are %d labels, and the model has %d classes%s; give one for each", given,
             classes - may_lack_one,
             d->found.has_background && !may_lack_one ? ", the first being the background" : "");
  return PIPIT_OK;
}

static void choose_boxes(pipit_detector *d) {
  const pipit_detector_options *o = &d->options;
  float iou = o->iou > 0 ? (float)o->iou : d->found.are_final ? 1 : d->head.family.iou;
  candidates_suppress(&d->found, iou, d->head.family.suppresses_others,
                      o->max_detections ? o->max_detections : SIZE_MAX);
}

static void map_by_ratio(const pipit_detector *d, const image_span *span, int region_start,
                         double *scale, double *offset) {
  *scale = 1 / preparer_placement(d->preparer)->ratio;
  double margin = d->recipe.letterbox.centred ? (span->length * *scale - span->own) / 2 : 0;
  *offset = region_start - margin;
}

// A NaN stays one.
static float map_within(float at, double scale, double offset, int start, int length) {
  double mapped = at * scale + offset;
  return (float)(mapped < start ? start : mapped > start + length ? start + length : mapped);
}

// Boxes that lie wholly in the padding are dropped.
static size_t map_back(const pipit_detector *d, pipit_frame_mapping m, pipit_region r,
                       pipit_detection *detections) {
  if (d->head.family.maps_back_by_ratio && d->recipe.letterbox.given && !d->recipe.crop.width) {
    const image_placement *placement = preparer_placement(d->preparer);
    map_by_ratio(d, &placement->across, r.left, &m.scale_x, &m.offset_x);
    map_by_ratio(d, &placement->down, r.top, &m.scale_y, &m.offset_y);
  }
  size_t count = 0;
  for (const candidate *box = d->found.items; box < d->found.items + d->found.count; box++) {
    const char *label = json_string_value(json_array_get(d->labels, (size_t)box->index));
    pipit_detection found = {box->index,
                             box->score,
                             map_within(box->left, m.scale_x, m.offset_x, r.left, r.width),
                             map_within(box->top, m.scale_y, m.offset_y, r.top, r.height),
                             map_within(box->right, m.scale_x, m.offset_x, r.left, r.width),
                             map_within(box->bottom, m.scale_y, m.offset_y, r.top, r.height),
                             label && *label ? label : NULL};
    if (found.left < found.right && found.top < found.bottom) detections[count++] = found;
  }
  return count;
}

static pipit_status find_candidates(pipit_detector *d, const pipit_frame *frame,
                                    pipit_frame_mapping *mapping) {
  OP_TRY(bind_inputs(d, &frame->region));
  for (int slot = 0; slot < batch_of(d); slot++) {
    OP_TRY(pipit_preparer_run(d->preparer, frame, &d->input, slot, mapping));
  }
  OP_TRY(pipit_runner_run(d->runner));
  detector_run run = {d->runner, &d->head, size_of_input(d, &d->input), batch_of(d),
                      (float)d->options.min_score};
  return candidates_collect(&run, &d->found);
}

// After a failure, work may still be reading the caller's frame and our own buffers.
static void await_stream(const pipit_detector *d) {
  int device = pipit_runner_device_index(d->runner), capture_mode;
  if (device < 0 || device_enter(device, &capture_mode) != PIPIT_OK) return;
  (void)!device_stream_wait(pipit_runner_stream(d->runner));
  device_leave(capture_mode);
}

pipit_status pipit_detector_run(pipit_detector *detector, const pipit_frame *frame,
                                const pipit_detection **detections, size_t *count) {
  OP_REQUIRE(detector && detections && count,
             "detecting needs a detector, and places for the detections and their count");
  *detections = NULL;
  *count = 0;
  pipit_frame accepted;
  pipit_frame_mapping mapping = {0};
  OP_TRY(frame_accept(frame, &accepted));
  pipit_status status = find_candidates(detector, &accepted, &mapping);
  if (status != PIPIT_OK) await_stream(detector);
  OP_TRY(status);
  OP_TRY(check_label_count(detector));
  choose_boxes(detector);
  OP_TRY(buffer_reserve(&detector->detections, PIPIT_HOST, 0,
                        detector->found.count * sizeof(pipit_detection)));
  *detections = detector->detections.data;
  *count = map_back(detector, mapping, accepted.region, detector->detections.data);
  return PIPIT_OK;
}
