"""How a kernel is scheduled: domains, recipes, checked steps, scripts and defaults."""
