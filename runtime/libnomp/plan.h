/* Launch plans in the form that `nomp.runtime.encoding` writes; `nomp.codegen.plan` says what they mean.
   Decoded plans point into the bytes that they were read from. */
#pragma once

#include "backend.h"

/* Words are 64 bits. A blob is its size, its bytes and at least one NUL, up to a whole word. */
struct reader {
  const char *at, *end;
  bool broken; /* it ran past the end, and gave zeros */
};
int64_t read_word(struct reader *reader);
struct reader read_blob(struct reader *reader);
static inline size_t bytes_left(struct reader reader) { return (size_t)(reader.end - reader.at); }
void append_blob(struct text *text, const void *bytes, size_t size);

/* Instruction k sets register k. Those from `steady` on depend on a host loop's counter. */
struct program {
  const struct instruction {
    int64_t op, a, b, c;
  } *code;
  size_t count, steady;
  int64_t *registers;
};

/* A kernel's inputs are the thread count, and then these for each parameter. */
enum input { VALUE, ADDRESS, IS_MAPPED, MAPPING_START, MAPPING_END, INPUTS_PER_PARAMETER };
void evaluate(const struct program *program, size_t from, const int64_t *inputs, const int64_t *counters);

enum residence { BY_VALUE, FIELD, MAPPED, CONSTANT, RESULT };
enum integer { NOT_INTEGER, SIGNED, UNSIGNED };

struct parameter {
  const char *label;
  int line;
  enum residence residence;
  size_t size;
  enum integer integer;
  bool jit, read, written, direct;
  size_t derived, possible[2], certain[2]; /* registers */
};

struct signature {
  struct text entry;
  const char *name;
  bool annotated;
  struct program ranges;
  struct parameter *parameters;
  size_t count;
};

enum source { FROM_BUFFER, FROM_VALUE, FROM_NUMBER, FROM_SCRATCH, FROM_TICKET };

struct step {
  bool repeats;
  /* A repeat, whose body is the `length` steps after it. `start` and `stop` are registers. */
  size_t counter, start, stop, length;
  /* A run. `index` is a parameter, a register or a scratch buffer. */
  const char *function;
  bool auxiliary;
  size_t groups[3];
  const struct operand {
    int64_t source, index, size;
  } *operands;
  struct call call;
};

struct variant {
  struct text entry, jit;
  struct program guard, sizes;
  size_t guard_register;
  bool parallel;
  const int64_t *scratch_sizes; /* registers */
  size_t scratch_count, step_count;
  struct place *scratch;
  int64_t *counters;
  struct step *steps;
  struct code code;
  void *module;
  /* Under NOMP_CHECK: the loop for the host to run, encoded and then loaded. */
  struct reader replay_plan;
  struct variant *replay;
  const struct facts *facts;
  struct variant *next;
};

bool signature_decode(struct signature *signature, struct reader reader);
void signature_free(struct signature *signature);
bool variant_decode(struct variant *variant, struct reader reader);
void variant_free(struct variant *variant);
