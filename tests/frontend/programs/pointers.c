// parallel: choice fields by_value views punning optional rows lengths reused
#include <stdlib.h>
#include "check.h"

struct matrix { int rows, columns; long *data; };
struct model { double scale; struct matrix *grid; int taps[3]; struct { int shift; }; long results[N]; };
struct view { const long *first; int length; };

static long at(struct matrix m, int r, int c) { return m.data[r * m.columns + c]; }
static long total(struct view v) {
  long sum = 0;
  for (const long *p = v.first; p != v.first + v.length;) sum += *p++;
  return sum;
}
static const long *larger(const long *a, const long *b) {
  if (*a > *b) return a;
  return b;
}
static void swap(long **a, long **b) { long *kept = *a; *a = *b; *b = kept; }
static void divide(int v, int *quotient, int *rest) {
  *quotient = v / 5;
  if (rest) *rest = v % 5;
}

static void optional(const long *bias, const struct model *model, void *target) {
#pragma nomp for name("optional")
  for (int i = 0; i < N; i++) ((long *)target)[i] = (bias ? bias[i] : -1) + (model ? model->grid->rows : 0);
  show("optional");
}

int main(void) {
  long a[N], b[N], *u = a, *v = b;
  for (int i = 0; i < N; i++) a[i] = i * i % 17, b[i] = 30 - i;
  struct matrix grid = {4, 6, a};
  struct model model = {2.5, &grid, {1, 2, 3}, {7}, {0}}, *m = &model;
#pragma nomp update(to: out, a, b, m->results)
#pragma nomp for name("choice")
  for (int i = 0; i < N; i++) {
    const long *p = i % 2 ? a : b + 1, *sources[2] = {a, b};
    int x = 1, y = 2, *q = &x, quotient, rest;
    if (i % 3) q = &y;
    *q += 10;
    divide(i, &quotient, &rest);
    divide(i + 5, &quotient, NULL);
    out[i] = p[i] + 100 * x + 10000 * y + *larger(a + i, &b[i]) + quotient * rest + sources[i % 2][i];
  }
  show("choice");
#pragma nomp for name("fields")
  for (int r = 0; r < m->grid->rows; r++)
    for (int c = 0; c < m->grid->columns; c++)
      m->results[r * m->grid->columns + c] = (long)(m->scale * m->grid->data[r + c]) + m->taps[c % 3] + m->shift;
#pragma nomp update(from: m->results)
  printf("fields %ld %ld\n", model.results[5], model.results[N - 1]);
#pragma nomp for name("by_value")
  for (int r = 0; r < grid.rows; r++)
    for (int c = 0; c < grid.columns; c++) out[r * grid.columns + c] = at(grid, r, c);
  show("by_value");
#pragma nomp for name("views")
  for (int i = 0; i < N; i++) out[i] = total((struct view){a + i / 2, i / 3});
  show("views");
#pragma nomp for name("punning")
  for (int i = 0; i < N; i++) out[i] = *(const long *)((const char *)b + i * sizeof(long)) + ((unsigned char *)a)[8 * i];
  show("punning");
  optional(NULL, NULL, out);
  optional(b, m, out);
  long *table[2] = {a, b};
  for (int which = 0; which < 2; which++) {
#pragma nomp for name("rows")
    for (int i = 0; i < N; i++) out[i] += table[which][i] * table[0][i];
  }
  show("rows");
  int width = 4;
  long(*shaped)[width] = (long(*)[width])a;
  width = 3;
#pragma nomp for name("lengths")
  for (int r = 0; r < 6; r++) {
    long copy[4];
    const long *flat = shaped[0];
    for (int c = 0; c < width; c++) copy[c] = shaped[r][c];
    out[r] = copy[0] + 100 * copy[width - 1] + (long)sizeof *shaped + 10000 * flat[r * 3];
  }
  show("lengths");
  const long *cursor;
#pragma nomp for name("reused")
  for (int i = 0; i < N; i++) {
    cursor = a + i;
    out[i] = *cursor;
    cursor = b;
    out[i] += cursor[i];
  }
  show("reused");
#pragma nomp for name("swapping")
  for (int step = 0; step < 3; step++) {
    for (int i = 1; i < N; i++) v[i] = u[i] + u[i - 1];
    swap(&u, &v);
  }
#pragma nomp update(from: u[0, N])
  printf("swapping %d %ld\n", u == b, u[N - 1]);
  return 0;
}
