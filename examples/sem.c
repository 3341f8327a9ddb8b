// A spectral-element operator, then the sum over shared faces. Usage: sem [elements] [points a side]
#include "example.h"

static void stiffness(int count, int n, real w[count][n][n][n], real u[count][n][n][n],
                      real weight[count][3][n][n][n], real D[n][n]) {
  KERNEL(name("stiffness") jit("n"), tensor(e, k, j, i, l, D, u))
  for (int e = 0; e < count; e++) {
    real r[n][n][n], s[n][n][n], t[n][n][n];
    for (int k = 0; k < n; k++)
      for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++) {
          real dr = 0, ds = 0, dt = 0;
          for (int l = 0; l < n; l++) {
            dr += D[i][l] * u[e][k][j][l];
            ds += D[j][l] * u[e][k][l][i];
            dt += D[k][l] * u[e][l][j][i];
          }
          r[k][j][i] = weight[e][0][k][j][i] * dr;
          s[k][j][i] = weight[e][1][k][j][i] * ds;
          t[k][j][i] = weight[e][2][k][j][i] * dt;
        }
    for (int k = 0; k < n; k++)
      for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++) {
          real sum = 0;
          for (int l = 0; l < n; l++) sum += D[l][i] * r[k][j][l] + D[l][j] * s[k][l][i] + D[l][k] * t[l][j][i];
          w[e][k][j][i] = sum;
        }
  }
}

static void mass(int count, int points, real *w, const real *u) {
  KERNEL(name("mass"), element_loop(e) dof_loop(p))
  for (int e = 0; e < count; e++)
    for (int p = 0; p < points; p++) w[e * points + p] = u[e * points + p] * (1 + e % 3);
}

static void average(int nodes, const int *first, const int *copy, real *w) {
  KERNEL(name("average") independent("s"), gather_scatter(s))
  for (int s = 0; s < nodes; s++) {
    real sum = 0;
    for (int k = first[s]; k < first[s + 1]; k++) sum += w[copy[k]];
    for (int k = first[s]; k < first[s + 1]; k++) w[copy[k]] = sum / (first[s + 1] - first[s]);
  }
}

int main(int argc, char **argv) {
  const int count = argument(argc, argv, 1, 37), n = argument(argc, argv, 2, 8);
  const int face = n * n, points = n * face, total = count * points, nodes = (count - 1) * face;
  real *u = random_array(total), *w = random_array(total), *weight = random_array(3 * total), *D = random_array(face);
  int *first = malloc((nodes + 1) * sizeof *first), *copy = malloc((2 * nodes + 1) * sizeof *copy);
  for (int s = 0; s <= nodes; s++) first[s] = 2 * s;
  for (int s = 0; s < nodes; s++) {  // the elements stand in a row
    copy[2 * s + 1] = (s / face + 1) * points + s % face;
    copy[2 * s] = copy[2 * s + 1] - face;
  }
#pragma nomp update(to: first[0, nodes + 1], copy[0, 2 * nodes])
  TIMED("stiffness", stiffness(count, n, (void *)w, (void *)u, (void *)weight, (void *)D));
  TIMED("average", average(nodes, first, copy, w));
  print_checksum("stiffness", w, total);
  TIMED("mass", mass(count, points, w, u));
  print_checksum("mass", w, total);
}
