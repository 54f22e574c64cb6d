// Recordings as the inputs and outputs of `pipit run`. A waveform is a float tensor with one axis
// of samples. Its other axes have size 1, apart from a batch first and one of up to 8 channels.
#ifndef TOOLS_CLI_WAVEFORMS_H
#define TOOLS_CLI_WAVEFORMS_H

#include "tools/cli/results.h"

bool waveform_fits(const pipit_port *port);
// Gives a batch of one. The caller frees the data, also after a failure. Thread-safe.
PIPIT_MUST_USE pipit_status waveform_read(job *task, const pipit_port *port, const char *path,
                                          bytes file, pipit_tensor *tensor);
// Writes the run's first output that is a waveform.
PIPIT_MUST_USE pipit_status waveform_write(const char *path, const results *record,
                                           const finished_run *run);

#endif  // TOOLS_CLI_WAVEFORMS_H
