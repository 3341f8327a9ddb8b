"""The tuner: capture launches, replay them under other `tune` values, and keep the best."""
