// Kernels stand in old-style functions and call them. Arguments are promoted, and a missing type is `int`.
// flags: -std=gnu89 -w
// parallel: scaled counted
#include <stdio.h>
#define N 50000

static double out[N];
total;
static offset = 3, *nowhere;
double sqrt();

static double scale(x, by, shift)
float x;
/* A comment so long that the preprocessor writes a line marker.








*/
register by;
char shift;
{
  return x * by + shift;
}

twice(k) { auto t = 2.5; return t * k; }

static apply(function, k) int (*function)(); { const one = 1; return function(k) + one; }

fill(a, n, factor)
double a[];
register n;
float factor;
{
  register i;
#pragma nomp update(to: a[0, n])
#pragma nomp for name("scaled")
  for (i = 0; i < n; i++) a[i] = scale(0.1 * i, twice(offset), 300) * factor + sqrt(4.0) + later(i);
#pragma nomp update(from: a[0, n])
}

main() {
  int i;
  fill(out, N, 0.3);
#pragma nomp for name("counted") reduce(total, +)
  for (i = 0; i < N; i++) total += apply(twice, i % 5);
  printf("%.9f %d\n", out[N - 1], total);
  return 0;
}

later(k) short k; { return k; }
