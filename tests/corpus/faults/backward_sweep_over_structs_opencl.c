// A backward sweep sets one struct and adds to the next, which a vectoriser may reorder.
#include <stdio.h>

typedef struct { float x, y, z, w; } vec;

static void sweep(int n, vec *p, const float *s) {
#pragma nomp for
  for (int i = n - 1; i >= 0; i--) {
    float f = s[i + 1] - s[i];
    p[i].x = f, p[i + 1].x += 5 * f;
    p[i].y = 2 * f, p[i + 1].y += 6 * f;
    p[i].z = 3 * f, p[i + 1].z += 7 * f;
    p[i + 1].w += 8 * f;
  }
}

int main(void) {
  static vec p[701];
  static float s[701];
  for (int i = 0; i <= 700; i++) s[i] = i * i;
#pragma nomp update(to: p, s)
  sweep(700, p, s);
#pragma nomp update(from: p)
  double x = 0, y = 0, z = 0, w = 0;
  for (int i = 0; i <= 700; i++) x += p[i].x, y += p[i].y, z += p[i].z, w += p[i].w;
  printf("%.0f %.0f %.0f %.0f\n", x, y, z, w);
}
