"""Rewrites of a kernel that keep its meaning, whatever the device."""
