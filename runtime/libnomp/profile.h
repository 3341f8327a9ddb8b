/* What the whole process did, over all its sessions, for the reports at exit. */
#pragma once

#include "support.h"

struct record {
  struct hash kernel;
  char *name, *file;
  int line;
  uint64_t launches, device_launches;
  double seconds, bytes;
  bool ran_in_order, was_called_slow;
  long groups[3], local[3];
  struct record *next;
};

/* Whether a report was asked for. Only then is anything timed. */
extern bool profiling;

void profile_begin_session(void);
struct record *profile_record(struct hash kernel, const char *name, const char *file, int line);
void profile_transfer(bool to_device, size_t bytes, double seconds);
void profile_compiled(void);
void profile_report(void);
/* In a forked child: the reports are the parent's. */
void profile_disown(void);
