/* Launches that follow one another with nothing between them that could see the device.

   `sequences.c` holds launches back and starts them, `patterns.c` learns which are worth holding, and `fused.c`
   runs several as one kernel. Fusing may change a last bit, so each choice follows from the program's own calls, and
   never from a clock or from what the cache holds. */
#pragma once

#include "kernels.h"
#include "settings.h"

enum { MOST_PARAMETERS = 32, LARGEST_VALUE = 64 };
/* Below this, a CPU's launch works in its cache. */
enum { LEAST_CPU_BYTES = 1 << 20 };
/* The values of NOMP_FUSE. */
enum { FUSE_NEVER, FUSE_WHERE_IT_PAYS, FUSE_EAGERLY };

/* A launch as it was bound. Its mappings may have ended since, so they are only compared with null. */
struct member {
  struct kernel *kernel;
  struct variant *variant;
  size_t workspace, bytes_touched;
  bool stages;
  struct binding bindings[MOST_PARAMETERS];
  int64_t inputs[LAUNCH_INPUTS + MOST_PARAMETERS * INPUTS_PER_PARAMETER];
  _Alignas(16) char values[MOST_PARAMETERS][LARGEST_VALUE];
};

/* One way to run a pattern's launches as one kernel. `saving` is the seconds that it might have saved so far. */
struct form {
  enum { WATCHED, WANTED, DROPPED } state;
  double saving;
  unsigned waits, misses, variants;
  struct kernel *fused;
};

/* A node in the tree of all the sequences seen: the launches of its `parent`, and then one of `kernel`. `shape`
   tells apart launches that share their arrays otherwise, or are of another size. */
struct pattern {
  struct kernel *kernel;
  uint64_t shape;
  size_t length;
  struct pattern *parent, *children, *sibling;
  struct form once, repeated;
  unsigned wanted_below; /* the forms of longer patterns */
};

/* `parent` is NULL for a first launch. Returns NULL once the tree is full. */
struct pattern *pattern_after(struct pattern *parent, struct kernel *kernel, uint64_t shape);
/* A form is wanted once it would have saved enough, or the host has waited for its sum often enough. */
void pattern_credit(struct pattern *pattern, struct form *form, double seconds, bool was_awaited);
/* Launches waited for a wanted form. It is dropped if that keeps being in vain. */
void pattern_note_use(struct pattern *pattern, struct form *form, bool was_used);
void patterns_forget(void);

/* The form's kernel, ready for `kernel_run`, or NULL if the members are to run one by one. `periods` is 0 for the
   form that runs them once. */
struct kernel *fused_bind(struct form *form, const struct member *members, size_t length, int64_t periods);

/* These are behind the two quick tests below, which are all that a small launch on a CPU pays for. */
extern _Atomic bool sequence_is_open;
bool suits_sequence(const struct kernel *kernel);
int end_open_sequence(void);

/* Such a launch starts no sequence, but need not end one. */
static inline bool is_slight(const struct kernel *kernel) {
  return kernel->bytes_touched < LEAST_CPU_BYTES && backend->on_host && settings.fuse < FUSE_EAGERLY;
}
/* Whether the bound launch can be part of a sequence. */
static inline bool may_join_sequence(const struct kernel *kernel) {
  return (!is_slight(kernel) || sequence_is_open) && suits_sequence(kernel);
}
/* Such a launch runs now or later. */
int sequence_add(struct kernel *kernel);
/* Start the launches that wait. It comes before anything else that is done to the device's memory. */
static inline int sequence_end(void) { return sequence_is_open ? end_open_sequence() : 0; }
/* The same where a failure cannot be returned. The next `sequence_end` returns it. */
void sequence_end_quietly(void);
/* Whether the launch that is starting belongs to a sequence, so that only libnomp can see what it stores. */
bool sequence_is_starting(void);
/* No launch waits from now on. */
void sequences_stop(void);
/* Whether this thread's launches make up a sequence now. It needs no lock. */
bool is_in_sequence(void);
/* From now on, reading a clock starts the launches that wait if this site's module does it. So do the executable and the
   OpenMP and MPI libraries. */
void clocks_note_site(const struct nomp_site *site);
/* The device has lost all its data, or the session ends. */
void sequences_forget(void);
