// A backward sweep over neighbouring structs in a member array, which a vectoriser may reorder.
#include <stdio.h>
typedef struct { float x, y, z, w; } vec;
typedef struct { vec p[701]; } block;
void sweep(int n, block *m, const float *s) {
#pragma nomp for
  for (int t = 0; t < 2; t++)
    for (long i = n - 1; i >= 0; i--) {
      float f = s[i + 1] - s[i];
      m[t].p[i].x = f, m[t].p[i + 1].x += 5 * f;
      m[t].p[i].y = 2 * f, m[t].p[i + 1].y += 6 * f;
      m[t].p[i].z = 3 * f, m[t].p[i + 1].z += 7 * f;
      m[t].p[i + 1].w += 8 * f;
    }
}
int main(void) {
  static block m[2];
  static float s[701];
  for (int i = 0; i <= 700; i++) s[i] = i * i;
#pragma nomp update(to: m, s)
  sweep(700, m, s);
#pragma nomp update(from: m)
  double x = 0, y = 0, z = 0;
  for (int i = 0; i <= 700; i++) x += m->p[i].x, y += m->p[i].y, z += m->p[i].z;
  printf("%.0f %.0f %.0f\n", x, y, z);
}
