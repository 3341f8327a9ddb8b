#include "flow.h"

static vector moved(vector from, vector velocity, double dt) {
  return (vector){from.x + dt * velocity.x, from.y + dt * velocity.y};
}

vector runge_kutta_step(velocity_field velocity, vector from, double dt) {
  const vector first = velocity(from);
  const vector second = velocity(moved(from, first, dt / 2));
  const vector third = velocity(moved(from, second, dt / 2));
  const vector fourth = velocity(moved(from, third, dt));
  const vector mean = {(first.x + 2 * (second.x + third.x) + fourth.x) / 6,
                       (first.y + 2 * (second.y + third.y) + fourth.y) / 6};
  return moved(from, mean, dt);
}
