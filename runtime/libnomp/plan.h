/* Launch plans as `nomp.runtime.plan_format` lays them out; `nomp.codegen.plan` says what they mean.
   The build generates plan_format.h from the former: the enums, and which of the members below are read in
   what order. Decoded plans point into the bytes that they were read from. */
#pragma once

#include "backend.h"
#include "plan_format.h"

/* Words are 64 bits. A blob is its size, its bytes and at least one NUL, up to a whole word. */
struct reader {
  const char *at, *end;
  bool broken; /* it ran past the end, and gave zeros */
};
int64_t read_word(struct reader *reader);
struct reader read_blob(struct reader *reader);
static inline size_t bytes_left(struct reader reader) { return (size_t)(reader.end - reader.at); }
void append_blob(struct text *text, const void *bytes, size_t size);

__extension__ typedef __int128 wide;
#define OVERFLOWED (-((wide)1 << 126) * 2)

/* Instruction k sets `exact[k]`, and `registers[k]` to the nearest that fits, or to 0 if it overflowed.
   Those from `steady` on depend on a host loop's counter. */
struct program {
  const struct instruction *code;
  size_t count, steady;
  wide *exact;
  int64_t *registers;
  struct history *history;
};

/* `inputs` holds each `launch_input`, and then each `input` of each parameter. */
void evaluate(const struct program *program, size_t from, const int64_t *inputs, const int64_t *counters);

/* Where some of the accesses to a parameter go. */
struct use {
  size_t derived, possible[2], certain[2]; /* registers */
  size_t part_count;
  const int64_t *parts; /* pairs */
};

struct parameter {
  const char *label;
  int line;
  enum residence residence;
  size_t size;
  enum integer integer;
  bool jit, read, written, direct;
  bool is_array, has_storage, is_directory, stores_pointers;
  const struct pointer_source *sources;
  size_t source_count;
  int64_t storage[2];
  size_t declared, holder;
  struct use touched, *stores;
  size_t store_count;
};

struct signature {
  struct text entry;
  const char *name;
  bool annotated, is_sweep;
  struct program ranges;
  struct parameter *parameters;
  size_t count;
};

/* Some trips of a repeat, recorded. `calls` has their arguments, with which so many `launches` have been made. */
struct graph {
  void *handle;
  struct text calls;
  double launches;
  bool has_failed;
};
void graph_free(struct graph *graph);

struct step {
  enum step_kind kind;
  /* A repeat, whose body is the `length` steps after it. `start` and `stop` are registers, and
     `flag` is a scratch buffer. */
  size_t counter, start, stop, length, flag;
  bool has_flag;
  struct graph graph;
  /* A run. An operand's `index` is a parameter, a register or a scratch buffer. */
  const char *function;
  bool auxiliary;
  size_t groups[3];
  const struct operand *operands;
  struct call call;
};

struct variant {
  struct text entry, jit;
  struct program guard, sizes;
  size_t guard_register;
  size_t parallel, accessed_bytes; /* registers of `sizes`, as is each `when` */
  const char *advice;
  bool waits_for_sum;
  int64_t sweep_kinds[2];
  bool posts_results;
  unsigned unpolled; /* so many more of its launches wait for the driver; see posted.c */
  struct slowdown {
    size_t when;
    const char *warning;
  } * slowdowns;
  size_t slowdown_count;
  const int64_t *scratch_sizes; /* registers */
  size_t scratch_count, counter_count, step_count;
  struct place *scratch;
  int64_t *counters;
  struct step *steps;
  /* The steps from `rerun_start` on are a `Rerun`'s. `steering` holds its parameters. */
  size_t rerun_start, steering_count;
  const int64_t *steering;
  /* If there are any, the code is for the host. */
  const struct visit *visits;
  size_t visit_count;
  /* With messages, the scratch buffer `journal` takes the launch's output. */
  size_t journal, record_width, record_capacity, message_count;
  struct message {
    enum action action;
    const char *text;
    bool is_error;
    const int64_t *loops;
    size_t depth;
  } * messages;
  struct cleared {
    uint64_t launch;
    bool is_confirmed;
  } cleared[16];
  struct code code;
  void *module;
  bool is_built_in, is_loaded, tests_subscripts;
  /* Under NOMP_CHECK: the loop for the host to run, encoded and then loaded. */
  struct reader replay_plan;
  struct variant *replay;
  const struct facts *facts;
  struct variant *next;
};

/* A kernel as the build compiled it for one target; see built_in.h. */
struct built_in {
  struct text note;
  const char *target, *signature;
  size_t signature_size;
  /* What it needs of a device. `driver` is a major version of CUDA. */
  const char *backend, *type, *vendor, *arch;
  long max_threads_per_block, local_memory;
  int driver;
  bool is_linked; /* its code is among the functions of a static program */
  struct choice {
    struct program tests;
    size_t guard, misfit, is_light; /* registers */
    size_t plan;
    const char *refusal; /* if not empty, there is no plan */
  } * choices;
  struct stored_plan {
    const char *bytes;
    size_t size;
    struct variant *variant; /* once it is chosen */
  } * plans;
  size_t choice_count, plan_count;
  struct built_in *next;
};

static inline const struct backend *runner_of(const struct variant *variant) {
  return variant->visit_count ? &cpu_backend : backend;
}

bool signature_decode(struct signature *signature, struct reader reader);
void signature_free(struct signature *signature);
bool variant_decode(struct variant *variant, struct reader reader);
void variant_free(struct variant *variant);
bool built_in_decode(struct built_in *built_in, struct reader reader);
void built_in_discard(struct built_in *built_in);
