/* Uses nomp.h as programs written for upstream libnomp do. Prints each check that fails. */
#include <stdio.h>
#include <string.h>

#include "nomp-aux.h"
#include "nomp-mem.h"
#include "nomp.h"

static int checks;
#define EXPECT(condition) (checks++, (condition) ? 0 : printf("line %d: %s\n", __LINE__, #condition))
#define SUCCEEDS(call) EXPECT((call) == NOMP_SUCCESS)
#define FAILS(number, call) EXPECT(nomp_get_err_no(call) == NOMP_##number)

static const char *no_clauses[] = {NULL};

static void sessions_and_errors(void) {
  const char *unfinished[] = {"program", "--nomp-device"};
  EXPECT(nomp_finalize() == NOMP_FINALIZE_FAILURE);
  FAILS(USER_INPUT_IS_INVALID, nomp_init(2, unfinished));
  EXPECT(nomp_finalize() == NOMP_FINALIZE_FAILURE);
  SUCCEEDS(nomp_init(0, NULL));
  int error = nomp_init(0, NULL), x[4];
  FAILS(INITIALIZE_FAILURE, error);
  char *message = nomp_get_err_str(error);
  EXPECT(!strncmp(message, "[Error] ", 8) && strstr(message, "already initialized"));
  nomp_free(&message);
  EXPECT(!message && !nomp_get_err_str(0) && !nomp_copy_env("NOMP_NOT_SET", 9));
  FAILS(USER_MAP_OP_IS_INVALID, nomp_update(x, 0, 4, sizeof *x, NOMP_FROM));
  FAILS(USER_INPUT_IS_INVALID, nomp_run(-1));
  SUCCEEDS(nomp_update(x, 0, 4, sizeof *x, NOMP_ALLOC));
  SUCCEEDS(nomp_finalize_excluding_interpreter());
  FAILS(USER_LOG_ID_IS_INVALID, error);
  SUCCEEDS(nomp_init(0, NULL));
  FAILS(USER_MAP_OP_IS_INVALID, nomp_update(x, 0, 4, sizeof *x, NOMP_FREE));
}

static int jit_fill(int *id, const char *source, const char **clauses) {
  return nomp_jit(id, source, clauses, 2, "a", sizeof(int), NOMP_PTR, "n", sizeof(int), NOMP_INT);
}

static void refusals(void) {
  const char *fill = "void foo(int *a, int n) { for (int i = 0; i < n; i++) a[i] = i; }";
  int id = -1, a[4], n = 4;
  FAILS(USER_INPUT_IS_INVALID, jit_fill(&id, fill, (const char *[]){"name", "a", "b", NULL}));
  FAILS(USER_INPUT_IS_INVALID, jit_fill(&id, fill, (const char *[]){"transform", NULL, "tile", NULL}));
  FAILS(PY_CALL_FAILURE, jit_fill(&id, fill, (const char *[]){"transform", "absent", "tile", NULL}));
  FAILS(PY_CALL_FAILURE, jit_fill(&id, fill, (const char *[]){"transform", "schedules", "absent", NULL}));
  FAILS(LOOPY_CONVERSION_FAILURE, jit_fill(&id, "void foo(int *a, int n) { a[0] = n }", no_clauses));
  EXPECT(id == -1);
  SUCCEEDS(jit_fill(&id, fill, (const char *[]){"transform", "schedules", "tile", NULL}));
  SUCCEEDS(jit_fill(&id, "already has an id", no_clauses));
  FAILS(USER_MAP_PTR_IS_INVALID, nomp_run(id, a, &n));
  SUCCEEDS(nomp_update(a, 0, 4, sizeof *a, NOMP_ALLOC));
  SUCCEEDS(nomp_run(id, a, &n));
  SUCCEEDS(nomp_update(a, 0, 4, sizeof *a, NOMP_FROM));
  EXPECT(a[1] == 1 && a[3] == 3);
  SUCCEEDS(nomp_update(a, 0, 4, sizeof *a, NOMP_FREE));
}

static void reduction_with_a_fixed_value(void) {
  const char *source = "void foo(double *x, double scale, int unused, long n, double *sum) {\n"
                       "  for (long i = 0; i < n; i++) sum[0] += scale * x[i];\n"
                       "}";
  double *x = nomp_calloc(double, 100), scale = 0.5, sum = 99;
  long n = 100;
  int id = -1, unused = 0;
  for (int i = 0; i < n; i++)
    x[i] = i;
  SUCCEEDS(nomp_update(x, 0, n, sizeof *x, NOMP_TO));
  SUCCEEDS(nomp_jit(&id, source, (const char *[]){"reduce", "sum", "+", NULL}, 5, "x", sizeof x, NOMP_PTR,
                    "scale", sizeof scale, NOMP_FLOAT | NOMP_JIT, &scale, "unused", sizeof unused, NOMP_INT,
                    "n", sizeof n, NOMP_INT, "sum", sizeof sum, NOMP_FLOAT));
  for (int turn = 0; turn < 2; turn++) {
    SUCCEEDS(nomp_run(id, x, &unused, &n, &sum));
    EXPECT(sum == 2475);
  }
  nomp_free(&x);
}

int main(void) {
  sessions_and_errors();
  refusals();
  reduction_with_a_fixed_value();
  SUCCEEDS(nomp_sync());
  SUCCEEDS(nomp_finalize());
  printf("%d checks\n", checks);
  return 0;
}
