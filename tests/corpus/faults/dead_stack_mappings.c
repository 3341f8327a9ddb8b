// A mapping ends with the automatic variable that it was made for, and captures no later one.
#include <stdio.h>

static double data[64];

static void scale(int n, double *x) {
#pragma nomp update(to: x[0, n])
#pragma nomp for
  for (int i = 0; i < n; i++)
    x[i] = 7 + i;
}

__attribute__((noinline)) static void leave_own_mapping(void) {
  double scratch[512];
#pragma nomp update(alloc: scratch)
#pragma nomp for
  for (int i = 0; i < 512; i++)
    scratch[i] = 99;
}

__attribute__((noinline)) static void leave_callees_mapping(void) {
  double scratch[512] = {0};
  scale(512, scratch);
}

static void add_into(double *total) {
#pragma nomp for reduce("total", "+")
  for (int i = 0; i < 64; i++)
    total[0] += data[i];
}

__attribute__((noinline)) static void sum(void) {
  double plain = 1, pointed = 2, bins[2] = {3, 4};
#pragma nomp for reduce("plain", "+") reduce(bins[0, 2], "+")
  for (int i = 0; i < 64; i++) {
    plain += data[i];
    bins[i % 2] += data[i];
  }
  add_into(&pointed);
  printf("%g %g %g %g\n", plain, pointed, bins[0], bins[1]);
}

int main(void) {
  for (int i = 0; i < 64; i++)
    data[i] = i;
#pragma nomp update(to: data)
  for (int round = 0; round < 2; round++) {
    leave_own_mapping();
    sum();
    leave_callees_mapping();
    sum();
  }
  return 0;
}
