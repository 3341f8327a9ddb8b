typedef struct { double x, y; } point;
struct table;
struct model { int n; double scale; struct table *table; };

extern double bias[];
extern int calls_allowed;
struct table *table_new(int n);
double look_up(const struct table *table, int i);
double modelled(const struct model *model, int i);
point mirrored(point p);
double applied(double (*function)(double), double x);
double biased(int i);
double second_step(int i);
int first_byte(void);
double tunable(double x);
double from_main(double x);
void set_gain(double value);
