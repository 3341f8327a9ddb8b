// The `reduce` step, here through `gemv`, takes the sums that the `reduce` clause takes.
// parallel: terms narrow choice best every wrapping
// flags: -fwrapv
#include <math.h>
#include <stdio.h>

enum { N = 300 };
static int a[N * N], b[N], y[N];

#define PRAGMA(text) _Pragma(#text)
#define ROWS(label, type, first, sum)                     \
  PRAGMA(nomp for name(#label) gemv(i, k))                \
  for (int i = 0; i < N; i++) {                           \
    type s = first;                                       \
    for (int k = 0; k < N; k++) sum;                      \
    y[i] = s;                                             \
  }                                                       \
  PRAGMA(nomp update(from : y[0, N]))                     \
  show(#label)

static void show(const char *label) {
  unsigned hash = 0;
  for (int i = 0; i < N; i++) hash = hash * 31 + y[i];
  printf("%s %u\n", label, hash);
}

int main(void) {
  for (int i = 0; i < N * N; i++) a[i] = i * 7919 % 1009 - 2;
  for (int i = 0; i < N; i++) b[i] = i % 17;
#pragma nomp update(to : a[0, N * N], b[0, N], y[0, N])
  ROWS(terms, double, 0, s = s + a[i * N + k] + b[k]);
  ROWS(narrow, short, 1, s = b[k] + s - a[i * N + k]);
  ROWS(choice, int, 0, s = b[k] > 3 ? s + a[i * N + k] : s);
  ROWS(best, int, -5, if (b[k] > 15 && a[i * N + k] > s) s = a[i * N + k]);
  ROWS(every, int, 7, s = s && a[i * N + k] >= 0);
  ROWS(wrapping, int, 0, s = s + a[i * N + k] * 2000000 + 2000000000);
  return 0;
}
