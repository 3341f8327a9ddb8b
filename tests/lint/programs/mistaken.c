// Each marked line must draw its rule, and no other line any.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { int n; double *x, *y; } Field;
#define TWICE(n, out, in) _Pragma("nomp for") for (int i = 0; i < (n); i++) out[i] = 2 * in[i]
static double global[32];

static void callee_reads_unmapped(int n, double *out, const double *in) {
#pragma nomp for
  for (int i = 0; i < n; i++) out[i] = in[i]; // error: never-mapped
}
static double callee_reads_stale(int n, const double *a) {
  double s = 0;
  for (int i = 0; i < n; i++) s += a[i]; // warning: stale-host
  return s;
}
static void through_calls(int n) {
  double *a = calloc(n, sizeof *a), *b = calloc(n, sizeof *b);
#pragma nomp update(alloc: b[0, n])
  callee_reads_unmapped(n, b, a);
  printf("%f", callee_reads_stale(n, b));
}
static void after_free(void) {
  double a[8] = {0}, b[8] = {0}, *c = calloc(8, sizeof *c);
#pragma nomp update(to: a, b, c[0, 8])
#pragma nomp update(free: a, b)
  TWICE(8, c, a); // error: use-after-free
#pragma nomp update(from: b) // error: use-after-free
  free(c);
#pragma nomp update(from: c[0, 8]) // error: use-after-free
}
static void never_mapped(void) {
  double a[8] = {0};
#pragma nomp update(from: a[0, 8]) // error: never-mapped
#pragma nomp update(free: global) // error: never-mapped
}
static void allocated_only(int n) {
  double *a = calloc(n, sizeof *a), *b = calloc(n, sizeof *b), *c = calloc(n, sizeof *c);
  int bins[4] = {0};
#pragma nomp update(alloc: a[0, n], b[0, n], c[0, n], bins)
#pragma nomp for
  for (int i = 0; i < n; i++) a[i] += 1; // error: uninitialised-read
#pragma nomp for
  for (int i = 1; i < n - 1; i++) b[i] = a[i];
#pragma nomp for
  for (int i = 0; i < n; i++) {
#pragma nomp atomic
    bins[(int)a[i] % 4]++; // warning: uninitialised-read
  }
#pragma nomp update(from: b[0, n])
  printf("%f", b[0]); // warning: uninitialised-read
}
static void stale_on_device(int n, int steps) {
  double *a = calloc(n, sizeof *a), *b = calloc(n, sizeof *b), *c = calloc(n, sizeof *c);
#pragma nomp update(to: a[0, n], b[0, n], c[0, n])
  memset(c, 1, n * sizeof *c);
  TWICE(n, b, c); // warning: stale-device
  for (int s = 0; s < steps; s++) {
    TWICE(n, b, a); // warning: stale-device
    a[0] = s;
  }
}
static void results_overwritten(void) {
  double a[8] = {0}, b[8] = {0};
#pragma nomp update(to: a, b)
  TWICE(8, a, b);
  a[0] = 1;
#pragma nomp update(to: a)
  TWICE(8, b, a); // warning: stale-device
}
static void stale_on_host(int n, int steps) {
  double *u = calloc(n, sizeof *u), *v = calloc(n, sizeof *v), *w = calloc(n, sizeof *w), copy[8];
#pragma nomp update(to: u[0, n], v[0, n], w[0, n])
  for (int s = 0; s < steps; s++) {
    TWICE(n, v, u);
    double *t = u;
    u = v, v = t;
  }
#pragma nomp update(from: v[0, n])
  printf("%f", u[n / 2]); // warning: stale-host
  for (int s = 0; s < 1000; s++) {
    TWICE(n, w, w);
    if (s % 100 == 99) printf("%f", w[0]); // warning: stale-host
  }
  TWICE(n, v, v);
#pragma nomp update(from: v[0, n - 1])
  memcpy(copy, v + n - 8, sizeof copy); // warning: stale-host
}
static void fields(Field *f) {
#pragma nomp update(to: f->x[0, f->n], f->y[0, f->n])
  TWICE(f->n, f->y, f->x);
#pragma nomp update(from: f->x[0, f->n])
#pragma nomp update(free: f->x, f->y)
  fwrite(f->y, sizeof(double), f->n, stdout); // warning: stale-host
}
static void ranges(int n) {
  double *a = malloc(n * sizeof *a), *b = malloc(n), grid[4][6], vla[n];
#pragma nomp update(alloc: a[4, 2], a[n, n])
#pragma nomp update(alloc: a[0, n + 1]) // error: range-past-end
#pragma nomp update(alloc: b[0, n]) // error: range-past-end
#pragma nomp update(alloc: grid[0, 4 * 6]) // error: range-past-end
#pragma nomp update(alloc: vla[1, n + 1]) // error: range-past-end
}
static void bounds(int n) {
  double a[8] = {0}, *b = calloc(n, sizeof *b), *c = calloc(n, sizeof *c), d[8] = {0};
#pragma nomp update(to: a, b[0, n], c[0, n - 1], d[0, 4])
#pragma nomp for
  for (int i = 0; i <= 8; i++) a[i] = 0; // error: out-of-bounds
#pragma nomp for
  for (int i = 0; i < n - 1; i++) c[i] = b[i - 1]; // error: out-of-bounds
#pragma nomp for
  for (int i = 0; i < n; i++) c[i] = 0; // error: outside-mapping
#pragma nomp update(from: d[0, 8]) // error: outside-mapping
#pragma nomp for
  for (int i = 0; i < 8; i++) {
    double own[3];
    for (int k = 0; k <= 3; k++) own[k] = k; // error: out-of-bounds
    a[i] = own[i % 3];
  }
}
static void repeated(int n, int steps) {
  double *a = calloc(n, sizeof *a), *b = calloc(n, sizeof *b);
#pragma nomp update(to: b[0, n])
  for (int s = 0; s < steps; s++) {
#pragma nomp update(to: a[0, n]) // warning: redundant-transfer
    TWICE(n, b, a);
#pragma nomp update(from: b[0, n]) // warning: redundant-transfer
  }
}
static void freed_in_a_loop(int steps) {
  double a[8] = {0};
#pragma nomp update(to: a)
  for (int s = 0; s < steps; s++) {
    TWICE(8, a, a); // warning: use-after-free
#pragma nomp update(free: a) // warning: use-after-free
  }
}
static void conditional_kernel(int n) {
  double a[8] = {0};
#pragma nomp update(to: a)
  if (n > 3) TWICE(8, a, a);
  printf("%f", a[0]); // warning: stale-host
}
static void converging(int n) {
  double *u = calloc(n, sizeof *u), *v = calloc(n, sizeof *v), *w = calloc(n, sizeof *w), grid[6][7] = {0};
#pragma nomp update(to: u[0, n], v[0, n], w[0, n], grid)
  while (1) {
    TWICE(n, v, u);
    double *t = u;
    u = v, v = t;
    if (getchar() == 'q') break;
  }
  for (double *p = u; p < u + n; p++) printf("%f", *p); // warning: stale-host
  for (int i = 0; i < n; i++) scanf("%lf", &w[i]);
  TWICE(n, v, w); // warning: stale-device
  for (int i = 0; i < 6; i++) grid[i][0] = 1;
#pragma nomp for
  for (int i = 1; i < 5; i++)
    for (int j = 1; j < 6; j++) v[i * 7 + j] = grid[i][j - 1]; // warning: stale-device
#pragma nomp finalize
#pragma nomp update(from: grid) // error: use-after-free
}
void called_from_other_files(int n, double *a) {
  TWICE(n, a, a);
  printf("%f", a[0]); // warning: stale-host
}

int main(int argc, char **argv) {
  if (argc < 3) return 1;
  int n = atoi(argv[1]), m = atoi(argv[2]);
  Field f = {n, calloc(n, sizeof(double)), calloc(n, sizeof(double))};
  through_calls(n), after_free(), never_mapped(), allocated_only(n), stale_on_device(n, m), results_overwritten();
  stale_on_host(n, m), fields(&f), ranges(n), bounds(n), repeated(n, m), freed_in_a_loop(m), conditional_kernel(n);
  converging(n);
  return 0;
}
