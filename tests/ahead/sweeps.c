/* The kernels of time_loop.c. No kernel shows how its sizes go together. */
void step(int rows, int columns, int pitch, const unsigned *now, unsigned *next) {
#pragma nomp for name("step")
  for (int j = 1; j <= rows; j++)
    for (int i = 1; i <= columns; i++)
      next[j * pitch + i] = now[(j - 1) * pitch + i] + 3 * now[j * pitch + i + 1] - now[(j + 1) * pitch + i];
}
