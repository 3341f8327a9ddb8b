// Arrays whose used range cannot be derived, in each kind of memory.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { N = 1000 };

static void show(const char *title, const double *y) {
  double sum = 0;
  for (int i = 0; i < N; i++) sum += y[i] * (i % 7 + 1);
  printf("%s %.1f\n", title, sum);
}

static double *filled(double *x) {
  for (int i = 0; i < N; i++) x[i] = i % 13;
  return x;
}

static void scatter(const char *title, const int *to, const double *x, double *y) {
#pragma omp parallel for
  for (int i = 0; i < N; i++) y[to[i]] = 2 * x[i];
  show(title, y + (to[0] < 0 ? to[0] : to[0] == 1));
}

static void total(const int *from, const double *x) {
  double sum = 0;
#pragma acc parallel loop reduction(+ : sum)
  for (int i = 0; i < N; i++) sum += x[from[i]];
  printf("total %.1f\n", sum);
}

// Nothing vouches for this loop, so it must keep its order where the arrays overlap.
static void chase(const char *title, const int *from, const double *x, double *y) {
#pragma acc kernels
  for (int i = 0; i < N; i++) y[i] = x[from[i]] + 1;
  show(title, y);
}

int main(void) {
  static double in_file[N], source[N];
  static int order[N], from_one[N], centred[N];
  double on_stack[N];
  for (int i = 0; i < N; i++) order[i] = i * 7 % N, from_one[i] = order[i] + 1, centred[i] = order[i] - N / 2;
  filled(source);
  void *aligned;
  if (posix_memalign(&aligned, 4096, sizeof source)) return 1;
  double *large = calloc(1 << 20, sizeof *large), *grown = realloc(malloc(8), sizeof source);
  double *pages = mmap(0, sizeof source, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  scatter("static", order, source, in_file);
  scatter("stack", order, source, on_stack);
  scatter("aligned", order, source, aligned);
  scatter("inside", centred, source, large + (1 << 19));
  scatter("from_one", from_one, source, grown - 1);
  scatter("pages", order, source, pages);
  total(order, on_stack), total(order, grown);
  chase("apart", order, source, grown);
  chase("same", order, filled(grown), grown);
  chase("shifted", order, filled(large), large + 3);
  chase("behind", centred, filled(large) + N / 2, large);
  chase("stack", order, filled(on_stack), on_stack);
  return 0;
}
