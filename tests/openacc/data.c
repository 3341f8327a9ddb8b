/* What the specification says of separate memories. The first argument picks a fault to commit. */
#include <assert.h>
#include <openacc.h>
#include <stdlib.h>
#include <string.h>

enum { N = 64 };

static int scale = 2;
#pragma acc declare copyin(scale)

static void increment(int *x, int n) {
#pragma acc parallel loop present(x[0:n])
  for (int i = 0; i < n; i++) x[i] += scale;
}

static int leave_early(int *x) {
#pragma acc data copy(x[0:N])
  {
    increment(x, N);
    return 1;
  }
}

static void reference_counts(int *x) {
  x[0] = 0;
#pragma acc enter data copyin(x[0:N])
#pragma acc enter data copyin(x[0:N])
  leave_early(x);
#pragma acc exit data copyout(x[0:N])
  assert(x[0] == 0 && acc_is_present(x, N * sizeof *x));
#pragma acc exit data copyout(x[0:N])
  assert(x[0] == 2 && !acc_is_present(x, sizeof *x));
  leave_early(x);
  assert(x[0] == 4);
  acc_copyin(x, N * sizeof *x), acc_copyin(x, N * sizeof *x);
#pragma acc exit data delete(x[0:N]) finalize
  assert(!acc_is_present(x, sizeof *x));
}

static void declared_scalar(int *x) {
  x[0] = 0, scale = 10;
  leave_early(x);
  assert(x[0] == 2);
#pragma acc update device(scale)
  leave_early(x);
  assert(x[0] == 12);
}

static void neighbours_stay_apart(int *x) {
#pragma acc enter data create(x[0:8]) create(x[8:8])
#pragma acc exit data delete(x[0:8])
  assert(!acc_is_present(x, 1) && acc_is_present(x + 8, 8 * sizeof *x));
#pragma acc exit data delete(x[8:8])
}

static void members(int *x) {
  struct { int n, *x; } s = {N, NULL};
  x[1] = 0;
#pragma acc enter data copyin(s)
  s.x = x;
#pragma acc enter data copyin(s.x[0:s.n])
#pragma acc kernels default(present)
  {
    s.n = 5;
    s.x[1] = 9;
  }
  assert(s.n == N && x[1] == 0);
#pragma acc exit data copyout(s.x[0:N])
#pragma acc exit data copyout(s)
  assert(s.n == 5 && s.x == x && x[1] == 9);
}

static void sections_of_rows(int *x) {
  int table[4][8] = {{0}}, *rows[2] = {x, x + N / 2};
  x[N / 2] = 0;
#pragma acc data copyin(table) copy(rows[0:2][0:8])
  {
    increment(&table[0][0], 32), increment(rows[1], 8);
#pragma acc update self(table[1:2][3:2])
  }
  assert(table[1][3] == scale && table[2][4] == scale && !table[1][5] && !table[2][2] && x[N / 2] == scale);
}

static void device_pointers(int *x) {
  int *device = acc_malloc(N * sizeof *device), *seen;
  memset(x, 0, N * sizeof *x);
  acc_memcpy_to_device(device, x, N * sizeof *x);
#pragma acc parallel loop deviceptr(device)
  for (int i = 0; i < N; i++) device[i] += i;
  acc_map_data(x, device, N * sizeof *x);
  increment(x, N);
#pragma acc host_data use_device(x)
  seen = x;
  assert(seen == device && acc_hostptr(device + 1) == x + 1);
  acc_unmap_data(x);
  acc_memcpy_from_device(x, device + 3, sizeof *x);
  assert(x[0] == 3 + scale);
  acc_free(device);
  seen = acc_copyin(x, N * sizeof *x);
  assert(seen != x && seen == acc_deviceptr(x));
#pragma acc parallel loop deviceptr(seen)
  for (int i = 1; i < N; i++) seen[i] = x[i - 1] + 1;
#pragma acc exit data copyout(x)
  assert(x[N - 1] == x[0] + N - 1);
}

static int device_answer(void) { return 1; }

#pragma acc routine seq bind(device_answer)
static int answer(void) { return 2; }

static void copies_for_the_region(int *x) {
  int scalar = 1, is_on_device = 0, total = 0;
  x[0] = 4;
#pragma acc serial firstprivate(x[0:N], scalar) copy(is_on_device, total)
  {
    x[0] += scalar++;
    total = x[0] + scalar + answer();
    is_on_device = acc_on_device(acc_device_not_host);
  }
  assert(scalar == 1 && x[0] == 4 && total == 8 && device_answer() == 1 && is_on_device && acc_on_device(acc_device_host));
}

static void addresses_as_integers(int *x) {
  size_t at[4];
  memset(x, 0, N * sizeof *x);
#pragma acc data copy(x[0:N])
  {
    for (int i = 0; i < 4; i++) at[i] = i == 1 ? 0 : (size_t)acc_deviceptr(x + 2 * i);
#pragma acc parallel loop
    for (int i = 0; i < 4; i++)
      if (at[i]) *(int *)at[i] = i + 1;
  }
  assert(x[0] == 1 && x[2] == 0 && x[6] == 4);
}

static void commit(const char *fault, int *x) {
  if (!strcmp(fault, "absent")) increment(x, N);
  if (!strcmp(fault, "device")) acc_set_device_num(1, acc_get_device_type());
  if (!strcmp(fault, "vendor")) acc_set_device_num(0, acc_device_radeon);
  if (!strcmp(fault, "partial")) {
#pragma acc enter data create(x[0:8])
#pragma acc enter data create(x[4:8])
  }
  if (!strcmp(fault, "underived")) {
    x = (int *)4096;
#pragma acc parallel loop
    for (int i = 0; i < N; i++) x[x[i]] = 0;
  }
}

int main(int argc, char **argv) {
  int *x = calloc(N, sizeof *x);
  if (argc > 1) commit(argv[1], x);
  assert(_OPENACC == 202211 && acc_get_num_devices(acc_get_device_type()) == 1);
  reference_counts(x);
  declared_scalar(x);
  neighbours_stay_apart(x);
  members(x);
  sections_of_rows(x);
  device_pointers(x);
  addresses_as_integers(x);
  copies_for_the_region(x);
  free(x);
  return 0;
}
