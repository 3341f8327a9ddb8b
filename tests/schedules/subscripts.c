// Subscripts that take some algebra. Each kernel named `near_*` is one element short of being parallel.
#include <math.h>
#include <stddef.h>
#include <stdio.h>

enum { SIZE = 4000 };
static double data[SIZE];

static void report(void) {
#pragma nomp update(from: data)
  double sum = 0;
  for (int i = 0; i < SIZE; i++) sum += data[i] * (1 + i % 13);
  printf("%.12e\n", sum);
}

static void coordinates(size_t nx, size_t ny, size_t nz, int ld, double *a) {
#pragma nomp for name("coordinates")
  for (size_t t = 0; t < nx * ny * nz; t++) a[(t % nx * ny + t / nx % ny) * nz + t / (nx * ny)] += t;
  int width = nx;
#pragma nomp for name("near_coordinates")
  for (int t = 0; t < 100; t++) a[t / width * ld + t % width] += t;
}

static void planes(int nx, int ny, double *a) {
  int size = nx * ny;
#pragma nomp for name("planes")
  for (int y = 0; y < ny; y++)
    for (int x = 0; x < nx; x++) a[size + y * nx + x] += a[y * nx + x];
  size--;
#pragma nomp for name("near_planes")
  for (int t = 0; t < nx * ny; t++) a[size + t / nx * nx + t % nx] += a[t]++;
}

static void periodic(int n, int m, const double *u, double *v) {
#pragma nomp for name("periodic")
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) v[i * m + j] = u[(i + 1) % n * m + (j ? j - 1 : m - 1)];
  v--;
#pragma nomp for name("near_periodic")
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) v[i * m + j] = u[(i == n - 1 ? 0 : i + 1) * m + (j + m - 1) % m] + 1;
}

static void running_index(int n, int m, double *a) {
  size_t k = 5;
#pragma nomp for name("running_index") parallel("i")
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < m; j++) a[k++] += j;
    for (int j = n; j < m; j++) a[k++] = -1;
    k++;
  }
  double largest = 0;
#pragma nomp for name("nested_maximum") reduce("largest", "max")
  for (int i = 0; i < 1e2; i++) largest = fmax(fmax(largest, a[i]), 2 * a[i + 100]);
  printf("%g\n", largest);
}

int main(void) {
  for (int i = 0; i < SIZE; i++) data[i] = i * 37 % 101;
#pragma nomp update(to: data)
  coordinates(7, 5, 3, 6, data);
  report();
  planes(20, 13, data);
  report();
  periodic(20, 13, data, data + 20 * 13);
  report();
  running_index(20, 13, data);
  report();
}
