/* Calls libnomp as generated host code does, with the kernels of handmade_compiler.py.
   The first argument names a scenario, which prints what the test compares. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nomp.h"
#include "nomp_pragma.h"

#define UPDATE(direction, array, start, end)                                                                 \
  nomp_pragma_update("user.c", 5, #array, array, start, end, sizeof *(array), NOMP_##direction)
#define UPDATE_WHOLE(direction, array)                                                                       \
  nomp_pragma_update("user.c", 5, #array, array, 0, 0, 0, NOMP_##direction)
#define LAUNCH(name, ...) launch(#name, (const volatile void *[]){__VA_ARGS__})
#define L(value) (&(long){value})

static void launch(const char *name, const volatile void *const *arguments) {
  struct nomp_site site = {"user.c", 6, {0}, (const char *[]){name, NULL}};
  memcpy(site.digest, name, strlen(name));
  nomp_pragma_launch(&site, arguments);
}

static void show(const char *what, const long *values, int count) {
  printf("%s", what);
  for (int k = 0; k < count; k++)
    printf(" %ld", values[k]);
  printf("\n");
}

static long x[8];
static char **words;

static void reset(void) {
  for (int k = 0; k < 8; k++)
    x[k] = k;
}

static void simple(void) {
  reset();
  UPDATE(TO, x, 0, 8);
  LAUNCH(add, x, L(8), L(10));
  UPDATE(FROM, x, 0, 8);
  UPDATE(FREE, x, 0, 8);
  show("simple", x, 8);
}

static void mappings(void) {
  reset();
  UPDATE(TO, x, 0, 8);
  LAUNCH(add, x, L(8), L(10));
  show("separate", x, 8);
  UPDATE(ALLOC, x, 0, 8);
  UPDATE(TO, x, 3, 4);
  UPDATE(FROM, x, 2, 6);
  show("partial", x, 8);
  UPDATE(FREE, x, 1, 2);

  reset();
  UPDATE(TO, x, 5, 7);
  LAUNCH(window, x, L(5), L(7));
  UPDATE(TO, x, 1, 3);
  LAUNCH(window, x, L(1), L(3));
  UPDATE(TO, x, 3, 5);
  long *inner = x + 6;
  UPDATE(ALLOC, inner, 0, 2);
  UPDATE(TO, inner, 1, 2);
  LAUNCH(window, x, L(1), L(8));
  UPDATE_WHOLE(FROM, x);
  show("merged", x, 8);
  UPDATE_WHOLE(FREE, inner);

  reset();
  UPDATE(TO, x, 0, 8);
  LAUNCH(blind, x + 4, L(2), L(10));
  LAUNCH(add, x + 1, L(1), L(20));
  UPDATE(FROM, x, 0, 8);
  show("interior", x, 8);

  long other[1], *nothing = NULL;
  UPDATE(TO, other, 0, 0);
  UPDATE(TO, nothing, 0, 0);
  LAUNCH(blind, other, L(0), L(1));
  LAUNCH(blind, nothing, L(0), L(1));
  LAUNCH(add, other + 1, L(0), L(1));
  UPDATE_WHOLE(FREE, other);
  nomp_pragma_finalize("user.c", 9);
  simple();
}

static void rows(void) {
  enum { ROWS = 300, WIDTH = 50 };
  static long grid[ROWS * WIDTH];
  for (long row = 0; row < ROWS; row++) {
    UPDATE(TO, grid, row * WIDTH, (row + 1) * WIDTH);
    LAUNCH(add, grid, L((row + 1) * WIDTH), L(1));
  }
  UPDATE_WHOLE(FROM, grid);
  show("rows", (long[]){grid[0], grid[WIDTH], grid[ROWS * WIDTH - 1]}, 3);
}

static void large(void) {
  long count = 5000003, wrong = 0, *big = malloc(count * sizeof *big);
  for (long k = 0; k < count; k++)
    big[k] = k;
  UPDATE(TO, big, 1, count);
  LAUNCH(window, big, L(count - 2), L(count));
  memset(big, 0, count * sizeof *big);
  UPDATE(FROM, big, 1, count);
  for (long k = 0; k < count; k++)
    wrong += big[k] != (k < count - 2 ? k : k + 100);
  show("large", &wrong, 1);
  UPDATE(FREE, big, 1, count);
  free(big);
}

static void residences(void) {
  reset();
  UPDATE(TO, x, 0, 8);
  long total = 100, table[2] = {1, 2}, bins[4] = {5, 5, 5, 5}, sizes[2] = {2, 1};
  LAUNCH(sum, x, L(8), &total);
  LAUNCH(sum, x, L(3), &total);
  show("result", &total, 1);
  UPDATE(TO, &total, 0, 1);
  total = 0;
  LAUNCH(sum, x, L(3), &total);
  show("mapped result", &total, 1);
  UPDATE(FROM, &total, 0, 1);
  UPDATE(FREE, &total, 0, 1);
  show("copied back", &total, 1);
  LAUNCH(bins, bins, L(1), L(3));
  show("range", bins, 4);

  LAUNCH(table, x, L(8), table);
  table[1] = 20;
  LAUNCH(table, x, L(8), table);
  UPDATE(FROM, x, 0, 8);
  show("constant", x, 4);

  reset();
  UPDATE(TO, x, 0, 8);
  LAUNCH(field, x, NULL, NULL);
  LAUNCH(field, x, &sizes[0], &sizes[1]);
  UPDATE(TO, sizes, 0, 2);
  sizes[0] = 8;
  LAUNCH(field, x, &sizes[0], &sizes[1]);
  LAUNCH(add, sizes, L(2), L(1));
  LAUNCH(field, x, &sizes[0], &sizes[1]);
  UPDATE(FREE, sizes, 0, 2);
  UPDATE(FROM, x, 0, 8);
  show("field", x, 4);

  x[0] = 0;
  UPDATE(TO, x, 0, 1);
  LAUNCH(triangle, x, L(3));
  UPDATE(FROM, x, 0, 1);
  show("host loops", x, 1);
}

static void variants(void) {
  UPDATE(TO, x, 0, 8);
  for (int turn = 0; turn < 2; turn++) {
    LAUNCH(guarded, x, L(4), L(0));
    LAUNCH(guarded, x, L(1), L(0));
    LAUNCH(jit, x, L(2), L(1));
    LAUNCH(jit, x, L(3), L(20));
  }
  UPDATE(FROM, x, 0, 8);
  show("variants", x, 5);
}

static void ticket(void) {
  UPDATE(TO, x, 0, 1);
  LAUNCH(ticket, x);
  UPDATE(FROM, x, 0, 1);
  show("ticket", x, 1);
}

static void formulas(void) {
  long a, b, out[17];
  while (scanf("%ld %ld", &a, &b) == 2) {
    LAUNCH(formulas, out, &a, &b);
    show("", out, 17);
  }
}

static void *hammer(void *argument) {
  long mine[4] = {0}, *total = argument;
  for (int turn = 0; turn < 200; turn++) {
    UPDATE(TO, mine, 0, 4);
    LAUNCH(add, mine, L(4), L(1));
    LAUNCH(sum, mine, L(4), total);
    UPDATE(FROM, mine, 0, 4);
    UPDATE(FREE, mine, 0, 4);
  }
  return NULL;
}

static void threads(void) {
  pthread_t all[4];
  long totals[4] = {0};
  for (int k = 0; k < 4; k++)
    pthread_create(&all[k], NULL, hammer, &totals[k]);
  for (int k = 0; k < 4; k++)
    pthread_join(all[k], NULL);
  show("threads", totals, 4);
}

static void team(void) {
  long size = 0;
  LAUNCH(team, &size);
  show("team", &size, 1);
}

static void forks(void) {
  strcmp(nomp_backend(), "cpu") ? simple() : team();
  fflush(stdout);
  if (!fork()) {
    alarm(100);
    team();
    simple();
    exit(0);
  }
  int status;
  wait(&status);
  printf("child %d\n", WIFEXITED(status) ? WEXITSTATUS(status) : -1);
  simple();
}

static volatile sig_atomic_t signals;
static void count_signal(int number) { signals += number == SIGCHLD; }

static void children(void) {
  signal(SIGCHLD, count_signal);
  errno = EDOM;
  UPDATE(TO, x, 0, 8);
  LAUNCH(add, x, L(8), L(10));
  printf("errno kept %d, ", errno == EDOM);
  printf("children %d, signals %d\n", waitpid(-1, NULL, WNOHANG | __WALL) >= 0, signals);
}

static void moves(void) {
  UPDATE(TO, x, 0, 8);
  if (chdir("/") == 0)
    simple();
}

static void closed(void) {
  for (int fd = 0; fd < 3; fd++)
    close(fd);
  simple();
  fflush(stdout);
  for (int fd = 0; fd < 64; fd++) /* as a daemon does */
    close(fd);
  long total = 0;
  UPDATE(TO, x, 0, 8);
  LAUNCH(sum, x, L(8), &total);
  exit(total == 108 ? 0 : 3);
}

static void many_jit_values(void) {
  UPDATE(TO, x, 0, 8);
  for (long k = 0; k < 1000; k++)
    LAUNCH(jit, x, L(1), &k);
}

static void adopts(void) {
  long alias[8] = {0};
  reset();
  UPDATE(TO, x, 0, 8);
  ptrdiff_t offset;
  nomp_device_buffer(x + 3, &offset);
  printf("offset %td, unmapped %d, ", offset, nomp_device_ptr(alias) == NULL);
  printf("queues %d, ", !!nomp_cuda_stream() + !!nomp_opencl_queue() + !strcmp(nomp_backend(), "cpu"));
  printf("adopted %d, ", nomp_adopt(alias, sizeof alias, nomp_device_ptr(x)));
  printf("again %d\n", nomp_get_err_no(nomp_adopt(alias, 8, nomp_device_ptr(x))));
  LAUNCH(add, alias, L(2), L(50));
  UPDATE(FREE, alias, 0, 8);
  UPDATE(FROM, x, 0, 8);
  show("shared", x, 3);
}

static void mistake(void) {
  const char *which = words[2];
  long *half = x + 4, *nothing = NULL;
  if (!strcmp(which, "unmapped"))
    LAUNCH(blind, x, L(1), L(1));
  if (!strcmp(which, "null"))
    LAUNCH(add, nothing, L(1), L(1));
  if (!strcmp(which, "huge"))
    UPDATE(ALLOC, x, 0, 1L << 56);
  if (!strcmp(which, "whole"))
    UPDATE_WHOLE(TO, x);
  UPDATE(TO, x, 0, 4);
  if (!strcmp(which, "from"))
    UPDATE(FROM, x, 2, 6);
  if (!strcmp(which, "free"))
    UPDATE(FREE, half, 0, 4);
  if (!strcmp(which, "straddles"))
    LAUNCH(bins, x, L(2), L(6));
  if (!strcmp(which, "pieces")) {
    UPDATE(TO, x, 6, 8);
    LAUNCH(blind, x, L(8), L(1));
  }
  UPDATE(TO, half, 0, 4);
  LAUNCH(add, x, L(8), L(1));
}

int main(int argc, char **argv) {
#define ENTRY(name)                                                                                          \
  {                                                                                                          \
    #name, name                                                                                              \
  }
  static const struct {
    const char *name;
    void (*run)(void);
  } all[] = {ENTRY(simple), ENTRY(mappings), ENTRY(rows),     ENTRY(large),   ENTRY(residences),
             ENTRY(ticket), ENTRY(variants), ENTRY(formulas), ENTRY(threads), ENTRY(many_jit_values),
             ENTRY(team),   ENTRY(forks),    ENTRY(children), ENTRY(moves),   ENTRY(closed),
             ENTRY(adopts), ENTRY(mistake)};
  words = argv;
  nomp_pragma_init("user.c", 1, argc, (const char *const *)argv);
  for (int at = 1; at < argc; at++)
    for (size_t k = 0; k < sizeof all / sizeof *all; k++)
      if (!strcmp(argv[at], all[k].name))
        all[k].run();
  return 0;
}
