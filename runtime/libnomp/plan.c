#include "plan.h"

enum op {
  LITERAL,
  INPUT,
  COUNTER,
  ADD,
  SUB,
  MUL,
  FLOOR_DIV,
  DIV,
  SHIFT_LEFT,
  BIT_AND,
  BIT_OR,
  BIT_XOR,
  LEAST,
  GREATEST,
  LESS,
  EQUAL,
  SELECT,
};

static int64_t extreme(bool negative) { return negative ? INT64_MIN : INT64_MAX; }

/* Exactly `nomp.kernels.formula.apply`: results saturate, and dividing by zero gives zero. */
static int64_t apply(enum op op, int64_t a, int64_t b) {
  int64_t result;
  switch (op) {
  case ADD:
    return __builtin_add_overflow(a, b, &result) ? extreme(a < 0) : result;
  case SUB:
    return __builtin_sub_overflow(a, b, &result) ? extreme(a < 0) : result;
  case MUL:
    return __builtin_mul_overflow(a, b, &result) ? extreme((a < 0) != (b < 0)) : result;
  case FLOOR_DIV:
  case DIV:
    if (b == 0 || (a == INT64_MIN && b == -1))
      return b ? INT64_MAX : 0;
    return a / b - (op == FLOOR_DIV && a % b && (a < 0) != (b < 0));
  case SHIFT_LEFT:
    return __builtin_mul_overflow(a, (uint64_t)1 << MIN(MAX(b, 0), 63), &result) ? extreme(a < 0) : result;
  case BIT_AND:
    return a & b;
  case BIT_OR:
    return a | b;
  case BIT_XOR:
    return a ^ b;
  case LEAST:
    return MIN(a, b);
  case GREATEST:
    return MAX(a, b);
  case LESS:
    return a < b;
  default:
    return a == b;
  }
}

void evaluate(const struct program *program, size_t from, const int64_t *inputs, const int64_t *counters) {
  int64_t *registers = program->registers;
  for (size_t k = from; k < program->count; k++) {
    struct instruction next = program->code[k];
    registers[k] = next.op == LITERAL   ? next.a
                   : next.op == INPUT   ? inputs[next.a]
                   : next.op == COUNTER ? counters[next.a]
                   : next.op == SELECT  ? registers[registers[next.a] ? next.b : next.c]
                                        : apply((enum op)next.op, registers[next.a], registers[next.b]);
  }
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

static struct program read_program(struct reader *reader) {
  struct program program;
  program.steady = read_size(reader);
  program.count = read_size(reader);
  program.code = read_items(reader, &program.count, sizeof *program.code);
  program.registers = allocate(program.count, sizeof *program.registers);
  return program;
}

static void read_parameter(struct reader *reader, struct parameter *parameter) {
  parameter->label = read_blob(reader).at;
  parameter->line = (int)read_word(reader);
  parameter->residence = (enum residence)read_word(reader);
  parameter->size = read_size(reader);
  parameter->integer = (enum integer)read_word(reader);
  parameter->jit = read_word(reader);
  parameter->read = read_word(reader);
  parameter->written = read_word(reader);
  parameter->direct = read_word(reader);
  parameter->derived = read_size(reader);
  for (int k = 0; k < 2; k++)
    parameter->possible[k] = read_size(reader);
  for (int k = 0; k < 2; k++)
    parameter->certain[k] = read_size(reader);
}

bool signature_decode(struct signature *signature, struct reader reader) {
  signature->name = read_blob(&reader).at;
  signature->annotated = read_word(&reader);
  signature->ranges = read_program(&reader);
  signature->count = read_size(&reader);
  signature->parameters = allocate(signature->count, sizeof *signature->parameters);
  for (size_t k = 0; k < signature->count; k++)
    read_parameter(&reader, &signature->parameters[k]);
  return !reader.broken && !bytes_left(reader);
}

void signature_free(struct signature *signature) {
  text_free(&signature->entry);
  free(signature->ranges.registers);
  free(signature->parameters);
  *signature = (struct signature){0};
}

static void read_step(struct reader *reader, struct step *step) {
  if ((step->repeats = read_word(reader))) {
    step->counter = read_size(reader);
    step->start = read_size(reader);
    step->stop = read_size(reader);
    step->length = read_size(reader);
    return;
  }
  step->function = read_blob(reader).at;
  step->auxiliary = read_word(reader);
  for (int axis = 0; axis < 3; axis++)
    step->groups[axis] = read_size(reader);
  for (int axis = 0; axis < 3; axis++)
    step->call.local[axis] = read_word(reader);
  step->call.count = read_size(reader);
  step->operands = read_items(reader, &step->call.count, sizeof *step->operands);
  step->call.arguments = allocate(step->call.count, sizeof *step->call.arguments);
  step->call.pointers = allocate(step->call.count, sizeof *step->call.pointers);
}

bool variant_decode(struct variant *variant, struct reader reader) {
  variant->guard = read_program(&reader);
  variant->guard_register = read_size(&reader);
  variant->sizes = read_program(&reader);
  variant->parallel = read_word(&reader);
  variant->counters = allocate(read_size(&reader), sizeof *variant->counters);
  variant->scratch_count = read_size(&reader);
  variant->scratch_sizes = read_items(&reader, &variant->scratch_count, sizeof *variant->scratch_sizes);
  variant->scratch = allocate(variant->scratch_count, sizeof *variant->scratch);
  variant->step_count = read_size(&reader);
  variant->steps = allocate(variant->step_count, sizeof *variant->steps);
  for (size_t k = 0; k < variant->step_count; k++)
    read_step(&reader, &variant->steps[k]);
  variant->code.options = read_blob(&reader).at;
  struct reader code = read_blob(&reader);
  variant->code.bytes = code.at;
  variant->code.size = bytes_left(code);
  return !reader.broken && !bytes_left(reader);
}

void variant_free(struct variant *variant) {
  if (variant->replay)
    variant_free(variant->replay);
  if (variant->module)
    backend->unload(variant->module);
  for (size_t k = 0; k < variant->step_count; k++) {
    free(variant->steps[k].call.arguments);
    free(variant->steps[k].call.pointers);
  }
  text_free(&variant->entry);
  text_free(&variant->jit);
  free(variant->guard.registers);
  free(variant->sizes.registers);
  free(variant->counters);
  free(variant->scratch);
  free(variant->steps);
  free(variant);
}
