// Built with -funsigned-char.
#include "shapes.h"

static double gain = -1;

static double crossing(int i) { return gain * i; }
double second_step(int i) { return crossing(i); }
int first_byte(void) { return (char)200; }
double tunable(double x) { return 2 * x; }
