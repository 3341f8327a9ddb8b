// Rows that the program maps itself, and rows that overlap. An argument picks a mistake.
#include "matrices.h"

static void map(double **a) {
#pragma nomp update(to: a[0, ROWS])
  for (int r = 0; r < ROWS; r++) {
#pragma nomp update(to: a[r][0, COLUMNS])
  }
}

static void fetch(const char *title, double **a) {
  for (int r = 0; r < ROWS; r++) {
#pragma nomp update(from: a[r][0, COLUMNS])
  }
  show(title, a);
}

#define ADD_NEIGHBOURS \
  for (int r = 1; r < ROWS; r++) \
    for (int c = 1; c < columns; c++) to[r][c] = to[r][c] / 2 + from[r - 1][c - 1]

static void apart(double **to, double **from, int columns) {
#pragma nomp for name("apart")
  ADD_NEIGHBOURS;
}

static void tangled(double **to, double **from, int columns) {
#pragma nomp for name("tangled")
  ADD_NEIGHBOURS;
}

static void down(double **a) {
#pragma nomp for name("down")
  for (int r = 1; r < ROWS; r++)
    for (int c = 0; c < COLUMNS; c++) a[r][c] += a[r - 1][c];
}

static void flat(double **a, double *block) {
#pragma nomp for name("flat")
  for (int r = 1; r < ROWS; r++) a[r][0] += block[(r - 1) * COLUMNS];
}

static void in_clauses(double **a, double **b) {
#pragma omp target enter data map(alloc: a[0:ROWS])
  for (int r = 0; r < ROWS; r++) {
#pragma omp target enter data map(to: a[r][0:COLUMNS])
  }
#pragma acc data copyin(b[0:ROWS - 1][0:COLUMNS])
#pragma omp target teams distribute parallel for
  for (int r = 0; r < ROWS - 1; r++) a[r][r % COLUMNS] += b[r][3];
  for (int r = 0; r < ROWS; r++) {
#pragma omp target exit data map(from: a[r][0:COLUMNS])
  }
#pragma omp target exit data map(delete: a[0:ROWS])
#pragma acc parallel loop copy(a[3][0:COLUMNS], a[9][0:COLUMNS])
  for (int r = 0; r < ROWS; r++) a[r][1] *= 2;
  show("clauses", a);
}

int main(int argc, char **argv) {
  const char *mistake = argc > 1 ? argv[1] : "";
  double **a = matrix(0), **b = matrix(COLUMNS), **overlapping = matrix(COLUMNS / 2), **twice = matrix(0);
  twice[20] = twice[30];
  map(a), map(b), map(overlapping), map(twice);
  if (!strcmp(mistake, "unmapped")) {
#pragma nomp update(free: a[7])
  }
  apart(a, b, COLUMNS + !strcmp(mistake, "long")), fetch("apart", a);
  apart(b, a, COLUMNS), fetch("block", b);
  double *row = a[2];
  a[2] = a[40], a[40] = row;
#pragma nomp update(to: a[0, ROWS])
  apart(a, b, COLUMNS), fetch("swapped", a);
  tangled(a, a, COLUMNS), fetch("same", a);
  tangled(overlapping, a, COLUMNS), fetch("overlapping", overlapping);
  tangled(twice, a, COLUMNS), fetch("twice", twice);
  down(a), fetch("down", a);
  double *block = b[0];
#pragma nomp update(alloc: block[0, ROWS * COLUMNS])
  flat(b, block), fetch("flat", b);
  in_clauses(matrix(0), matrix(0));
  return 0;
}
