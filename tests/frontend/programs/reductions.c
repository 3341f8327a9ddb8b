// parallel: spellings targets inner atomics
#include <math.h>
#include <stdbool.h>
#include "check.h"

#define MAX(a, b) ((a) > (b) ? (a) : (b))
static int smaller(int a, int b) {
  if (a < b) return a;
  return b;
}
struct totals { long sum; int count; };
static int last_seen;

int main(void) {
  int v[N], histogram[5] = {1, 1, 1, 1, 1};
  for (int i = 0; i < N; i++) v[i] = (i * 37 + 11) % 53 - 20;
  long sum = 5, chain = 0, product = 1;
  int count = 0, high = -99, low = 99, guarded = -99, any = 0, chosen = 0;
  unsigned char mask = 255;
  bool all = true, found = false;
  float single = 0.5f, peak = 0;
#pragma nomp update(to: out, v)
#pragma nomp for name("spellings") reduce(sum, +) reduce(chain, +) reduce(product, *) reduce(count, +) \
    reduce(high, max) reduce(low, min) reduce(guarded, max) reduce(any, ||) reduce(mask, &) reduce(all, &&) \
    reduce(found, ||) reduce(single, +) reduce(peak, max) reduce(chosen, +)
  for (int i = 0; i < N; i++) {
    sum -= v[i];
    chain = v[i] + chain + 2 - i;
    product *= i % 5 ? 1 : 3;
    count++;
    high = MAX(high, v[i]);
    low = smaller(low, v[i] * 2);
    if (i % 2 && guarded < v[i]) guarded = v[i];
    any = any || v[i] > 30;
    mask &= v[i] | 0x51;
    all = all && v[i] > -50;
    if (v[i] == 28) found = true;
    single += 0.25 * v[i];
    peak = fmax(peak, (float)v[i]);
    chosen = v[i] > 0 ? chosen + i : chosen;
  }
  printf("%ld %ld %ld %d %d %d %d %d\n", sum, chain, product, count, high, low, guarded, any);
  printf("%d %d %d %.2f %.2f %d\n", mask, all, found, single, peak, chosen);
  struct totals totals = {1, 2}, other = {3, 4}, *through = &other;
  long *pointer = &sum;
#pragma nomp for name("targets") reduce("histogram[0, 5]", "+") reduce("totals.sum", "+") \
    reduce(through->count, "+") reduce("pointer", "+")
  for (int i = 0; i < N; i++) {
    histogram[(v[i] + 20) % 5]++;
    totals.sum += v[i] * totals.count;
    through->count += i;
    pointer[0] += i;
  }
  printf("%d %d %ld %d %ld\n", histogram[0], histogram[4], totals.sum, other.count, sum);
#pragma nomp for name("inner") reduce("part", "+")
  for (int i = 0; i < N; i++) {
    long part = i;
    for (int j = 0; j < N; j++) part += v[j] * i;
    part *= 2;
    out[i] = part;
  }
  show("inner");
  float mass[2] = {0, 0};
#pragma nomp update(to: mass)
#pragma nomp for name("atomics")
  for (int i = 0; i < N; i++) {
#pragma nomp atomic
    out[i % 3] -= v[i];
#pragma nomp atomic
    out[3] |= 1L << i;
#pragma nomp atomic
    mass[i % 2] += 0.5 * v[i];
  }
#pragma nomp update(from: mass)
  printf("%.1f %.1f\n", mass[0], mass[1]);
  show("atomics");
#pragma nomp for name("global")
  for (int i = 0; i < N; i++)
    if (v[i] > 10) last_seen = i;
  printf("%d\n", last_seen);
  return 0;
}
