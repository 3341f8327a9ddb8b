// Output from parallel loops, in each dialect. An argument picks a way to end the program.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 60000, SIDE = 200 };
static double x[N];
static int next[N];

static void formats(const char *name) {
#pragma acc parallel loop
  for (int i = 0; i < N; i++) {
    if (i % 20011 != 7)
      continue;
    char word[] = {'a' + i % 26, 'b', 'c'};
    printf("%5d|%-6ld|%hhu|%#x|%zu|%c|%+.3f|%g|100%%|é\n", i, -(long)i, i, -i, sizeof x, word[0], x[i], 0.5f);
    printf("%*d|%.*f|%.*s|%.2s|", i % 9 - 5, 1, i % 3 - 1, x[i], i % 4, word, word);
    printf("%8s|%s|%s\n", name, "%d", i % 2 ? "odd" : "even");
    puts(name), putchar('.'), fputs("\n", stdout), (void)fflush(stdout);
    (void)(i > 7 && fprintf(stderr, "%s: %d\n", __func__, i));
  }
}

static int collatz(int n, int is_shown) {
  int steps = 0;
  for (; n > 1; steps++, n = n % 2 ? 3 * n + 1 : n / 2)
    if (is_shown)
      printf(" %d", n);
  return steps;
}

static void nested(void) {
  long total = 0;
#pragma omp parallel for reduction(+ : total)
  for (int row = SIDE - 1; row >= 0; row--) {
    if (row % 70 == 0)
      printf("row %d:", row);
    for (int column = 0; column < SIDE; column += 2)
      total += collatz(row % 7 + column % 5, row % 70 == 0 && column % 64 == 4);
    if (row % 70 == 0)
      printf("\n");
  }
  printf("total %ld\n", total);
}

static void columns(void) {
#pragma nomp update(to: x)
#pragma nomp for name("columns")
  for (int sweep = 0; sweep < 2; sweep++)
    for (int column = 0; column < SIDE; column++)
      for (int row = 0; row < SIDE; row++) {
        assert(x[row * SIDE + column] >= 0);
        if (++x[row * SIDE + column] > 995 && row % 60 == 4)
          printf("%d %d %d\n", sweep, row, column);
      }
#pragma nomp update(from: x)
#pragma nomp update(free: x)
}

static void guarded(int limit, int fails) {
#pragma omp target teams distribute parallel for map(tofrom : x) map(to : next)
  for (int i = 0; i < N; i++) {
    if (i % 10000 == 0)
      printf("at %d\n", i);
    assert(next[i] < N && "in range");
    if (i >= limit) {
      printf("%d is too far\n", i);
      if (fails)
        abort();
      exit(i % 100);
    }
    x[next[i]] = i;
  }
}

static void checked(void) {
#pragma nomp region
  for (int i = 0; i < N; i++) {
    if (x[i] < 0) {
      fprintf(stderr, "element %d is negative\n", i);
      exit(2);
    }
    x[i] = x[i] * x[i] / (1 + x[i]) + 1 / (2 + x[i]);
  }
}

static void tested(int n) {
#pragma acc parallel
  {
    assert(n > 0);
#pragma acc loop
    for (int i = 0; i < n; i++) x[i] += 1;
  }
}

static void flood(void) {
#pragma omp parallel for
  for (int i = 0; i < 100 * N; i++) printf("%d %d\n", i, i);
}

static void farewell(void) { puts("farewell"); }

int main(int argc, char **argv) {
  const char *ending = argc > 1 ? argv[1] : "";
  setvbuf(stdout, NULL, _IOLBF, 0);
  atexit(farewell);
  for (int i = 0; i < N; i++) x[i] = i % 1000 + 0.25, next[i] = N - 1 - i;
  if (!*ending)
    formats("name"), nested(), columns(), checked();
  if (!strcmp(ending, "assert"))
    next[31000] = next[52000] = 1 << 30;
  tested(strcmp(ending, "empty") ? N : 0);
  if (!strcmp(ending, "flood"))
    flood();
  guarded(strcmp(ending, "exit") && strcmp(ending, "abort") ? N : 25042, !strcmp(ending, "abort"));
  printf("done %.0f\n", x[5]);
  return 0;
}
