/* The public C API of nomp.h, which returns errors instead of ending the program. */
#include <stdarg.h>

#include "kernels.h"
#include "session.h"

/* One of `nomp_jit`'s arguments. `fixed` holds the value of one marked NOMP_JIT. */
struct declared {
  char *name, reduction;
  size_t size;
  int type;
  void *fixed;
  const void *given;
};

struct function {
  struct kernel *kernel;
  struct declared *declared;
  size_t count, *declared_for; /* for each parameter of the signature */
  const void **arguments;
};

static struct function *functions;
static size_t function_count, error_count;
static struct error {
  int number;
  char *message;
} *errors;

static void function_free(struct function *function) {
  for (size_t k = 0; k < function->count; k++) {
    free(function->declared[k].name);
    free(function->declared[k].fixed);
  }
  free(function->declared);
  free(function->declared_for);
  free(function->arguments);
}

void api_forget(void) {
  while (function_count)
    function_free(&functions[--function_count]);
  while (error_count)
    free(errors[--error_count].message);
}

int api_leave(int status) {
  if (status) {
    char *message = formatted("[Error] %s:%d %s", failure.file, failure.line, failure.message.data);
    say(ERRORS, "%s", message);
    errors = reallocate(errors, error_count + 1, sizeof *errors);
    errors[error_count++] = (struct error){status, message};
    status = (int)error_count;
  }
  session_unlock();
  return status;
}

int nomp_init(int argc, const char **argv) {
  session_lock();
  return api_leave(backend ? fail(NOMP_INITIALIZE_FAILURE, "libnomp is already initialized.")
                           : session_begin(argc, argv));
}

int nomp_finalize(void) {
  session_lock();
  if (backend)
    return api_leave(session_end());
  session_unlock();
  return NOMP_FINALIZE_FAILURE;
}

int nomp_finalize_excluding_interpreter(void) { return nomp_finalize(); }

static int update(void *base, size_t start, size_t end, size_t size, nomp_map_direction_t direction) {
  TRY(session_require());
  if (direction != NOMP_ALLOC && direction != NOMP_TO && direction != NOMP_FROM && direction != NOMP_FREE)
    return fail(NOMP_USER_INPUT_IS_INVALID, "%d is not a map direction", (int)direction);
  if (!size || start > INT64_MAX || end > INT64_MAX)
    return fail(NOMP_USER_INPUT_IS_INVALID, "cannot map elements [%zu, %zu) of %zu bytes each", start, end,
                size);
  return mappings_update("the array", (uintptr_t)base, (int64_t)start, (int64_t)end, size, (int)direction);
}

int nomp_update(void *base, size_t start, size_t end, size_t size, nomp_map_direction_t direction) {
  session_lock();
  return api_leave(update(base, start, end, size, direction));
}

static int read_declarations(struct function *function, int count, va_list list) {
  function->declared = allocate((size_t)MAX(count, 0), sizeof *function->declared);
  for (int k = 0; k < count; k++) {
    const char *name = va_arg(list, const char *);
    size_t size = va_arg(list, size_t);
    int flags = va_arg(list, int), type = flags & ~NOMP_JIT;
    const void *value = flags & NOMP_JIT ? va_arg(list, const void *) : NULL;
    if (!name || (flags & NOMP_JIT && (!value || type == NOMP_PTR)) ||
        (type != NOMP_INT && type != NOMP_UINT && type != NOMP_FLOAT && type != NOMP_PTR))
      return fail(NOMP_USER_INPUT_IS_INVALID,
                  "argument %d of nomp_jit needs a name, a size and a type, and "
                  "with NOMP_JIT the address of a scalar",
                  k + 1);
    function->declared[function->count++] = (struct declared){
        .name = formatted("%s", name),
        .size = size,
        .type = type,
        .fixed = value ? memcpy(allocate(size, 1), value, size) : NULL,
    };
  }
  return 0;
}

static struct declared *find_declared(const struct function *function, const char *name) {
  for (size_t k = 0; k < function->count; k++)
    if (!strcmp(function->declared[k].name, name))
      return &function->declared[k];
  return NULL;
}

static int check_clause(struct function *function, const char *const *clause) {
  bool reduces = !strcmp(clause[0], "reduce");
  if (!reduces && strcmp(clause[0], "transform") && strcmp(clause[0], "annotate"))
    return fail(NOMP_USER_INPUT_IS_INVALID, "unknown clause `%s`: expected transform, annotate or reduce",
                clause[0]);
  if (!clause[1] || !clause[2])
    return fail(NOMP_USER_INPUT_IS_INVALID, "the clause `%s` needs two strings after it", clause[0]);
  if (!reduces)
    return 0;
  struct declared *target = find_declared(function, clause[1]);
  if (!target || target->type == NOMP_PTR || (target->size != 4 && target->size != 8) ||
      (strcmp(clause[2], "+") && strcmp(clause[2], "*")))
    return fail(NOMP_PY_CALL_FAILURE,
                "cannot reduce `%s` with `%s`: it must be an argument declared as a number "
                "of 4 or 8 bytes, and the operator + or *",
                clause[1], clause[2]);
  target->reduction = clause[2][0];
  return 0;
}

static int describe_function(struct text *json, struct function *function, const char *source,
                             const char **clauses) {
  text_printf(json, "{\"source\":");
  text_json(json, source);
  text_printf(json, ",\"clauses\":[");
  for (const char **clause = clauses; clause && *clause; clause += 3) {
    TRY(check_clause(function, clause));
    for (int k = 0; k < 3; k++) {
      text_printf(json, k ? "," : clause == clauses ? "[" : ",[");
      text_json(json, clause[k]);
    }
    text_printf(json, "]");
  }
  text_printf(json, "],\"jit\":[");
  for (size_t k = 0; k < function->count; k++)
    if (function->declared[k].fixed) {
      text_printf(json, json->data[json->size - 1] == '[' ? "" : ",");
      text_json(json, function->declared[k].name);
    }
  text_printf(json, "]}");
  return 0;
}

static int match_parameters(struct function *function) {
  const struct signature *signature = &function->kernel->signature;
  function->declared_for = allocate(signature->count, sizeof *function->declared_for);
  function->arguments = allocate(signature->count, sizeof *function->arguments);
  for (size_t k = 0; k < signature->count; k++) {
    const struct parameter *parameter = &signature->parameters[k];
    const struct declared *declared = find_declared(function, parameter->label);
    if (!declared)
      return fail(NOMP_USER_INPUT_IS_INVALID, "nomp_jit was not told of the parameter `%s` of `%s`",
                  parameter->label, signature->name);
    bool is_scalar = parameter->residence == BY_VALUE || declared->reduction;
    if (is_scalar && (declared->type == NOMP_PTR || declared->size != parameter->size))
      return fail(NOMP_USER_INPUT_IS_INVALID,
                  "`%s` is a number of %zu bytes in the source of `%s`, but was not "
                  "declared so to nomp_jit",
                  parameter->label, parameter->size, signature->name);
    function->declared_for[k] = (size_t)(declared - function->declared);
  }
  return 0;
}

static int compile(struct function *function, const char *source, const char **clauses) {
  struct text json = {0};
  int status = describe_function(&json, function, source, clauses);
  status = status ? status : kernel_from_function(&json, "", &function->kernel);
  text_free(&json);
  TRY(status);
  function->kernel->missed = false; /* its first launch counts the miss */
  kernel_end_lookup(function->kernel);
  return match_parameters(function);
}

static int jit(int *id, const char *source, const char **clauses, int count, va_list list) {
  if (!id || (*id < 0 && !source))
    return fail(NOMP_USER_INPUT_IS_INVALID, "nomp_jit needs the address of an id, and the kernel's source");
  if (*id >= 0)
    return 0;
  TRY(session_require());
  struct function function = {0};
  int status = read_declarations(&function, count, list);
  if (status || (status = compile(&function, source, clauses))) {
    function_free(&function);
    return status;
  }
  functions = reallocate(functions, function_count + 1, sizeof *functions);
  functions[function_count] = function;
  *id = (int)function_count++;
  return 0;
}

int nomp_jit(int *id, const char *source, const char **clauses, int count, ...) {
  va_list list;
  va_start(list, count);
  session_lock();
  int status = api_leave(jit(id, source, clauses, count, list));
  va_end(list);
  return status;
}

/* Through this API a reduction replaces the old value, so it starts from the operator's identity. */
static void reset_reduction(const struct declared *target) {
  int identity = target->reduction == '*';
  void *value = (void *)target->given;
  if (target->type == NOMP_FLOAT && target->size == 4)
    *(float *)value = (float)identity;
  else if (target->type == NOMP_FLOAT)
    *(double *)value = identity;
  else if (target->size == 4)
    *(int32_t *)value = identity;
  else
    *(int64_t *)value = identity;
}

static int run(int id, va_list list) {
  if (id < 0 || (size_t)id >= function_count)
    return fail(NOMP_USER_INPUT_IS_INVALID, "%d is not the id of a kernel from nomp_jit", id);
  TRY(session_require());
  const struct function *function = &functions[id];
  for (size_t k = 0; k < function->count; k++) {
    struct declared *declared = &function->declared[k];
    declared->given = declared->fixed ? declared->fixed : va_arg(list, const void *);
    if (!declared->given && declared->type != NOMP_PTR)
      return fail(NOMP_USER_INPUT_IS_INVALID, "the address of `%s` is null", declared->name);
    if (!declared->reduction)
      continue;
    if (mapping_overlapping(range_from((uintptr_t)declared->given, 0, (int64_t)declared->size)))
      return fail(NOMP_USER_MAP_PTR_IS_INVALID, "the reduction variable `%s` must not be mapped",
                  declared->name);
    reset_reduction(declared);
  }
  for (size_t k = 0; k < function->kernel->signature.count; k++)
    function->arguments[k] = function->declared[function->declared_for[k]].given;
  int status;
  ON_A_FIT_BACKEND(status, kernel_launch(function->kernel, function->arguments));
  return status;
}

int nomp_run(int id, ...) {
  va_list list;
  va_start(list, id);
  session_lock();
  int status = api_leave(run(id, list));
  va_end(list);
  return status;
}

int nomp_sync(void) {
  session_lock();
  int status = session_require();
  return api_leave(status ? status : device_sync());
}

int nomp_get_err_no(unsigned id) {
  session_lock();
  int number = id >= 1 && id <= error_count ? errors[id - 1].number : NOMP_USER_LOG_ID_IS_INVALID;
  session_unlock();
  return number;
}

char *nomp_get_err_str(unsigned id) {
  session_lock();
  char *message = id >= 1 && id <= error_count ? formatted("%s", errors[id - 1].message) : NULL;
  session_unlock();
  return message;
}

char *nomp_copy_env(const char *name, size_t limit) {
  const char *value = getenv(name);
  return value ? strndup(value, limit) : NULL;
}
