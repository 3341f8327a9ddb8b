/* A kernel in this process: its signature, the variants loaded so far, and its latest arguments. */
#pragma once

#include "mappings.h"
#include "plan.h"
#include "profile.h"
#include "writes.h"

enum { MAX_JIT_VALUES = 256 };

/* What a parameter stands for in the latest launch. */
struct binding {
  const void *pointer;
  char *value; /* `size` bytes */
  struct mapping *mapping;
  struct place place;
  struct reach *stores; /* one for each of the parameter's, if it has a mapping */
  struct range staged; /* the host bytes of a constant or result that is not mapped */
  char *shared;        /* where the host sees a result that is staged in pinned memory */
  /* A constant's copy on the device, and the bytes that were put there. */
  void *constant_buffer;
  struct text constant;
  void *stand_in; /* one element, for an array that has no mapping */
  uint64_t field_version;
  /* A value was at `pointer`, clear of every mapping, at this epoch. */
  uint64_t unmapped_epoch;
  char *current; /* room to bring a value or a constant up to date; see writes.h */
};

struct kernel {
  /* Where it comes from: a pragma, whose site is valid only during a launch, or JSON from `nomp_jit`
     or `fused.c`. */
  const struct nomp_site *site;
  struct text function;
  struct text stored; /* its IR, if it may be fused */
  struct text note_name; /* what a build calls it; see built_in.c */
  struct pattern *patterns; /* those that start with it; see sequences.h */
  struct text key;
  struct hash owner;

  struct signature signature;
  struct variant *variants;
  size_t jit_values;
  struct built_in *built_in;
  bool failed_to_compile; /* so it keeps to those */
  bool follows_device; /* its values may have been changed there */
  size_t fault_word;
  bool missed, stayed_on_host, is_given_up;
  bool is_whole_loop; /* see whole_loops.c */
  /* See rows.h. The first survey is the latest launch's. */
  bool has_rows, has_rows_in_place;
  struct kept_survey *surveys;

  struct binding *bindings;
  int64_t *inputs;
  /* These hold while `epoch` is the mappings' and the arguments that they depend on are the same. */
  uint64_t epoch;
  struct variant *variant;
  size_t workspace, bytes_touched, captured_bytes;
  bool stages, is_in_place;
  bool is_bound;    /* for the launch that is about to start */
  bool has_started; /* the latest launch may have changed the program's data */

  struct record *record;
  unsigned long long digest[4];
  int line;
  struct kernel *next;
};

/* Both load the signature, or have it compiled. The kernel lasts until `kernels_free`. */
int kernel_at(const struct nomp_site *site, struct kernel **kernel);
int kernel_from_function(const struct text *function, const char *note_name, struct kernel **kernel);
/* Set `variant` to one whose guard holds for `inputs`. */
int kernel_choose_variant(struct kernel *kernel);
/* After the last of those calls: let other processes compile the kernel, and count a miss. */
void kernel_end_lookup(struct kernel *kernel);
void kernels_free(void);
/* Release all that kernels hold on the device. Their next launches load it again. */
void kernels_unload(void);

/* Read the arguments and, if anything that matters has changed, resolve them and clear `variant`. */
int kernel_bind(struct kernel *kernel, const void *const *arguments);
/* The same, quickly, where a CPU can use the host's arrays as they are and nothing is mapped. `sizes` are
   those of declared arrays. If it returns true, `kernel_launch` must follow. */
bool kernel_bind_in_place(struct kernel *kernel, const void *const *arguments, const unsigned long long *sizes);
/* Only work out the signature's ranges for these arguments. */
int kernel_derive_ranges(struct kernel *kernel, const void *const *arguments);
/* After `kernel_bind`: the host bytes that a use of parameter `k` may reach. */
struct reach reach_of(const struct kernel *kernel, size_t k, const struct use *use);
/* Bring `copy` of a parameter's host bytes up to date with what kernels have written. */
int follow_device(const struct kernel *kernel, size_t k, struct range range, char *copy, bool *found);
int kernel_launch(struct kernel *kernel, const void *const *arguments);
/* The two halves of a launch that is bound: choose its variant and work out its sizes, and start it. */
int kernel_prepare(struct kernel *kernel);
int kernel_run(struct kernel *kernel);
/* Wait a little for the results of a launch to show in shared memory. If they have, it needs no other wait. */
bool results_arrive(const struct kernel *kernel);
int workspace_reserve(const struct kernel *kernel);
void workspace_free(void);
/* Whether the trips of a repeat are all alike, and the back end can replay them. */
bool may_replay(const struct variant *variant, const struct step *loop, int64_t trips);
/* Once such a repeat has made a trip: make some or none of those from `turn` on, and count their launches. */
int replay_trips(struct step *loop, int64_t *turn, int64_t stop, uint64_t *launches);
/* Run a step of a variant that has visits, once its arguments are filled in. */
int visit_host(const struct kernel *kernel, struct step *step);
void visit_free(void);
/* After `kernel_bind`: save the launch for the tuner, if it is much the largest so far. */
int capture_launch(struct kernel *kernel);

static inline int64_t *inputs_of(const struct kernel *kernel, size_t parameter) {
  return kernel->inputs + LAUNCH_INPUTS + parameter * INPUTS_PER_PARAMETER;
}
