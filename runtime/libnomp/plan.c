#include "plan.h"

/* `sources` are the instructions that read an input or a counter. Only the `varying` ones, which depend on a
   source that has ever changed, are computed more than once. */
struct history {
  bool has_results, *varies, *is_wide;
  size_t *sources, source_count, *varying, varying_count;
};

static bool fits(wide value) { return value == (int64_t)value; }

/* A division of 128 bits is a library call. */
static wide quotient(wide a, wide b) {
  if (b > 0 && fits(a) && fits(b))
    return (int64_t)a / (int64_t)b;
  return b ? a / b : 0;
}

/* Exactly `nomp.kernels.ir.formula.compute`. */
static wide apply(enum op op, wide a, wide b) {
  wide result;
  if (op == OP_OR_ELSE)
    return a == OVERFLOWED ? b : a;
  if (a == OVERFLOWED || b == OVERFLOWED)
    return OVERFLOWED;
  switch (op) {
  case OP_ADD:
    return __builtin_add_overflow(a, b, &result) ? OVERFLOWED : result;
  case OP_SUB:
    return __builtin_sub_overflow(a, b, &result) ? OVERFLOWED : result;
  case OP_SHIFT_LEFT:
    b = (wide)1 << MIN(MAX(b, 0), 63);
    /* fall through */
  case OP_MUL:
    return __builtin_mul_overflow(a, b, &result) ? OVERFLOWED : result;
  case OP_FLOOR_DIV:
  case OP_DIV:
    result = quotient(a, b);
    return result - (op == OP_FLOOR_DIV && b && result * b != a && (a < 0) != (b < 0));
  case OP_BIT_AND:
    return a & b;
  case OP_BIT_OR:
    return a | b;
  case OP_BIT_XOR:
    return a ^ b;
  case OP_MIN:
    return MIN(a, b);
  case OP_MAX:
    return MAX(a, b);
  case OP_LESS:
    return a < b;
  default:
    return a == b;
  }
}

static wide execute(struct instruction next, const wide *exact, const int64_t *inputs,
                    const int64_t *counters) {
  switch (next.op) {
  case OP_LITERAL:
    return (wide)next.b * ((wide)1 << 64) + (uint64_t)next.a;
  case OP_INPUT:
    return inputs[next.a];
  case OP_COUNTER:
    return counters[next.a];
  case OP_SELECT:
    return exact[next.a] == OVERFLOWED ? OVERFLOWED : exact[exact[next.a] ? next.b : next.c];
  default:
    return apply((enum op)next.op, exact[next.a], exact[next.b]);
  }
}

static int64_t nearest_that_fits(wide value) {
  if (__builtin_expect(fits(value), true))
    return (int64_t)value;
  return value == OVERFLOWED ? 0 : value < 0 ? INT64_MIN : INT64_MAX;
}

static bool is_source(struct instruction next) { return next.op == OP_INPUT || next.op == OP_COUNTER; }

/* From now on, this source and all that depends on it are computed again. */
static void note_varying(const struct program *program, size_t source) {
  struct history *history = program->history;
  history->varies[source] = true;
  history->varying_count = 0;
  for (size_t k = 0; k < program->count; k++) {
    struct instruction next = program->code[k];
    if (next.op != OP_LITERAL && !is_source(next))
      history->varies[k] = history->varies[next.a] || history->varies[next.b] ||
                           (next.op == OP_SELECT && history->varies[next.c]);
    if (history->varies[k])
      history->varying[history->varying_count++] = k;
  }
}

/* Returns `count` if no source has changed. */
static size_t first_changed(const struct program *program, size_t from, const int64_t *inputs,
                            const int64_t *counters) {
  const struct history *history = program->history;
  size_t first = program->count;
  for (size_t at = history->source_count, k; at-- && (k = history->sources[at]) >= from;) {
    const struct instruction *next = &program->code[k];
    if ((next->op == OP_INPUT ? inputs : counters)[next->a] == program->registers[k])
      continue;
    if (!history->varies[k])
      note_varying(program, k);
    first = k;
  }
  return first;
}

/* The usual operations, several times faster in 64 bits. False for any other, or if the result is wider. */
static inline bool apply_narrow(enum op op, int64_t a, int64_t b, int64_t *result) {
  switch (op) {
  case OP_ADD:
    return !__builtin_add_overflow(a, b, result);
  case OP_SUB:
    return !__builtin_sub_overflow(a, b, result);
  case OP_MUL:
    return !__builtin_mul_overflow(a, b, result);
  case OP_MIN:
    return *result = MIN(a, b), true;
  case OP_MAX:
    return *result = MAX(a, b), true;
  case OP_LESS:
    return *result = a < b, true;
  case OP_EQUAL:
    return *result = a == b, true;
  case OP_OR_ELSE:
    return *result = a, true;
  default:
    return false;
  }
}

static __attribute__((noinline)) void compute_wide(const struct program *program, size_t k, const int64_t *inputs,
                                                   const int64_t *counters) {
  wide value = program->exact[k] = execute(program->code[k], program->exact, inputs, counters);
  program->registers[k] = nearest_that_fits(value);
  program->history->is_wide[k] = !fits(value);
}

static inline void compute(const struct program *program, size_t k, const int64_t *inputs,
                           const int64_t *counters) {
  const struct instruction *next = &program->code[k];
  bool *is_wide = program->history->is_wide;
  int64_t *registers = program->registers, result;
  if (next->op == OP_LITERAL || is_source(*next) || is_wide[next->a] || is_wide[next->b] ||
      !apply_narrow((enum op)next->op, registers[next->a], registers[next->b], &result)) {
    compute_wide(program, k, inputs, counters);
    return;
  }
  program->exact[k] = registers[k] = result;
  is_wide[k] = false;
}

void evaluate(const struct program *program, size_t from, const int64_t *inputs, const int64_t *counters) {
  struct history *history = program->history;
  if (!history->has_results) {
    for (size_t k = 0; k < program->count; k++)
      compute(program, k, inputs, counters);
    history->has_results = true;
    return;
  }
  size_t first = first_changed(program, from, inputs, counters);
  const size_t *at = history->varying, *end = at + (first < program->count ? history->varying_count : 0);
  for (; at < end; at++)
    if (*at >= first)
      compute(program, *at, inputs, counters);
}

static const void *read_items(struct reader *reader, size_t *count, size_t size) {
  const char *items = reader->at;
  if (*count > bytes_left(*reader) / size) {
    reader->broken = true;
    *count = 0;
  }
  reader->at += *count * size;
  return items;
}

int64_t read_word(struct reader *reader) {
  size_t count = 1;
  const int64_t *word = read_items(reader, &count, sizeof *word);
  return count ? *word : 0;
}

static size_t read_size(struct reader *reader) { return (size_t)read_word(reader); }

struct reader read_blob(struct reader *reader) {
  static const int64_t nothing;
  size_t size = read_size(reader), words = size / 8 + 1;
  const char *bytes = read_items(reader, &words, 8);
  return words ? (struct reader){bytes, bytes + size, false}
               : (struct reader){(const char *)&nothing, (const char *)&nothing, true};
}

void append_blob(struct text *text, const void *bytes, size_t size) {
  text_append(text, &(int64_t){(int64_t)size}, 8);
  text_append(text, bytes, size);
  text_append(text, &(int64_t){0}, 8 - size % 8);
}

/* Each *_FIELDS list expands to these, which read from `reader` to the members of `into`. */
#define WORD(member) into->member = read_word(reader);
#define WORDS(member, length)                                                                                \
  _Static_assert(COUNT(into->member) == length, #member);                                                    \
  for (size_t k = 0; k < length; k++)                                                                        \
    WORD(member[k])
#define TEXT(member) into->member = read_blob(reader).at;
#define BYTES(member, size)                                                                                  \
  {                                                                                                          \
    struct reader blob = read_blob(reader);                                                                  \
    into->member = blob.at;                                                                                  \
    into->size = bytes_left(blob);                                                                           \
  }
#define TABLE(member, count, width)                                                                          \
  WORD(count)                                                                                                \
  into->member = read_items(reader, &into->count, width * sizeof(int64_t));
#define RECORD(member, record) read_##record(reader, &into->member);
#define RECORDS(member, count, record)                                                                       \
  WORD(count)                                                                                                \
  into->member = allocate(into->count, sizeof *into->member);                                                \
  for (size_t k = 0; k < into->count; k++)                                                                   \
    RECORD(member[k], record)

static void read_program(struct reader *reader, struct program *into) {
  PROGRAM_FIELDS
  into->registers = allocate(into->count, sizeof *into->registers);
  into->exact = allocate(into->count, sizeof *into->exact);
  struct history *history = into->history = allocate(1, sizeof *history);
  history->varies = allocate(into->count, sizeof *history->varies);
  history->is_wide = allocate(into->count, sizeof *history->is_wide);
  history->varying = allocate(into->count, sizeof *history->varying);
  history->sources = allocate(into->count, sizeof *history->sources);
  for (size_t k = 0; k < into->count; k++)
    if (is_source(into->code[k]))
      history->sources[history->source_count++] = k;
}

static void program_free(struct program *program) {
  free(program->registers);
  free(program->exact);
  if (!program->history)
    return;
  free(program->history->varies);
  free(program->history->is_wide);
  free(program->history->varying);
  free(program->history->sources);
  free(program->history);
}

static void read_use(struct reader *reader, struct use *into) { USE_FIELDS }

static void read_parameter(struct reader *reader, struct parameter *into) { PARAMETER_FIELDS }

static void read_signature(struct reader *reader, struct signature *into) { SIGNATURE_FIELDS }

bool signature_decode(struct signature *signature, struct reader reader) {
  read_signature(&reader, signature);
  return !reader.broken && !bytes_left(reader);
}

void signature_free(struct signature *signature) {
  text_free(&signature->entry);
  program_free(&signature->ranges);
  for (size_t k = 0; k < signature->count; k++)
    free(signature->parameters[k].stores);
  free(signature->parameters);
  *signature = (struct signature){0};
}

static void read_step(struct reader *reader, struct step *into) {
  WORD(kind)
  switch (into->kind) {
  case STEP_REPEAT:
    REPEAT_FIELDS
    break;
  case STEP_RUN:
    RUN_FIELDS
    into->call.arguments = allocate(into->call.count, sizeof *into->call.arguments);
    into->call.pointers = allocate(into->call.count, sizeof *into->call.pointers);
  }
}

static void read_slowdown(struct reader *reader, struct slowdown *into) { SLOWDOWN_FIELDS }

static void read_message(struct reader *reader, struct message *into) { MESSAGE_FIELDS }

static void read_variant(struct reader *reader, struct variant *into) {
  VARIANT_FIELDS
  into->counters = allocate(into->counter_count, sizeof *into->counters);
  into->scratch = allocate(into->scratch_count, sizeof *into->scratch);
}

bool variant_decode(struct variant *variant, struct reader reader) {
  read_variant(&reader, variant);
  return !reader.broken && !bytes_left(reader);
}

void variant_free(struct variant *variant) {
  if (variant->replay)
    variant_free(variant->replay);
  for (size_t k = 0; k < variant->step_count; k++)
    graph_free(&variant->steps[k].graph);
  if (variant->module)
    runner_of(variant)->unload(variant->module);
  for (size_t k = 0; k < variant->step_count; k++) {
    free(variant->steps[k].call.arguments);
    free(variant->steps[k].call.pointers);
  }
  text_free(&variant->entry);
  text_free(&variant->jit);
  program_free(&variant->guard);
  program_free(&variant->sizes);
  free(variant->slowdowns);
  free(variant->messages);
  free(variant->counters);
  free(variant->scratch);
  free(variant->steps);
  free(variant);
}

static void read_choice(struct reader *reader, struct choice *into) { CHOICE_FIELDS }

static void read_stored_plan(struct reader *reader, struct stored_plan *into) { STORED_PLAN_FIELDS }

static void read_built_in(struct reader *reader, struct built_in *into) { BUILT_IN_FIELDS }

bool built_in_decode(struct built_in *built_in, struct reader reader) {
  read_built_in(&reader, built_in);
  return !reader.broken && !bytes_left(reader);
}

void built_in_discard(struct built_in *built_in) {
  for (size_t k = 0; k < built_in->choice_count; k++)
    program_free(&built_in->choices[k].tests);
  text_free(&built_in->note);
  free(built_in->choices);
  free(built_in->plans);
  free(built_in);
}
