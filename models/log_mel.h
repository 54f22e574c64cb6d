// Whisper's log-mel features, as nodes of a graph.
#ifndef MODELS_LOG_MEL_H
#define MODELS_LOG_MEL_H

#include "models/net.h"

// Every Whisper hears 16 kHz, in frames of 25 ms that start 10 ms apart.
enum { MEL_SAMPLE_RATE = 16000, MEL_FRAME_LENGTH = 400, MEL_HOP = 160 };
// The logarithm of the least power that a feature tells apart.
#define MEL_LEAST_LEVEL (-10.0f)

// From [batch, samples] to the logarithms of the mel bands' power, [batch, frames, bands].
net_value mel_levels(net *n, net_value samples, int64_t bands);
// The highest level of each batch item, as [batch, 1, 1].
net_value mel_peak(net *n, net_value levels);
// Limits the levels' range, and scales them to about -1 to 1.
net_value mel_scale(net *n, net_value levels, net_value peak);

#endif  // MODELS_LOG_MEL_H
