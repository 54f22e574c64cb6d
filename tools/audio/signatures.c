#include "tools/audio/signatures.h"

#include <stdio.h>
#include <string.h>

#define FORMATS "WAV, FLAC, Ogg, Opus and MP3"

typedef enum support { READ, CONVERTED, NO_SOUND } support;

typedef struct signature {
  size_t offset;
  const char *bytes, *name;
  support support;
} signature;

// The first that fits counts.
static const signature signatures[] = {
    {8, "WAVE", "a WAV file", READ},
    {0, "riff", "a Wave64 file", READ},
    {0, "fLaC", "a FLAC file", READ},
    {28, "\x80theora", "an Ogg video", CONVERTED},
    {0, "OggS", "an Ogg file", READ},
    {0, "ID3", "an MP3 file", READ},
    {8, "AIF", "an AIFF file", READ},
    {0, "caff", "a CAF file", READ},
    {0, ".snd", "an AU file", READ},
    {0, "NIST_1A", "a SPHERE file", READ},
    {4, "ftyphei", "a HEIC picture", NO_SOUND},
    {4, "ftypmif", "a HEIC picture", NO_SOUND},
    {4, "ftypavi", "an AVIF picture", NO_SOUND},
    {4, "ftypM4A", "an M4A file", CONVERTED},
    {4, "ftypM4B", "an M4A audiobook", CONVERTED},
    {4, "ftypqt", "a QuickTime (MOV) video", CONVERTED},
    {4, "ftyp", "an MP4 video or an M4A file", CONVERTED},
    {0, "\x1a\x45\xdf\xa3", "a WebM or Matroska (MKV) video or recording", CONVERTED},
    {8, "AVI ", "an AVI video", CONVERTED},
    {0, "FLV\1", "an FLV video", CONVERTED},
    {0, "\x30\x26\xb2\x75", "a WMA file or a WMV video", CONVERTED},
    {0, "#!AMR", "an AMR file", CONVERTED},
    {0, "\xff\xf1", "an AAC file", CONVERTED},
    {0, "\xff\xf9", "an AAC file", CONVERTED},
    {0, "\xff\xfb", "an MP3 file", READ},
    {0, "\xff\xfa", "an MP3 file", READ},
    {0, "\xff\xf3", "an MP3 file", READ},
    {0, "\xff\xf2", "an MP3 file", READ},
    {0, "\xff\xe3", "an MP3 file", READ},
    {0, "\xff\xe2", "an MP3 file", READ},
    {0, "\x89PNG", "a PNG picture", NO_SOUND},
    {0, "\xff\xd8\xff", "a JPEG picture", NO_SOUND},
    {0, "\x93NUMPY", "a NumPy array", NO_SOUND},
    {0, "version https://git-lfs", "a Git LFS pointer", NO_SOUND},
    {0, "<", "an HTML or XML page", NO_SOUND},
};

static const signature *find_signature(const char *head, size_t size) {
  for (const signature *s = signatures; s < signatures + OP_COUNT(signatures); s++) {
    size_t length = strlen(s->bytes);
    if (size >= s->offset + length && !memcmp(head + s->offset, s->bytes, length)) return s;
  }
  return NULL;
}

bool audio_has_signature(const void *head, size_t size) {
  const signature *found = find_signature(head, size);
  return found && found->support != NO_SOUND;
}

// The command is for pasting, so a path that quotes would not keep whole is left out of it.
static const char *path_for_command(const char *path) {
  for (const char *at = path; at && *at; at++) {
    if (*at == '\'' || (unsigned char)*at < ' ') return "FILE";
  }
  return path && *path != '-' ? path : "FILE";
}

pipit_status audio_refuse(const void *head, size_t size, const char *path, const char *reason) {
  const signature *found = find_signature(head, size);
  int length = (int)strlen(reason);
  length -= length && reason[length - 1] == '.';
  if (!found) {
    op_message_set("this is none of " FORMATS ". If it holds sound,");
  } else if (found->support == NO_SOUND) {
    return OP_FAIL(PIPIT_INVALID, "this is %s, not a recording", found->name);
  } else if (found->support == READ) {
    op_message_set("this is %s that is cut off, damaged or unusual (%.*s). If it plays,",
                   found->name, length, reason);
  } else {
    op_message_set("this is %s, and pipit reads " FORMATS ";", found->name);
  }
  return OP_FAIL(found && found->support == CONVERTED ? PIPIT_UNSUPPORTED : PIPIT_INVALID,
                 "%s convert it with: ffmpeg -i '%s' -vn converted.flac", pipit_last_error(),
                 path_for_command(path));
}
