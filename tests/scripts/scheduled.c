#include <stdio.h>

enum { SIZE = 4096 };
static double x[SIZE], y[SIZE], z[SIZE];
static int whole[SIZE], starts[SIZE];
static struct pair { int key; double v[2]; } pairs[SIZE];

static void show(const char *name) {
#pragma nomp update(from: y, whole, pairs)
  double sum = 0;
  long count = 0;
  for (int i = 0; i < SIZE; i++) sum += (y[i] + pairs[i].v[1]) * (i % 7 + 1), count += whole[i] * (i % 5 + 1L);
  printf("%s %.2f %ld\n", name, sum, count);
}

static void product(int n, int m, int p, double A[n][p], double B[p][m], double C[n][m]) {
#pragma nomp for transform("schedules", "blocked_product") name("prefetched")
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) {
      double sum = 0;
      for (int k = 0; k < p; k++) sum += A[i][k] * B[k][j];
      C[i][j] = sum;
    }
  show("prefetched");
#pragma nomp for transform("schedules", "register_tile") name("registers")
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) {
      double sum = 1;
      for (int k = 0; k < p; k++)
        if (k != j) sum -= A[i][k] * B[k][j];
      C[i][j] = sum;
    }
  show("registers");
}

static void derivative(int count, int n, const double D[n][n], const double u[count][n][n], double w[count][n][n]) {
#pragma nomp for transform("schedules", "element") jit("n") name("element")
  for (int e = 0; e < count; e++) {
    double r[n][n];
    for (int j = 0; j < n; j++)
      for (int i = 0; i < n; i++) {
        r[j][i] = 0;
        for (int l = 0; l < n; l++) r[j][i] += D[i][l] * u[e][j][l];
      }
    for (int j = 0; j < n; j++)
      for (int i = 0; i < n; i++) {
        double sum = 0;
        for (int l = 0; l < n; l++) sum += D[l][j] * r[l][i];
        w[e][j][i] = sum;
      }
  }
  show("element");
}

static void run(int n, unsigned m) {
#pragma nomp for transform("schedules", "only_loop") name("arithmetic")
  for (int i = 0; i < n; i++) whole[i] = (i - 40) / 7 + (i - 40) % 3 + (int)(x[i] * 0.5) + ((i & 3) == 2);
  show("arithmetic");

#pragma nomp for transform("schedules", "only_loop") name("strided")
  for (int i = n - 1; i >= 0; i -= 3) {
    int left = i % 5, table[3] = {4, 5};
    while (left > 0) y[i] += table[left % 3], left /= 2;
    pairs[i].v[i & 1] += 2;
  }
  show("strided");

#pragma nomp for transform("schedules", "outer_of_two") name("exits")
  for (int i = 0; i < n; i++) {
    double sum = 0;
    for (int j = starts[i]; j < starts[i + 1]; j++) {
      if (x[j] > 4) break;
      if (j % 2) continue;
      else sum += 1;
      sum += x[j];
    }
    y[i] = sum;
  }
  show("exits");

#pragma nomp for transform("schedules", "tiles") name("flat")
  for (unsigned i = 0; i < (unsigned)n; i++)
    for (unsigned j = 0; j < m; j++) y[i * m + j] += x[j * n + i];
  show("flat");

#pragma nomp for transform("schedules", "rows") name("triangle")
  for (int i = 0; i < n; i++) {
    y[i] = 1;
    for (int j = 0; j < i; j++) y[i] += x[j];
  }
  show("triangle");

#pragma nomp for transform("schedules", "group_and_lanes") name("shared")
  for (int i = 0; i < n; i++) {
    double row[12];
    for (int j = 0; j < 12; j++) row[j] = x[i * 12 + j];
    for (int j = 0; j < 12; j++) y[i * 12 + j] = row[11 - j];
  }
  show("shared");

#pragma nomp for transform("schedules", "halo") name("halo")
  for (int i = 0; i < n; i++) y[i] = (i > 0 ? x[i - 1] : 0) + x[i + 1];
  show("halo");

#pragma nomp for transform("schedules", "only_loop") name("scatter")
  for (int i = 0; i < n; i++) y[starts[i] + i] += 3;
  show("scatter");

  double total = 1;
#pragma nomp for transform("schedules", "only_loop") reduce("total", "+") name("sum")
  for (int i = 0; i < n; i++) total += x[i];
  printf("sum %.2f\n", total);

#pragma nomp for transform("schedules", "unchanged") name("in_order")
  for (int i = 1; i < n; i++) whole[i] += whole[i - 1] % 3;
  show("in_order");

#pragma nomp for transform("schedules", "interchanged") name("interchanged")
  for (int i = 1; i < n; i++)
    for (int j = 0; j < 9; j++) y[i * 9 + j] = y[(i - 1) * 9 + j] + 1;
  show("interchanged");
}

int main(void) {
  for (int i = 0; i < SIZE; i++) x[i] = i * 7 % 11 - 5, z[i] = i % 3, starts[i] = i * 5 / 2;
#pragma nomp update(to: x, y, z, whole, starts, pairs)
  run(77, 13);
  run(0, 13);
  product(19, 13, 21, (void *)x, (void *)z, (void *)y);
  derivative(3, 8, (void *)z, (void *)x, (void *)y);
  derivative(9, 5, (void *)z, (void *)x, (void *)y);
  // Oclgrind cannot be called once the program has begun to exit.
#pragma nomp finalize
  return 0;
}
