// Bare loops that libraries also offer. Usage: contractions product|triangle|layer side [images]
#include <string.h>

#include "../examples/example.h"

enum { CHANNELS = 64 };

static void product(int n, real *c, const real *a, const real *b) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      real sum = 0;
      for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
      c[i * n + j] = sum;
    }
}

static void triangle(int n, real *c, const real *a) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) {
      real sum = 0;
      for (int k = 0; k < n; k++) sum += a[i * n + k] * a[j * n + k];
      c[i * n + j] = sum;
    }
}

static void layer(int images, int n, real out[][CHANNELS][n][n], real in[][CHANNELS][n + 2][n + 2],
                  real weights[][CHANNELS][3][3]) {
#pragma nomp for
  for (int image = 0; image < images; image++)
    for (int f = 0; f < CHANNELS; f++)
      for (int y = 0; y < n; y++)
        for (int x = 0; x < n; x++) {
          real sum = 0;
          for (int c = 0; c < CHANNELS; c++)
            for (int dy = 0; dy < 3; dy++)
              for (int dx = 0; dx < 3; dx++) sum += in[image][c][y + dy][x + dx] * weights[f][c][dy][dx];
          out[image][f][y][x] = sum;
        }
}

int main(int argc, char **argv) {
  const char *name = argc > 1 ? argv[1] : "layer";
  const int n = argument(argc, argv, 2, 35), images = argument(argc, argv, 3, 2);
  if (!strcmp(name, "layer")) {
    const int planes = images * CHANNELS;
    real *in = random_array(planes * (n + 2) * (n + 2)), *weights = random_array(CHANNELS * CHANNELS * 9);
    real *out = random_array(planes * n * n);
    TIMED("layer", layer(images, n, (void *)out, (void *)in, (void *)weights));
    print_checksum(name, out, planes * n * n);
    return 0;
  }
  real *a = random_array(n * n), *b = random_array(n * n), *c = random_array(n * n);
  if (!strcmp(name, "triangle")) TIMED("triangle", triangle(n, c, a));
  else TIMED("product", product(n, c, a, b));
  print_checksum(name, c, n * n);
}
