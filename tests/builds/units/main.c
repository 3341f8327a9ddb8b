// Its `gain`, `step` and `struct node` are not those of the other files.
#include <stdio.h>
#include "shapes.h"

enum { N = 20000 };
struct node { char tag; int weight; };
static double gain = 100, out[N];
static point points[N];
int calls_allowed = 3;

static double step(double x) { return gain + x; }
static double crossing(int i) { return second_step(i); }
double from_main(double x) { return x * calls_allowed; }
__attribute__((weak)) double tunable(double x) { return x; }

static void report(const char *what) {
  double sum = 0;
  for (int i = 0; i < N; i++) sum += out[i] * (i % 7);
  printf("%s %.3f\n", what, sum);
}

int main(void) {
  struct model model = {N, 0.5, table_new(N)};
  struct table *table = model.table;
  struct node node = {1, 2};
  set_gain(7);
  bias[2] = 11;
#pragma omp parallel for
  for (int i = 0; i < N; i++) out[i] = look_up(table, i) + modelled(&model, i) + node.weight;
  report("opaque");
#pragma omp parallel for
  for (int i = 0; i < N; i++) {
    points[i] = mirrored((point){i, gain});
    out[i] = points[i].x - applied(step, i) + crossing(i);
  }
  report("statics");
  set_gain(9);
#pragma omp parallel for
  for (int i = 0; i < N; i++) out[i] = biased(i) + bias[i % 4] + first_byte() + tunable(i);
  report("globals");
}
