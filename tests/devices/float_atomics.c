// Atomic sums keep subnormals, NaNs and the sign of zero, in a few places and in many.
#include <math.h>
#include <stdio.h>

enum { N = 600, MANY = 1 << 20 };
static float addends[N], few[6], many[MANY];
static double wide[6];
static int places[N];

int main(void) {
  const float starts[] = {0, 1e-40f, -0.0f, -0.0f, 1, 0x1p-126f};
  const float steps[] = {0x1p-149f, 0, 0, -0.0f, NAN, -0x1p-140f};
  for (int k = 0; k < 6; k++)
    wide[k] = few[k] = many[k * 100000] = starts[k];
  for (int i = 0; i < N; i++)
    places[i] = i % 6, addends[i] = steps[i % 6];
#pragma nomp update(to: addends, places, few, many, wide)
#pragma nomp for name("sums")
  for (int i = 0; i < N; i++) {
#pragma nomp atomic
    few[places[i]] += addends[i];
#pragma nomp atomic
    many[places[i] * 100000] += addends[i];
#pragma nomp atomic
    wide[places[i]] += addends[i];
  }
#pragma nomp update(from: few, many, wide)
  for (int k = 0; k < 6; k++)
    k == 4 ? printf("%d %d %d\n", !!isnan(few[k]), !!isnan(many[k * 100000]), !!isnan(wide[k]))
           : printf("%a %a %a\n", few[k], many[k * 100000], wide[k]);
}
