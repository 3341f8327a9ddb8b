struct matrix { int n, *first, *column; double *value; };

void multiply(const struct matrix *m, const double *x, double *y);
double dot(int n, const double *x, const double *y);
void combine(int n, double a, double *x, double b, const double *y);
