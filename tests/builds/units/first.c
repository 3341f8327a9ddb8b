#include <stdlib.h>
#include "shapes.h"

struct node { double weight[2]; };
struct table { int n; double *values; };
static double gain;
static const struct node nodes[2] = {{{1, 2}}, {{3, 4}}};
double bias[4] = {1, 2, 3, 4};

static double step(double x) { return gain * x; }
void set_gain(double value) { gain = value; }

struct table *table_new(int n) {
  struct table *table = malloc(sizeof *table);
  *table = (struct table){n, malloc(n * sizeof(double))};
  for (int i = 0; i < n; i++) table->values[i] = i % 13;
  return table;
}

double look_up(const struct table *table, int i) { return table->values[i] + nodes[i & 1].weight[1]; }
double modelled(const struct model *model, int i) { return model->scale * model->table->values[i]; }
point mirrored(point p) { return (point){step(p.y) + p.x, p.x}; }
double applied(double (*function)(double), double x) { return function(step(x)); }
double biased(int i) { return step(bias[i % (sizeof bias / sizeof *bias)]) + from_main(i) + calls_allowed; }
