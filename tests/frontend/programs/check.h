// Each kernel fills `out`; show() prints a digest of it and clears it.
#include <stdio.h>
#include <string.h>

enum { N = 24, ROOM = 256 };
static long out[ROOM];

static void show(const char *name) {
#pragma nomp update(from: out)
  unsigned long digest = 0;
  for (int k = 0; k < ROOM; k++) digest = digest * 1000003u + (unsigned long)out[k];
  printf("%s %ld %ld %ld %lu\n", name, out[0], out[1], out[N - 1], digest);
  memset(out, 0, sizeof out);
#pragma nomp update(to: out)
}
