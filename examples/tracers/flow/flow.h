// A library of plane flows, and of ways to follow them. It has no pragmas.
#ifndef FLOW_H
#define FLOW_H

typedef struct {
  double x, y;
} vector;

typedef vector (*velocity_field)(vector at);

// Place a ring of eddies of alternating spin.
void eddies_arrange(double radius, double strength);
vector eddies_velocity(vector at);

// Where a point is carried in time `dt`.
vector runge_kutta_step(velocity_field velocity, vector from, double dt);

#endif
