/* Directives beside the program's own CUDA work. The argument names the case. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (printf("line %d failed\n", __LINE__), exit(2)))
enum { N = 1000 };
static double host[N];

static void count_up(double *d, int first, int last) {
#pragma acc parallel loop deviceptr(d)
  for (int i = first; i < last; i++)
    d[i] = i;
}

static double sum(const double *d, int n) {
  double total = 0;
#pragma omp target teams distribute parallel for is_device_ptr(d) reduction(+ : total) map(tofrom : total)
  for (int i = 0; i < n; i++)
    total += d[i];
  return total;
}

struct table {
  int length, order[N];
  double *values;
};

static void pointers(void) {
  for (int n = N; n <= 1000 * N; n *= 10) { /* the driver hands out the same addresses again */
    double *d;
    REQUIRE(!cudaMalloc((void **)&d, n * sizeof *d));
    count_up(d, 0, n);
    REQUIRE(sum(d, n) == n * (n - 1.0) / 2 && sum(d + 10, 2) == 21);
    count_up(d - 1, 1, n + 1);
    acc_memcpy_from_device(host, d + 5, sizeof *d);
    REQUIRE(host[0] == 6 && !cudaFree(d));
  }
  double *managed, *pooled;
  REQUIRE(!cudaMallocManaged((void **)&managed, sizeof host, cudaMemAttachGlobal));
  count_up(managed, 0, N);
  REQUIRE(managed[N - 1] == N - 1);
  REQUIRE(!cudaMallocAsync((void **)&pooled, sizeof host, 0));
  count_up(pooled, 0, N);

  struct table table = {.length = N, .values = pooled}, *t;
  for (int i = 0; i < N; i++)
    table.order[i] = N - 1 - i;
  REQUIRE(!cudaMalloc((void **)&t, sizeof table) && !cudaMemcpy(t, &table, sizeof table, cudaMemcpyDefault));
#pragma acc parallel loop deviceptr(t) copyout(host) default(present)
  for (int i = 0; i < t->length; i++)
    host[i] = t->values[t->order[i]];
  REQUIRE(host[1] == N - 2);
}

static void increment(void) {
#pragma nomp for
  for (int i = 0; i < N; i++)
    host[i] += 1;
}

static void round_trip(void) {
  double before = host[7], total = 0;
#pragma nomp update(to: host)
  increment();
#pragma nomp for reduce(total, +)
  for (int i = 0; i < N; i++)
    total += host[i];
#pragma nomp update(from: host)
  REQUIRE(host[7] == before + 1 && total == N * host[7]);
}

static void context(void) {
  CUcontext own, current;
#if CUDA_VERSION >= 13000
  REQUIRE(!cuInit(0) && !cuCtxCreate(&own, NULL, 0, 0));
#else
  REQUIRE(!cuInit(0) && !cuCtxCreate(&own, 0, 0));
#endif
  round_trip();
  REQUIRE(!cuCtxGetCurrent(&current) && current == own);
  size_t bytes = 32 << 20;
  char *large = calloc(bytes, 1);
#pragma nomp update(to: large[0, bytes])
#pragma nomp finalize
  REQUIRE(!cuCtxGetCurrent(&current) && current == own);
}

static void reset(void) {
  round_trip();
  REQUIRE(!cudaDeviceReset());
  round_trip();
  REQUIRE(!cudaDeviceReset());
  double *d;
  REQUIRE(!cudaMalloc((void **)&d, sizeof host));
#pragma nomp update(free: host)
  count_up(d, 0, N);
  round_trip();
  REQUIRE(sum(d, 3) == 3 && !cudaDeviceReset());
}

static void finalize(void) {
  round_trip();
  REQUIRE(!cudaDeviceReset());
#pragma nomp finalize
  round_trip();
}

static void lost(void) {
  round_trip();
  REQUIRE(!cudaDeviceReset());
  increment();
}

int main(int argc, char **argv) {
  const char *names[] = {"pointers", "context", "reset", "finalize", "lost"};
  void (*cases[])(void) = {pointers, context, reset, finalize, lost};
  for (int k = 0; k < 5; k++)
    if (!strcmp(argv[1], names[k]))
      cases[k]();
  printf("passed %s\n", argv[1]);
}
