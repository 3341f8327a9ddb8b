// parallel: returns switches gotos
#include "check.h"

static int classify(int v) {
  if (v < 3) return -1;
  for (int d = 2; d * d <= v; d++)
    if (v % d == 0) return d;
  if (v > 20) {
    if (v % 2) return 100;
    v++;
  }
  return v;
}

static void bump(long *where, int by) {
  if (by % 3 == 0) return;
  *where += by;
}

static int twice(int v) { return 2 * v; }
static int apply(int (*function)(int), int v) { return function(v) + 1; }
static int later(int v);

int main(void) {
#pragma nomp update(to: out)
#pragma nomp for name("returns")
  for (int i = 0; i < N; i++) {
    if (i == 5) continue;
    out[i] = classify(i) + 1000 * apply(twice, i) + later(i);
    bump(&out[i], i);
    if (i % 2) {
      if (i % 3) continue;
      out[i] *= 2;
    }
    out[i]++;
  }
  show("returns");
#pragma nomp for name("switches")
  for (int i = 0; i < N; i++) {
    int total = 0;
    for (int j = 0; j < 4; j++) {
      switch ((i + j) % 8) {
        int shared;
      case 0: total += 1; break;
      case 1:
      case 2: total += 10; /* fall through */
      default: shared = j; total += 100 + shared; /* fall through */
      case 4:
        if (j == 2) break;
        total += 1000;
        break;
      case 5: continue;
      case 6: { int own = i; total += own; }
      }
      total *= 2;
    }
    do total -= 7; while (total > 900);
    do { if (i % 2) break; total++; } while (0);
    out[i] = total;
  }
  show("switches");
#pragma nomp for name("gotos")
  for (int i = 0; i < N; i++) {
    int a, b = 0;
    for (a = 0; a < 6; a++)
      for (b = 0; b < 6; b++)
        if (a * b == i) goto found;
    out[i] = -1;
    goto done;
  found:
    out[i] = 10 * a + b;
  done:;
  }
  show("gotos");
  return 0;
}

static const int defined_later[3] = {5, 6, 7};
static int later(int v) { return defined_later[v % 3] * 100000; }
