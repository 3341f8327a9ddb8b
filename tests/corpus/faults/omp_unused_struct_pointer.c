// No loop follows `p`, which is null, wild, or left over from memory that has gone back to the system.
// Some of the loops stay on the host, and the others would copy its members to an OpenCL device.
// flags: -fnomp-openmp
// parallel-count: 3
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { N = 5000 };
struct model {
  double *x, scale, (*rule)(double), table[N];
  struct { double *x; } inner;
};
static double a[N];

static double twice(double x) { return 2 * x; }
double (*default_rule)(double) = twice;

#define SWEEP(statement)                                                                                     \
  _Pragma("omp parallel for") for (int i = 0; i < n; i++) {                                                  \
    a[i] += 1;                                                                                               \
    if (is_on) statement;                                                                                    \
  }

static void sweep(struct model *p, int n, int is_on) {
  SWEEP(a[i] += p->x[i] + p->inner.x[i] + strtod("1", NULL))
  SWEEP(a[i] += p->rule(i))
  SWEEP(a[i] += p->scale * p->x[i])
  SWEEP(a[i] += p->table[i])
  SWEEP(p->table[i] = 1)
}

static void pass_over(struct model *p) {
  sweep(p, 0, 1);
  sweep(p, N, 0);
  printf("%g\n", a[N - 1]);
}

int main(void) {
  pass_over(NULL);
  pass_over((struct model *)64);
  struct model *mapped = mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pass_over(mapped);
  mprotect(mapped, sizeof *mapped, PROT_NONE);
  pass_over(mapped);
  struct model *volatile freed = calloc(1000, sizeof *freed);
  pass_over(freed);
  free(freed);
  pass_over(freed);
}
