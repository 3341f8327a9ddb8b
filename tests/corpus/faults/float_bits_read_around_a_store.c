// Reads a float's bits with memcpy before and after a store that may hit it, and reports which bits changed.
#include <stdio.h>
#include <string.h>

#define N 100000
static float a[N][4];
static int stored[N], watched[N];
static unsigned changed[N];

int main(void) {
  for (int i = 0; i < N; i++)
    stored[i] = watched[i] = i % 4;
#pragma nomp update(to: a, stored, watched, changed)
#pragma nomp for
  for (int i = 0; i < N; i++) {
    unsigned before, after;
    memcpy(&before, &a[i][watched[i]], sizeof before);
    a[i][stored[i]] = 1.5f;
    memcpy(&after, &a[i][watched[i]], sizeof after);
    changed[i] = before ^ after;
  }
#pragma nomp update(from: changed)
  printf("%x\n", changed[5]);
  return 0;
}
