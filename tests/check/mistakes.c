// One mistake for each name given as the argument. Its line is marked with that name.
#include <math.h>
#include <nomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 100 };
static double a[N], b[N];
static int where[N];

static void twice(const double *from, double *to) {
#pragma nomp for name("twice")
  for (int i = 0; i < N; i++)
    to[i] = 2 * from[i]; // stale, unset, lost, merged
}

static void scatter(void) {
#pragma nomp for independent(i)
  for (int i = 0; i < N; i++)
    b[where[i]] += a[i]; // race, outside
}

int main(int argc, char **argv) {
  const char *name = argv[argc - 1];
#define IS(word) !strcmp(name, word)
  for (int i = 0; i < N; i++)
    a[i] = i, where[i] = N - 1 - i;
  if (IS("race") || IS("script"))
    where[60] = where[7];
  if (IS("outside"))
    where[3] = N;
#pragma nomp update(to: where, b)
  if (IS("unset")) {
#pragma nomp update(alloc: a)
#pragma nomp update(to: a[0, 40])
  } else if (IS("merged")) {
#pragma nomp update(to: a[50, N])
    a[77] = -1;
#pragma nomp update(to: a[0, 50])
  } else {
#pragma nomp update(to: a)
  }
  if (IS("stale"))
    a[17] = -1;
  twice(a, b);
  if (IS("lost"))
    return 0;
  if (IS("script")) {
#pragma nomp for transform("spread", "over_threads")
    for (int i = 0; i < N; i++)
      b[where[i]] = a[i]; // script
  } else {
    scatter();
  }
  if (IS("field")) {
    struct scale { double factor; } *s = calloc(1, sizeof *s);
#pragma nomp update(to: s[0, 1])
    s->factor = 3;
#pragma nomp for
    for (int i = 0; i < N; i++)
      b[i] *= s->factor; // field
  }
  if (IS("overwritten"))
    b[5] = -1;
#pragma nomp update(from: b[0, N]) // overwritten
  printf("%g\n", b[0]);
}
