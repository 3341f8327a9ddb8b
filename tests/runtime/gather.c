// Repeats a large gather, and then changes one thing that decides its subscripts.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 200000 };
static int column[N], is_used[N];
static double x[N], y[N];

static void gather(const double *from, int shift) {
#pragma nomp for name("gather")
  for (int i = 0; i < N; i++) {
    int at = column[i] + shift;
    if (is_used[i])
      y[i] += from[at];
  }
}

int main(int argc, char **argv) {
  const char *change = argv[argc - 1];
  for (int i = 0; i < N; i++)
    column[i] = i == 7 ? N : i * 7 % N, is_used[i] = i != 7, x[i] = i;
#pragma nomp update(to: column, is_used, x, y)
  for (int turn = 0; turn < 4; turn++)
    gather(x, 0);
  if (!strcmp(change, "upload")) {
    column[5] = -1;
#pragma nomp update(to: column[5, 6])
  } else if (!strcmp(change, "guard")) {
#pragma nomp for
    for (int i = 0; i < N; i++)
      is_used[i] = 1;
  }
  gather(x + !strcmp(change, "pointer"), !strcmp(change, "scalar"));
#pragma nomp update(from: y)
  printf("%g\n", y[100]);
  return 0;
}
