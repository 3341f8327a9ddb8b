/* The data environment: reference counts, defaults, members, devices and the device routines. */
#include "expect.h"

#define N 8

static void one_count(void) {
  int a[N] = {1}, b[N] = {1};
#pragma omp target enter data map(to: a, b)
#pragma omp target enter data map(to: a[0:2], a[4:2])
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++) a[i] = b[i] = 5;
#pragma omp target exit data map(from: a)
  EXPECT(a[0], 1);
#pragma omp target exit data map(from: a)
  EXPECT(a[0], 5);
#pragma omp target data map(present, always, from: b[0:1])
  EXPECT(b[0], 1);
  EXPECT(b[0], 5);
  EXPECT(b[1], 0);
#pragma omp target data map(tofrom: b)
  {
#pragma omp target exit data map(delete: b)
    EXPECT(omp_target_is_present(b, 0), 0);
  }
  EXPECT(b[1], 0);
#pragma omp target enter data map(to: b)
#pragma omp target exit data map(release: b[1:0])
  EXPECT(omp_target_is_present(b, 0), 0);
}

static void defaults(void) {
  int scalar = 1, count = 0, kept = 0, a[N] = {0};
#pragma omp target data map(to: scalar)
  {
    scalar = 2;
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) {
      a[i] = scalar;
#pragma omp atomic
      count++;
    }
    EXPECT(a[1] + count, 2);
#pragma omp target defaultmap(tofrom: scalar) defaultmap(firstprivate: aggregate)
    kept = a[0] += scalar;
    EXPECT(kept, 3);
    EXPECT(a[0], 2);
  }
#pragma omp target defaultmap(to) map(from: kept)
  kept = a[0] = scalar = 7;
  EXPECT(kept + a[0] + scalar, 11);
}

struct grid {
  int n, cells[N], total;
};

static void members(struct grid *g) {
#pragma omp target enter data map(to: g->total)
#pragma omp target enter data map(to: g->cells[0:N])
  g->n = N, g->total = -1;
#pragma omp target
  for (int i = 0; i < g->n; i++) g->total += g->cells[i] = i;
  EXPECT(g->total + g->cells[1], -1);
#pragma omp target exit data map(from: g->total, g->cells[0:N])
  EXPECT(g->total, 28);
  EXPECT(g->cells[7], 7);
}

static void devices(int device, int offloads) {
  int a[N] = {0}, scalar = 1, on_host = -1, scratch = 3;
#pragma omp target data map(to: a)
  {
#pragma omp target device(device) if(target: offloads) map(from: on_host)
    {
      on_host = omp_is_initial_device();
#pragma omp parallel for private(scratch)
      for (int i = 0; i < N; i++) a[i] = scratch = 9;
      a[0] = scalar++ + scratch;
    }
    EXPECT(on_host, device == omp_get_initial_device() || !offloads);
    EXPECT(a[0], on_host ? 4 : 0);
    EXPECT(scalar, 1);
  }
}

static void routines(void) {
  int host = omp_get_initial_device(), rows[3][4], corner[2][2] = {{0}}, alias[12] = {0};
  int *memory = omp_target_alloc(sizeof rows, 0);
  EXPECT(omp_get_num_devices() + omp_get_device_num() + omp_is_initial_device(), 3);
  for (int i = 0; i < 12; i++) rows[i / 4][i % 4] = i;
  EXPECT(omp_target_memcpy(memory, rows, sizeof rows, 0, 0, 0, host), 0);
#pragma omp target teams distribute parallel for is_device_ptr(memory)
  for (int i = 0; i < 12; i++) memory[i] *= 2;
  size_t two[] = {2, 2}, origin[] = {0, 0}, offsets[] = {1, 2}, shape[] = {3, 4};
  EXPECT(omp_target_memcpy_rect(corner, memory, sizeof(int), 2, two, origin, offsets, two, shape, host, 0), 0);
  EXPECT(corner[0][1] * 100 + corner[1][0], 1420);
  EXPECT(omp_target_associate_ptr(alias, memory, 8 * sizeof(int), 4 * sizeof(int), 0), 0);
  EXPECT(omp_get_mapped_ptr(alias + 1, 0) == memory + 5, 1);
#pragma omp target exit data map(delete: alias[0:8])
#pragma omp target update from(alias[0:8])
  EXPECT(alias[0], 8);
  EXPECT(omp_target_disassociate_ptr(alias, 0), 0);
  EXPECT(omp_get_mapped_ptr(alias, 0) == NULL, 1);
  EXPECT(omp_target_memcpy(memory, rows, 4, 0, 0, 5, host) != 0, 1);
  omp_target_free(memory, 0);
  omp_set_default_device(host);
#pragma omp target enter data map(to: alias)
  EXPECT(omp_target_is_present(alias, 0), 0);
  omp_set_default_device(0);
}

static void dependences(void) {
  int x = 0, y = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task depend(out: x)
    {
      for (double start = omp_get_wtime(); omp_get_wtime() < start + 0.02;) continue;
      x = 3;
    }
#pragma omp target enter data map(to: x) depend(inout: x) nowait
#pragma omp target map(x, y) depend(in: x) depend(out: y) nowait
    y = 2 * x;
#pragma omp target exit data map(release: x) depend(inout: x) nowait
#pragma omp taskwait
#pragma omp taskgroup task_reduction(+: y)
#pragma omp target in_reduction(+: y)
    y += 10;
  }
  EXPECT(y, 16);
}

static void twice(int *a) {
#pragma omp parallel for
  for (int i = 0; i < N; i++) a[i] *= 2;
}

static void host_copies(void) {
  int a[N] = {1}, b[N] = {1}, blank[N] = {1};
#pragma omp target data map(to: a) map(from: blank)
  {
    twice(a), twice(blank);
    EXPECT(a[0], 2);
  }
  EXPECT(blank[0], 2);
#pragma nomp update(to: b[0, N])
  twice(b);
  EXPECT(b[0], 1);
#pragma nomp update(from: b[0, N])
#pragma nomp update(free: b[0, N])
  EXPECT(b[0], 2);
}

int main(void) {
  one_count(), defaults();
  members(&(struct grid){0, {0}, 0});
  devices(0, 1), devices(0, 0), devices(omp_get_initial_device(), 1);
  routines(), dependences(), host_copies();
  return failures;
}
