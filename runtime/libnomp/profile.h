/* What the whole process did, over all its sessions, for the reports at exit. */
#pragma once

#include "trace.h"

struct record {
  struct hash kernel;
  char *name, *file, *advice;
  int line;
  uint64_t launches, device_launches;
  double seconds, bytes;
  bool ran_in_order, was_called_slow, is_fused;
  bool is_optional; /* it has no row unless it ran */
  long groups[3], local[3];
  /* Of `launches`, those that ran as part of a fused kernel. Only such a kernel has `shares`. */
  uint64_t fused_launches;
  struct share *shares;
  struct record *next;
};

/* Whether a report was asked for. Only then is anything timed. */
extern bool profiling;

int profile_begin_session(void);
struct record *profile_record(struct hash kernel, const char *name, const char *file, int line);
/* A fused kernel is about to do the work of some launches, each of that many bytes. The reports divide its time. */
void profile_share(struct record *fused, struct record *member, uint64_t launches, size_t bytes);
void profile_transfer(bool to_device, size_t bytes, double start);
/* The transfers since the last call were for this pragma. `line` is 0 for a routine, or a region's host code. */
void profile_end_pragma(const char *file, int line);
void profile_compiled(void);
void profile_report(void);
/* In bytes a second, read and written, or 0 if it cannot be measured. */
double measure_bandwidth(void);
/* In a forked child: the reports are the parent's. */
void profile_disown(void);
