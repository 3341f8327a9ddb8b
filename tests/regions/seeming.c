// Loops that a region runs in parallel although their text, or the bounds on their subscripts, suggest otherwise.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 40000, SIDE = 200 };
static unsigned char bytes[N];
static int ids[N], shifts[2] = {-1, 1};
static float first[N], second[N];

static void histogram(long *bins) {
  for (int y = 0; y < SIDE; y++)
    for (int x = 0; x < SIDE; x++) bins[bytes[y * SIDE + x]] += x;
}

static void classes(int counts[3]) {
  for (int i = 0; i < N; i++) {
    if (bytes[i] < 2) counts[0]++;
    else --counts[1 + ids[i] % 2];
  }
}

static void ranks(int *seen) {
  for (int i = 0; i < N; i++) ids[i] += seen[bytes[i]]++;
}

static void weights(float *bins) {
  for (int i = 0; i < N; i++) bins[bytes[i]] += first[i] / 3;
}

static void look_up(const float *table, float *to) {
  for (int i = 0; i < N; i++) to[i] = table[bytes[i]];
}

static void look_up_in_place(const float *table, float *to) {
  for (int i = 0; i < N - 4; i++) to[i] = table[bytes[i]] + 1;
}

static void wrap_around(const float *from, float *to) {
  for (int i = 0; i < N; i++) to[i] = from[(i + shifts[0] + N) % N] + from[(i + shifts[1] + N) % N];
}

static void tie_break(const float *cost) {
  float best = 5;
  int where = -1, at = -1;
  for (int i = 0; i < N; i++) {
    if (cost[i] < best) best = cost[i], where = ids[i], at = i;
    else if (cost[i] == best && ids[i] < where) where = ids[i], at = i;
  }
  printf("%d %d %d\n", !!signbit(best), where, at);
}

static void tie_by_index(const float *cost) {
  int at = 0;
  for (int i = 0; i < N; i++) {
    if (cost[i] > cost[at]) at = i;
    else if (cost[i] == cost[at] && ids[i] < ids[at]) at = i;
  }
  printf("%d\n", at);
}

static int halvings(int x) {
  int count = 0;
  while (x % 2 == 0) x /= 2, count++;
  return count;
}

static void walks(long *total) {
  for (int i = 1; i < N; i++)
    if (halvings(i) > 2) *total += 1;
}

typedef float (*curve)(float);

// The parameter has a function's name.
static void map(float *a, float halved(float)) {
  for (int i = 0; i < N; i++) a[i] = halved(a[i]);
}

static float slope(curve f, float x) { return (*f)(x + 1) - f(x); }

static void slopes(float *a, curve f) {
  for (int i = 0; i < N; i++) a[i] += slope(f, a[i]);
}

static float halved(float x) { return x / 2; }
static float raised(float x) { return x + first[7]; }
static float recursive(float x) { return x < 20 ? x : recursive(x - 20); }

int main(void) {
  float *table = calloc(10, sizeof *table), *out = calloc(N, sizeof *out), sums[10] = {0};
  long *bins = calloc(10, sizeof *bins);
  int counts[3] = {0}, seen[10] = {0};
  for (int i = 0; i < N; i++) bytes[i] = i * 7 % 10, ids[i] = N - i + i * 31 % 997, first[i] = i % 13;
  for (int i = 0; i < 10; i++) table[i] = i < 2 ? NAN : i % 3;
  table[3] = -0.0f;
#pragma nomp region
  {
    histogram(bins), walks(bins + 3), classes(counts), weights(sums), look_up(table, out);
    tie_break(out), tie_by_index(first), ranks(seen);
    out[0] = 0, tie_break(out);
    wrap_around(first, second), wrap_around(second, first), look_up_in_place(second, second + 4);
    map(second, halved), map(second, recursive), map(second, sqrtf), map(second, raised);
    slopes(second, raised), slopes(second, halved);
  }
  printf("%ld %d %d %d %d %.3f\n", bins[3], counts[0], counts[1], counts[2], ids[N - 1], sums[4]);
  printf("%g %g %g %g\n", out[N - 1], first[0], second[5], second[N - 1]);
}
